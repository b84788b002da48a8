"""10,000 instances, and groups, notebooks, endpoints, volumes, objects and a cluster, in one Lambda run."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from function import TIMEOUT_SECONDS, invoke_cold
from invented_cluster.layout import Cluster
from invented_cluster.objects import objects
from invented_cluster.series import series
from invented_cluster.servers import AuditedServers
from loopback_aws.estate import Estate
from measure import Measured, check_findings
from rules import IDLE_GROUPS, IDLE_NOTEBOOKS, IDLE_ORPHANED_AND_STALE, IDLE_WORKLOADS, policy

from harness.prometheus import Prometheus

from .cluster import check_verdicts, clusters_key
from .setting import Setting


def run(setting: Setting) -> None:
    estate = setting.mixed_estate(10_000).with_groups(setting.scaled(200))
    estate, cluster = replace(estate, notebooks=setting.scaled(200)), Cluster(setting.scaled(2000))
    measured = measure(setting.binaries, estate, cluster, rate_limits=True)
    setting.board.figures({f"{estate.resources() + len(cluster.with_gpus):,} resources": measured})
    setting.board.target("time", measured.seconds, TIMEOUT_SECONDS, " s")
    setting.board.target("memory", measured.megabytes, 512, " MB")


def measure(binaries: Path, estate: Estate, cluster: Cluster, *, rate_limits: bool) -> Measured:
    rules = policy(*IDLE_ORPHANED_AND_STALE, IDLE_GROUPS, IDLE_NOTEBOOKS, IDLE_WORKLOADS)
    with tempfile.TemporaryDirectory() as folder, closing(AuditedServers(Path(folder))) as servers:
        servers.store(objects(cluster))
        with Prometheus(servers.home) as prometheus:
            prometheus.write(series(cluster, all_idle=False))
            text = rules + clusters_key(servers, prometheus)
            measured, report = invoke_cold(binaries, estate, text, rate_limits=rate_limits)
    check_verdicts(report, cluster, all_idle=False)
    of_aws = [finding for finding in report["findings"] if finding["resource"] != "workload"]
    check_findings(report | {"findings": of_aws}, estate)
    return measured
