"""Times `gpusweep backtest --from` on invented captures, reading the file included.

Give it a release build. Exits 1 if 1,000 instances over 14 days miss a target.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from convert import BUCKET, Json, timestamp
from script import OFFLINE, print_row

DAY = 86400 // BUCKET
LEAD_IN = 15 * 3600 // BUCKET
TARGET_SECONDS = {"plain": 5, "held": 5, "tune": 60}
# Lives repeat across a fleet, so that a capture is quick to write. gpusweep shares nothing between them.
DISTINCT_LIVES = 100
REPEATS = 3
RULE = {"name": "idle", "resource": "instance", "when": "idle", "action": "stop"}

Life = Callable[[random.Random, int], list[bool]]


def always(works: bool) -> Life:
    return lambda _, buckets: [works] * buckets


def office_hours(rng: random.Random, buckets: int) -> list[bool]:
    start = rng.randrange(DAY)
    return [(at - start) % DAY < DAY // 3 and rng.random() < 0.6 for at in range(buckets)]


def jobs(rng: random.Random, buckets: int) -> list[bool]:
    """Jobs of about ten hours, about eight hours apart."""
    life: list[bool] = []
    while len(life) < buckets:
        life += [True] * int(rng.expovariate(1 / 120)) + [False] * int(rng.expovariate(1 / 96))
    return life[:buckets]


FLEETS: dict[str, list[Life]] = {
    "mixed": [always(True), office_hours, jobs, jobs, always(False)],
    "nightly": [office_hours],
    "idle": [always(False)],
}


@dataclass(frozen=True)
class Case:
    instances: int = 1000
    days: int = 14
    fleet: str = "mixed"
    gpus: int = 1
    max_actions: int = 25
    mode: str = "plain"  # Or "tune"; or "held", where the local-disk guard holds every instance.


CASES = [
    Case(),
    Case(mode="tune"),
    Case(max_actions=10_000),
    Case(fleet="nightly"),
    Case(fleet="idle"),
    Case(mode="held"),
    Case(instances=250),
    Case(instances=500),
    Case(instances=2000),
    Case(days=7),
    Case(days=28),
    Case(gpus=8),
]


def packed(values: list[float | None]) -> str:
    """A series as `gpusweep capture --days` writes it."""
    written: list[object] = []
    for value, run in groupby(values):
        count = len(list(run))
        written += [[value, count]] if count >= 3 else [value] * count
    series = {"known": {"start": timestamp(0), "period": BUCKET, "values": written}}
    return json.dumps(series, separators=(",", ":"))


@cache
def series_of(fleet: str, number: int, buckets: int) -> dict[str, str]:
    """What the CloudWatch agent and EC2 publish: noisy, with a cron job and lost readings."""
    rng = random.Random(number)
    life = FLEETS[fleet][number % len(FLEETS[fleet])](rng, buckets)
    lost = {rng.randrange(buckets) for _ in range(buckets // 1000)}
    cron = rng.randrange(DAY)

    def gpu(reading: Callable[[bool], float]) -> str:
        return packed([None if at in lost else reading(works) for at, works in enumerate(life)])

    def host(reading: Callable[[bool], float]) -> str:
        return packed([reading(works or at % DAY == cron) for at, works in enumerate(life)])

    return {
        "utilization": gpu(lambda works: rng.randint(40, 100) if works else 0),
        "samples": gpu(lambda _: 5),
        "power-watts": gpu(lambda works: round(rng.uniform(150, 290) if works else rng.uniform(15, 17), 2)),
        "video": gpu(lambda _: 0),
        "cpu-percent": host(lambda works: rng.uniform(30, 70) if works else rng.uniform(0.05, 0.2)),
        "network-in-bytes": host(lambda works: rng.randrange(10**8 if works else 10**5)),
        "network-out-bytes": host(lambda works: rng.randrange(10**7 if works else 10**5)),
    }


def instance(case: Case, number: int) -> str:
    name = f"i-{number:017x}"
    series = series_of(case.fleet, number % DISTINCT_LIVES, LEAD_IN + case.days * DAY)

    def metric(signal: str, device: str | None) -> str:
        dimensions = [["InstanceId", name], *([["index", device]] if device else [])]
        identity = {"namespace": "CWAgent" if device else "AWS/EC2", "name": signal, "dimensions": dimensions}
        head = {"id": identity, "source": "cloudwatch-agent" if device else "ec2", "signal": signal}
        samples = f',"samples":{series["samples"]}' if signal == "utilization" else ""
        return f'{json.dumps(head | {"device": device})[:-1]},"values":{series[signal]}{samples}}}'

    metrics = [metric(signal, None) for signal in ("cpu-percent", "network-in-bytes", "network-out-bytes")]
    for gpu in range(case.gpus):
        metrics += [metric(signal, str(gpu)) for signal in ("utilization", "power-watts", "video")]
    spec = {
        "vcpus": 4,
        "ram_mib": 16384,
        "accelerators": case.gpus,
        "card": "NVIDIA A10G",
        "local_disk_gb": 250,
    }
    described: Json = {
        "id": name,
        "instance_type": "g5.48xlarge"
        if case.gpus > 1
        else ("g5.xlarge", "g5.2xlarge", "g5.4xlarge")[number % 3],
        "state": "running",
        "launched_at": timestamp(-86400),
        "tags": {"Name": f"box-{number}", "team": f"team-{number % 12}", "project": "bench"},
        "spec": {"known": spec},
        "stop_protection": {"known": False},
    }
    return f'{json.dumps(described)[:-1]},"metrics":{{"known":[{",".join(metrics)}]}}}}'


def write_capture(case: Case, path: Path) -> None:
    now = timestamp((LEAD_IN + case.days * DAY) * BUCKET)
    estate = {"scope": {"account": "123456789012", "region": "us-east-1"}, "observed_at": now}
    with path.open("w") as file:
        file.write(f'{{"version":1,"captured_at":"{now}","estates":[{json.dumps(estate)[:-1]},')
        file.write('"instances":{"known":[')
        file.writelines(("," if number else "") + instance(case, number) for number in range(case.instances))
        file.write("]}}]}")


def timed(command: list[str]) -> tuple[float, float, int]:
    """Seconds on the clock and on the CPU, and peak memory in MiB."""
    began = time.perf_counter()
    child = subprocess.Popen(command, env=OFFLINE)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def measure(gpusweep: Path, case: Case, folder: Path) -> float:
    """Prints the row of the case's median run, and gives its seconds."""
    capture, policy, result = folder / "capture.json", folder / "policy.json", folder / "result.json"
    write_capture(case, capture)
    rule = RULE if case.mode == "held" else RULE | {"local_disk": "discard"}
    policy.write_text(
        json.dumps({"version": 1, "limits": {"max_actions": case.max_actions}, "rules": [rule]})
    )
    command = [gpusweep, "backtest", "--quiet", "--from", capture, "--policy", policy, "--days", case.days]
    command += ["--format", "json", "--out", result, *(["--tune"] if case.mode == "tune" else [])]
    runs = sorted(timed(list(map(str, command))) for _ in range(REPEATS))
    seconds, cpu_seconds, peak_mib = runs[REPEATS // 2]
    totals = json.loads(result.read_text())["totals"]
    measured = [f"{seconds:.1f}", f"{cpu_seconds:.1f}", peak_mib]
    print_row(
        *vars(case).values(), capture.stat().st_size // 2**20, *measured, totals["warnings"], totals["stops"]
    )
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpusweep", type=Path, help="the binary")
    parser.add_argument("--cases", type=int, default=len(CASES), metavar="N", help="run only the first N")
    args = parser.parse_args()
    if not args.gpusweep.is_file():
        parser.error(f"{args.gpusweep} is missing: run `make release`")
    print_row(*vars(Case()), "file MiB", "seconds", "CPU seconds", "peak MiB", "warnings", "stops")
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES[: args.cases]:
            seconds = measure(args.gpusweep.resolve(), case, Path(folder))
            has_target = (case.instances, case.days, case.gpus) == (1000, 14, 1)
            missed += has_target and seconds >= TARGET_SECONDS[case.mode]
    print(f"{missed} of the cases missed their target")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
