"""From starting the Lambda's process until its first call reaches AWS."""

import statistics

from function import invoke_cold
from loopback_aws.estate import Estate, fleet_of_instances
from measure import check_findings
from rules import idle_instances, policy

from .setting import Setting


def run(setting: Setting) -> None:
    starts = sorted(_milliseconds_to_first_call(setting) for _ in range(3 * setting.repeats))
    print(f"  {len(starts)} starts, from {starts[0]:.0f} to {starts[-1]:.0f} ms.\n")
    setting.board.target("median", round(statistics.median(starts)), 100, " ms")


def _milliseconds_to_first_call(setting: Setting) -> float:
    estate = Estate(fleet_of_instances(1))
    measured, report = invoke_cold(setting.binaries, estate, policy(idle_instances()), rate_limits=True)
    check_findings(report, estate)
    return 1000 * (min(call.arrived_at for call in measured.calls) - measured.began_at)
