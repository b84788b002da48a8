"""1,000 instances judged from a real Prometheus, with a tenth of them idle and with all of them idle."""

import http.client
import re
import tempfile
from contextlib import closing
from pathlib import Path

from loopback_aws.estate import Estate, Role, fleet_of_instances, instance_id, role_of
from measure import Invalid, Measured, check_findings, dry_run
from rules import idle_instances, policy
from scrapes import scrapes

from harness.exporters import DCGM
from harness.prometheus import Prometheus

from .setting import Setting

QUERIES = re.compile(
    r'^prometheus_http_requests_total\{.*handler="/api/v1/(?!write).*\} (\d+)$', re.MULTILINE
)


def run(setting: Setting) -> None:
    count = setting.scaled(1000)
    runs = {
        name: measure(setting.binaries, count, all_idle=all_idle)
        for name, all_idle in (("a tenth idle", False), ("all idle", True))
    }
    setting.board.figures({f"{count:,} instances, {name}": run for name, (run, _) in runs.items()})
    for name, (measured, queries) in runs.items():
        setting.board.target(f"queries, {name}", queries, 50, "")
        setting.board.target(f"memory, {name}", measured.megabytes, 100, " MB")


def measure(binaries: Path, count: int, *, all_idle: bool) -> tuple[Measured, int]:
    """With the number of queries. Only an instance whose GPUs are quiet has its other metrics read."""
    estate = Estate(fleet_of_instances(count), has_agent=False)
    with tempfile.TemporaryDirectory() as folder, Prometheus(Path(folder)) as server:
        server.write(scrapes(estate, all_idle=all_idle))
        text = policy(idle_instances()) + f'metrics: {{prometheus: [{{url: "{server.url}"}}]}}\n'
        earlier = queries_so_far(server)
        measured, report = dry_run(binaries, estate, text, rate_limits=True)
        queries = queries_so_far(server) - earlier

    old_enough = {instance_id(n) for n in range(count) if role_of(n) is not Role.JUST_STARTED}
    check_findings(report, estate, to_flag=old_enough if all_idle else None)
    sources = {gpu["source"] for finding in report["findings"] for gpu in finding["evidence"]["gpus"]}
    if sources != {DCGM.source} or not queries:
        raise Invalid(f"the verdicts rest on {sorted(sources)}, after {queries} queries")
    return measured, queries


def queries_so_far(server: Prometheus) -> int:
    """By the server's own count of the requests to its API, of any kind but a write."""
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", "/metrics")
        return sum(map(int, QUERIES.findall(connection.getresponse().read().decode())))
