"""Replays a production GPU trace through `gpusweep sweep --from`, and checks every verdict.

Exits 1 if a GPU that worked is flagged, or a fully reported idle one is not.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

from convert import capture, instance_id
from gentd26 import Gpu, last_second
from script import print_row, read_arguments, run_offline
from truth import FLOOR, WINDOW, Truth, averages_under_floor, truth

HEADINGS = ("at", "worked", "flagged", "idle", "flagged", "unsettled", "flagged", "by average")


@dataclass(frozen=True)
class Score:
    worked: int
    worked_flagged: int
    idle: int
    idle_flagged: int
    unsettled: int
    unsettled_flagged: int
    worked_but_averages_under_floor: int

    @property
    def mistakes(self) -> int:
        return self.worked_flagged + self.idle - self.idle_flagged


def flagged_by(gpusweep: Path, gpus: list[Gpu], now: int, floor: float = FLOOR) -> set[str]:
    rule = {"name": "idle", "resource": "instance", "when": "idle", "floor": f"{floor}%", "for": f"{WINDOW}s"}
    with tempfile.TemporaryDirectory() as folder:
        policy, estate = Path(folder, "policy.json"), Path(folder, "capture.json")
        policy.write_text(json.dumps({"version": 1, "rules": [rule]}))
        estate.write_text(json.dumps(capture(gpus, now, history=WINDOW + 1800)))
        findings = run_offline(gpusweep, "sweep", "--from", estate, "--policy", policy)["findings"]
    if len(findings) != len(gpus):
        raise RuntimeError(f"{len(findings)} findings for {len(gpus)} GPUs")
    return {finding["id"] for finding in findings if finding["verdict"] == "flagged"}


def score(gpus: list[Gpu], now: int, flagged: set[str]) -> Score:
    groups: dict[Truth, list[Gpu]] = {kind: [] for kind in Truth}
    for gpu in gpus:
        groups[truth(gpu, now)].append(gpu)

    def counts(kind: Truth) -> tuple[int, int]:
        return len(groups[kind]), sum(instance_id(gpu) in flagged for gpu in groups[kind])

    by_average = sum(averages_under_floor(gpu, now) for gpu in groups[Truth.WORKED])
    return Score(*counts(Truth.WORKED), *counts(Truth.IDLE), *counts(Truth.UNSETTLED), by_average)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=60, metavar="MINUTES", help="the time between sweeps")
    args, gpus = read_arguments(parser)
    step, end = args.every * 60, last_second(gpus)
    if not 0 < step <= end:
        parser.error(f"--every must be from 1 to {end // 60}")

    print_row(*HEADINGS)
    scores = []
    for now in range(step, end + 1, step):
        scores.append(score(gpus, now, flagged_by(args.gpusweep, gpus, now)))
        print_row(f"{now // 3600}:{now // 60 % 60:02}", *astuple(scores[-1]))
    total = Score(*map(sum, zip(*map(astuple, scores), strict=True)))
    print_row("total", *astuple(total))
    print(f"{len(gpus)} GPUs, {len(scores)} sweeps, {total.mistakes} wrong verdicts")
    return 1 if total.mistakes else 0


if __name__ == "__main__":
    sys.exit(main())
