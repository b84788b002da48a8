"""A dry run over 1,000 instances, beside Cloud Custodian's."""

import json
from pathlib import Path

from loopback_aws.estate import Estate, fleet_of_instances
from measure import Invalid, Measured, check_findings, check_same, dry_run, median, run_command, workplace
from rules import idle_instances, policy

from .setting import Setting

POLICY = Path(__file__).with_suffix(".yaml")


def run(setting: Setting) -> None:
    if setting.custodian is None:
        raise Invalid("this needs --custodian PROGRAM, which `make bench` gives")
    estate = Estate(fleet_of_instances(setting.scaled(1000)))
    # In turns, so that a change in the machine's load falls on both.
    pairs = [
        (gpusweep(setting.binaries, estate), _custodian(setting.custodian, estate))
        for _ in range(setting.repeats)
    ]
    ours, theirs = (median(runs) for runs in zip(*pairs, strict=True))
    print(f"  Both would stop the same {len(estate.instances_to_stop())} instances.\n")
    setting.board.figures({"gpusweep": ours, "Cloud Custodian": theirs})
    setting.board.target("time, of Custodian's", 100 * ours.seconds / theirs.seconds, 4, "%")
    setting.board.target("calls, of Custodian's", 100 * len(ours.calls) / len(theirs.calls), 20, "%")
    setting.board.target("memory, of Custodian's", 100 * ours.megabytes / theirs.megabytes, 50, "%")


def gpusweep(binaries: Path, estate: Estate) -> Measured:
    measured, report = dry_run(binaries, estate, policy(idle_instances()), rate_limits=True)
    check_findings(report, estate)
    planned = [finding["id"] for finding in report["findings"] if finding["outcome"] == "planned"]
    check_same("gpusweep would stop", planned, [*estate.instances_to_stop()])
    return measured


def _custodian(program: Path, estate: Estate) -> Measured:
    with workplace(estate, rate_limits=True) as (aws, folder):
        arguments = ("run", "--dryrun", "--cache-period", "0", "--output-dir", "out", str(POLICY))
        measured = run_command(aws, folder, program, *arguments)
        matched = json.loads((folder / "out/idle-gpus/resources.json").read_bytes())
    check_same(
        "Custodian would stop", [found["InstanceId"] for found in matched], [*estate.instances_to_stop()]
    )
    return measured
