"""10,000 instances, 500 endpoints, 20,000 volumes and 1,000,000 objects in one rate-limited Lambda run."""

from function import TIMEOUT_SECONDS, invoke_cold
from measure import check_findings
from rules import IDLE_ORPHANED_AND_STALE, policy

from .setting import Setting


def run(setting: Setting) -> None:
    estate = setting.mixed_estate(10_000)
    rules = policy(*IDLE_ORPHANED_AND_STALE)
    measured, report = invoke_cold(setting.binaries, estate, rules, rate_limits=True)
    setting.board.figures({f"{estate.resources():,} resources": measured})
    check_findings(report, estate)
    setting.board.target("time", measured.seconds, TIMEOUT_SECONDS, " s")
    setting.board.target("memory", measured.megabytes, 512, " MB")
