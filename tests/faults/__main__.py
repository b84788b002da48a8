"""Plays seeded scenarios side by side until enough runs have been made under faults, and audits each."""

import argparse
import math
import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

from .auditor import PROMISES, Violation, audit
from .deeds import deeds
from .record import Kind, Record
from .scenario import CALL_TIMEOUT, kinds_of, play

# Held against the total while a scenario is being played, so that the last ones do not overshoot it by much.
_USUAL_RUNS = 10


class Campaign:
    def __init__(self, seeds: Iterable[int], runs: float, call_timeout: str, verbose: bool) -> None:
        self.tally: dict[str, Counter[str]] = {}
        self.broken: Counter[str] = Counter()
        self.longest_wait = {"AWS": 0.0, "Slack": 0.0}
        self._seeds = iter(seeds)
        self._runs_left = runs
        self._call_timeout = call_timeout
        self._verbose = verbose
        self._lock = threading.Lock()

    def work(self) -> None:
        while (seed := self._next_seed()) is not None:
            try:
                record = play(seed, call_timeout=self._call_timeout)
                violations = audit(record)
            except Exception:
                record, violations = (
                    Record(seed, []),
                    [Violation("the scenario ends", traceback.format_exc())],
                )
            with self._lock:
                self._take(record, violations)

    def _next_seed(self) -> int | None:
        with self._lock:
            self._runs_left -= _USUAL_RUNS
            return next(self._seeds, None) if self._runs_left > -_USUAL_RUNS else None

    def _take(self, record: Record, violations: list[Violation]) -> None:
        rough = [run for run in record.runs if not run.calm]
        self._runs_left += _USUAL_RUNS - (len(rough) or _USUAL_RUNS)
        self.broken.update(violation.promise for violation in violations)
        if self._verbose:
            print(*_story(record), sep="\n")
        print(f"seed {record.seed}: {len(rough)} runs, {len(violations)} violations", flush=True)
        for promise, detail in violations:
            print(f"  BROKEN, {promise}: {detail}", flush=True)

        calls = [each for run in rough for each in run.exchanges]
        changes = [deed for deed in deeds(record) if deed.counts and not deed.run.calm]
        accounts = len({each.account for each in record.subjects})
        self._count("scenarios", ["in one account" if accounts == 1 else f"in {accounts} accounts"])
        self._count("runs under faults", (f"{run.command}, {run.binary}" for run in rough))
        self._count("how they ended", ("killed" if run.killed else f"exit {run.code}" for run in rough))
        self._count("calm runs", (run.command for run in record.runs if run.calm))
        self._count("calls under faults", (each.fault or "untouched" for each in calls))
        self._count("changes made under faults", (deed.step.split()[0] for deed in changes))
        self._count(
            "changes whose reply was lost", ("all" for deed in changes if not deed.exchange.delivered)
        )
        self._count(
            "resources", ("waste" if each.spared_from == math.inf else "spared" for each in record.subjects)
        )
        self._count("kinds of resource", (each.kind for each in record.subjects))
        for each in calls:
            side = "Slack" if each.service == "slack" else "AWS"
            self.longest_wait[side] = max(self.longest_wait[side], each.waited or 0)

    def _count(self, heading: str, items: Iterable[str]) -> None:
        self.tally.setdefault(heading, Counter()).update(items)


def _story(record: Record) -> Iterator[str]:
    for subject in record.subjects:
        yield f"{subject.id}: {'waste' if subject.spared_from == math.inf else 'spared'}"
    for run in record.runs:
        ending = "killed" if run.killed else f"exit {run.code}"
        yield f"{run}{', paused' * run.paused}, {(run.at - record.runs[0].at) / 60:.0f} minutes in: {ending}"
        for each in run.exchanges:
            status = each.reply.status if each.reply else "-"
            yield f"    {each.account} {each.action} {each.params.get('Key', '')} {status} {each.fault or ''}"
        if report := run.report:
            for finding in report["findings"]:
                yield "  " + " ".join(
                    str(finding[name]) for name in ("id", "verdict", "outcome", "holds", "note")
                )
            yield from (f"  error: {error['message']}" for error in report["errors"])
        else:
            yield run.output


def main() -> int:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="at least this many runs under faults")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no scenario after this long")
    parser.add_argument("--seed", type=int, action="append", help="play only this scenario; may be repeated")
    parser.add_argument(
        "--kind",
        choices=list(map(str, Kind)),
        action="append",
        help="only scenarios with it; may be repeated",
    )
    parser.add_argument("--side-by-side", type=int, default=16, help="scenarios at once; they mostly wait")
    parser.add_argument("--call-timeout", default=CALL_TIMEOUT, help="how long a hang in AWS is waited on")
    parser.add_argument("--verbose", action="store_true", help="print every call and every finding")
    args = parser.parse_args()

    began = time.monotonic()
    seeds = (seed for seed in count() if kinds_of(seed) & set(args.kind or Kind))
    in_time = takewhile(lambda _: time.monotonic() - began < 60 * args.minutes, args.seed or seeds)
    campaign = Campaign(in_time, math.inf if args.seed else args.runs, args.call_timeout, args.verbose)
    with ThreadPoolExecutor(args.side_by_side) as pool:
        for worker in [pool.submit(campaign.work) for _ in range(args.side_by_side)]:
            worker.result()

    print()
    for heading, counts in campaign.tally.items():
        parts = "; ".join(f"{name} {number:,}" for name, number in counts.most_common())
        print(f"{heading}: {counts.total():,}" + f" ({parts})" * (len(counts) > 1))
    print("longest wait on a hang:", ", ".join(f"{k} {v:.1f} s" for k, v in campaign.longest_wait.items()))
    cpu = os.times()
    own, binaries = cpu.user + cpu.system, cpu.children_user + cpu.children_system
    print(f"time: {time.monotonic() - began:.0f} s; CPU: binaries {binaries:.0f} s, stand-ins {own:.0f} s")
    for promise in {**PROMISES, **campaign.broken}:
        print(f"{promise}: {f'BROKEN {times} times' if (times := campaign.broken[promise]) else 'held'}")
    return 1 if campaign.broken else 0


if __name__ == "__main__":
    sys.exit(main())
