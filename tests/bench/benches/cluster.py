"""2,000 GPU pods among 20,000, and a tenth as many, behind a real API server and a real Prometheus."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from invented_cluster.layout import CLUSTER, Cluster, Use
from invented_cluster.objects import objects
from invented_cluster.series import series
from invented_cluster.servers import AuditedServers
from loopback_aws.estate import Estate
from measure import Invalid, Measured, Report, check_same, dry_run
from rules import IDLE_WORKLOADS, policy
from scoreboard import table

from harness.kubernetes_servers import READER
from harness.prometheus import Prometheus

from .prometheus import queries_so_far
from .setting import Setting

#: Whether every workload is idle. That is the worst case, in which all the evidence is read.
CASES = {"a tenth idle": False, "all idle": True}
#: For each 1,000 more pods. A call for each workload with GPUs would add 50.
MOST_MORE_CALLS = 10


@dataclass(frozen=True)
class Swept:
    pods: int
    measured: Measured
    #: To the API server, by verb and resource.
    calls: Counter[str]
    queries: int


def run(setting: Setting) -> None:
    small, large = (measure(setting.binaries, setting.scaled(size), list(CASES)) for size in (200, 2000))
    runs = {f"{size[case].pods:,} pods, {case}": size[case] for size in (small, large) for case in CASES}
    header = ("", "time", "CPU", "memory", "API server", "Prometheus", "AWS")
    table(header, [(name, *_figures(each)) for name, each in runs.items()])
    fewer, more = small["all idle"], large["all idle"]
    rows = [(call, f"{fewer.calls[call]:,}", f"{count:,}") for call, count in more.calls.most_common()]
    table(("API server, all idle", f"{fewer.pods:,} pods", f"{more.pods:,} pods"), rows)

    for case in CASES:
        fewer, more = small[case], large[case]
        setting.board.target(f"time, {case}", more.measured.seconds, 30, " s")
        setting.board.target(f"memory, {case}", more.measured.megabytes, 200, " MB")
        thousands = max(1, (more.pods - fewer.pods) / 1000)
        added = {
            "API calls": more.calls.total() - fewer.calls.total(),
            "queries": more.queries - fewer.queries,
        }
        for what, count in added.items():
            setting.board.target(
                f"{what} for 1,000 more pods, {case}", count / thousands, MOST_MORE_CALLS, ""
            )


def measure(binaries: Path, gpu_pods: int, cases: Sequence[str]) -> dict[str, Swept]:
    cluster = Cluster(gpu_pods)
    with tempfile.TemporaryDirectory() as folder, closing(AuditedServers(Path(folder))) as servers:
        servers.store(objects(cluster))
        return {case: _sweep(binaries, cluster, servers, all_idle=CASES[case]) for case in cases}


def clusters_key(servers: AuditedServers, prometheus: Prometheus) -> str:
    """The line of a policy that names the cluster."""
    kubeconfig = servers.home / "reader.yaml"
    kubeconfig.write_text(json.dumps(servers.kubeconfig(READER)))
    entry = {"name": CLUSTER, "kubeconfig": str(kubeconfig), "prometheus": prometheus.url}
    return f"clusters: {json.dumps([entry])}\n"


def _sweep(binaries: Path, cluster: Cluster, servers: AuditedServers, *, all_idle: bool) -> Swept:
    with Prometheus(servers.home) as prometheus:
        prometheus.write(series(cluster, all_idle=all_idle))
        text = policy(IDLE_WORKLOADS) + clusters_key(servers, prometheus)
        calls, queries = servers.calls(), queries_so_far(prometheus)
        measured, report = dry_run(binaries, Estate(), text, rate_limits=True)
        swept = Swept(cluster.pods(), measured, servers.calls() - calls, queries_so_far(prometheus) - queries)
    check_verdicts(report, cluster, all_idle=all_idle)
    if not (swept.calls and swept.queries):
        raise Invalid(f"the servers counted {swept.calls.total()} calls and {swept.queries} queries")
    return swept


def check_verdicts(report: Report, cluster: Cluster, *, all_idle: bool) -> None:
    findings = [each for each in report["findings"] if each["resource"] == "workload"]
    doubted = [each["reason"] for each in findings if each["verdict"] == "unknown" or each["holds"]]
    if not report["complete"] or doubted:
        raise Invalid(
            f"{len(doubted)} are unknown or held {doubted[:3]}, with the errors {report['errors'][:3]}"
        )
    for verdict, is_idle in (("flagged", True), ("clear", False)):
        expected = [each.id for each in cluster.with_gpus if (all_idle or each.use is Use.IDLE) == is_idle]
        found = [each["id"] for each in findings if each["verdict"] == verdict]
        check_same(f"the {verdict} are", found, expected)


def _figures(swept: Swept) -> tuple[str, ...]:
    run = swept.measured
    counts = (swept.calls.total(), swept.queries, len(run.calls))
    return (
        f"{run.seconds:.2f} s",
        f"{run.cpu_seconds:.2f} s",
        f"{run.megabytes:.0f} MB",
        *(f"{n:,}" for n in counts),
    )
