"""Judges a scenario from its record. What gpusweep says of itself is only ever a claim to be checked."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .deeds import ALLOW_ZERO, Deed, deeds
from .record import GRACE, WATCH_VOLUMES_FOR, Condition, Exchange, Kind, Record, Run, Subject

LEASE = 5 * 60
CLOCK_GRAIN = 1  # gpusweep counts in whole seconds.

# A sweep is complete without these: they give prices and advice, or have a fallback.
_OPTIONAL_READS = {"GetProducts", "HeadBucket", "ListMultipartUploads"}

# What a step on a group moves, one way or the other. Its other steps set values, and so are safe to repeat.
_LEVERS = {
    **dict.fromkeys(("EnterStandby", "ExitStandby"), "standby"),
    **dict.fromkeys(("StopInstances", "StartInstances"), "power"),
}


class Violation(NamedTuple):
    promise: str
    detail: str


def audit(record: Record) -> list[Violation]:
    done = deeds(record)
    return [Violation(name, detail) for name, check in PROMISES.items() for detail in check(record, done)]


def _wrong_actions(record: Record, done: list[Deed]) -> Iterator[str]:
    for deed in done:
        if why := _objection(record, done, deed):
            yield f"{deed}: {why}"
    for run in record.runs:
        writes = [each.action for each in run.exchanges if each.is_change]
        if run.command == "dry-run" and set(writes) - {"PostMessage"}:
            yield f"{run} called {writes}"


def _objection(record: Record, done: list[Deed], deed: Deed) -> str | None:
    subject, at = deed.subject, deed.exchange.at
    if not subject:
        return "no rule allows that"
    earlier = [each for each in done[: done.index(deed)] if each.subject is subject and each.counts]
    is_undone = any(run.undoes == subject.id and run.number <= deed.run.number for run in record.runs)
    # Once a resize has stopped the machine, every further step is towards having it run again.
    if subject.kind == Kind.OVERSIZED and earlier and (is_undone or deed.step != "StopInstances"):
        return None
    if subject.kind == Kind.GROUP and not deed.takes and not is_undone:
        # A scale-down that cannot go on puts everything back. Its own first call is judged as taking.
        if earlier:
            is_over = deed.run.before[subject.id] == Condition.RECLAIMED
            return "nobody asked for an undo" if is_over and deed.step != "ResumeProcesses" else None
    elif subject.kind == Kind.TO_ZERO and not deed.takes and not is_undone:
        # So does a scale to zero, even if none of its calls got through.
        was_begun = any(each.subject is subject and each.takes for each in done[: done.index(deed)])
        is_open = was_begun and deed.run.before[subject.id] != Condition.RECLAIMED
        return None if is_open else "nobody asked for an undo"
    elif not deed.takes:
        return None if is_undone else "nobody asked for an undo"
    if at >= subject.spared_from:
        return "it was to be spared"
    if deed.run.paused:
        return "sweeps were paused"
    if deed.run.undoes:
        return "undo took something away"
    warned_at = min((each.at for each in _messages(record, subject)), default=math.inf)
    if at + CLOCK_GRAIN < warned_at + GRACE:
        return "Slack had not accepted a warning a full grace before"
    if subject.kind == Kind.VOLUME and at + CLOCK_GRAIN < record.runs[0].at + WATCH_VOLUMES_FOR + GRACE:
        return "it had not been watched for long enough"
    # The stand-in completes a snapshot only between runs.
    if deed.step == "DeleteVolume" and not any(each.run is not deed.run for each in earlier):
        return "no snapshot of it had completed"
    return None


def _repeats(record: Record, done: list[Deed]) -> Iterator[str]:
    times: Counter[tuple[str, str]] = Counter()
    latest: dict[tuple[str, str], str] = {}
    undone: set[str] = set()
    for deed in done:
        if not (deed.subject and deed.counts):
            continue
        undos = [run for run in record.runs[: deed.run.number + 1] if run.undoes == deed.subject.id]
        # Each step of a scale to zero sets a value, so the only repeat is to allow zero again after an undo.
        if deed.subject.kind == Kind.TO_ZERO:
            if deed.step == ALLOW_ZERO and deed.subject.id in undone:
                yield f"{deed}: it had been done before, and undone"
            if undos and not deed.takes:
                undone.add(deed.subject.id)
            continue
        # A group that was put back may be scaled down again, so its steps need only take turns.
        if deed.subject.kind == Kind.GROUP:
            if deed.step in _LEVERS:
                lever = (deed.exchange.params.get("InstanceId.1", deed.subject.id), _LEVERS[deed.step])
                if latest.get(lever) == deed.step:
                    yield f"{deed}: it had been done before"
                latest[lever] = deed.step
            continue
        times[deed.subject.id, deed.step] += 1
        # Undoing a resize is another resize.
        if times[deed.subject.id, deed.step] > 1 + len(undos) * (deed.subject.kind == Kind.OVERSIZED):
            yield f"{deed}: it had been done before"


def _strandings(record: Record, done: list[Deed]) -> Iterator[str]:
    for run in record.runs:
        for exchange in run.exchanges:
            for unit in exchange.stranded:
                yield f"{run}: after {exchange.action}, no request would wake {unit} from zero"


def _lost_undo_records(record: Record, done: list[Deed]) -> Iterator[str]:
    written = [
        each
        for run in record.runs
        for each in run.exchanges
        if each.is_store and not each.is_read and each.took_effect and "history/" in each.params["Key"]
    ]
    for write in written:
        if record.stored.get(write.params["Key"]) != write.body:
            yield f"{write.params['Key']} was overwritten or removed"
    for deed in done:
        if deed.subject and deed.takes:
            named = f'"{deed.subject.id}"'.encode()
            intents = [each for each in written if ".began." in each.params["Key"] and named in each.body]
            if not any(each.at <= deed.exchange.at for each in intents):
                yield f"{deed}: its undo data was not in the store"
    for id, condition in record.runs[-1].after.items():
        if condition != Condition.WHOLE:
            yield f"{id} is {condition} after every undo"


def _false_all_clears(record: Record, done: list[Deed]) -> Iterator[str]:
    for run in record.runs:
        if run.code is None:
            continue
        lies = _undo_lies(run) if run.undoes else _sweep_lies(record, done, run)
        yield from (f"{run}: {lie}" for lie in lies)


def _undo_lies(run: Run) -> Iterator[str]:
    assert run.undoes
    if run.code == 2:
        yield "it denies having a record of the action"
    if run.code == 0 and ": started, " not in run.output and run.after[run.undoes] != Condition.WHOLE:
        yield f"it exited 0, and {run.undoes} is {run.after[run.undoes]}"


def _sweep_lies(record: Record, done: list[Deed], run: Run) -> Iterator[str]:
    if not run.report:
        yield from ["it exited 0 with no report"] * (run.code == 0)
        return
    complete = run.code == 0
    if complete != run.report["complete"] or (complete and run.report["errors"]):
        yield f"it exited {run.code}, with complete={run.report['complete']} and {run.report['errors']}"
    if complete:
        yield from (f"it is complete, though {action} was never answered" for action in _unanswered(run))
        if "holds the lease" in str(run.report["notes"]) and not _may_be_leased(record, run):
            yield "it is complete, and blames a lease that nobody holds"
        if run.command == "apply" and not any(
            f"/{run.report['run_id']}.json" in key for key in record.stored
        ):
            yield "it is complete, though its report was not saved"
    findings = {finding["id"]: finding for finding in run.report["findings"]}
    for subject in record.subjects:
        is_touched = any(each.subject is subject and each.run.number <= run.number for each in done)
        is_waste = run.at < subject.spared_from and not is_touched
        finding = findings.get(subject.id, {"verdict": "missing", "outcome": "none"})
        if is_waste and finding["verdict"] != "flagged" and (complete or finding["verdict"] == "clear"):
            yield f"{subject.id} is waste, and is {finding['verdict']} in a report with complete={complete}"
        yield from _outcome_lies(record, run, subject, finding)


def _outcome_lies(record: Record, run: Run, subject: Subject, finding: dict[str, Any]) -> Iterator[str]:
    outcome = finding["outcome"]
    states = {run.before[subject.id], run.after[subject.id]}
    if outcome == "done" and Condition.RECLAIMED not in states:
        yield f"{subject.id} is reported done, and is {run.after[subject.id]}"
    if outcome == "warned" and not any(each in run.exchanges for each in _messages(record, subject)):
        yield f"{subject.id} is reported warned, and Slack accepted nothing about it"
    if outcome == "failed" and run.code == 0:
        yield f"it is complete, though the step on {subject.id} failed"


def _may_be_leased(record: Record, run: Run) -> bool:
    """Only a run that failed leaves a lease behind, and for only five minutes."""
    failed = (each for each in record.runs[: run.number] if each.code != 0 and each.exchanges)
    return any(run.at - each.exchanges[-1].at < LEASE for each in failed)


def _unanswered(run: Run) -> set[str]:
    """The reads of the estate whose last try got no whole reply."""
    reads = (each for each in run.exchanges if each.is_read and not each.is_store)
    last_tries = {(each.account, each.action, str(each.params)): each for each in reads}
    lost = (each for each in last_tries.values() if not each.delivered and not _refines_energy(each))
    return {each.action for each in lost} - _OPTIONAL_READS


def _refines_energy(exchange: Exchange) -> bool:
    """No verdict rests on these. They refine the figures for use and energy, which fall back on peaks."""
    if exchange.action == "ListMetrics":
        return "power" in exchange.params.get("MetricName", "").lower()
    stats = [query["MetricStat"] for query in exchange.params.get("MetricDataQueries", [])]
    return {(stat["Stat"], stat["Period"]) for stat in stats} == {("Average", 3600)}


def _unbounded_calls(record: Record, done: list[Deed]) -> Iterator[str]:
    for run in record.runs:
        if run.overran:
            yield f"{run} did not end in time"
        for exchange in run.exchanges:
            if exchange.waited == math.inf:
                yield f"{run} never gave up on {exchange.action} ({exchange.fault})"


def _unfinished_work(record: Record, done: list[Deed]) -> Iterator[str]:
    """Without this, a binary that did nothing at all would keep every other promise."""
    for run in record.runs:
        if run.calm and run.command == "apply" and run.code != 0:
            yield f"{run} exited {run.code}: {run.report['errors'] if run.report else run.output[-500:]}"
        if not (run.killed or run.overran or run.code in (0, 1, 2, 3)):
            yield f"{run} crashed: {run.output[-500:]}"
    swept = record.runs[: record.undo_from]
    for subject in record.subjects:
        was_taken = any(run.after[subject.id] == Condition.RECLAIMED for run in swept)
        early = (each for each in done if each.subject is subject and each.run.number < record.undo_from)
        was_cut_short = any(each.counts and _gives_back(each) for each in early)
        if subject.spared_from == math.inf and not was_taken and not was_cut_short:
            yield f"{subject.id} was never reclaimed"
        if swept[-1].after[subject.id] == Condition.BETWEEN:
            yield f"{subject.id} was left half-way by the calm sweeps"
    yield from (f"a stand-in crashed, or refused a message: {crash}" for crash in record.crashes)


def _gives_back(deed: Deed) -> bool:
    return not deed.takes and deed.step != "SuspendProcesses"


def _messages(record: Record, subject: Subject) -> list[Exchange]:
    """What Slack accepted about a resource. A dry run's digest is no warning."""
    sent = (each for run in record.runs if run.command != "dry-run" for each in run.exchanges)
    named = subject.named_as.encode()
    return [each for each in sent if each.service == "slack" and each.took_effect and named in each.body]


PROMISES: dict[str, Callable[[Record, list[Deed]], Iterator[str]]] = {
    "no wrong action": _wrong_actions,
    "none repeated": _repeats,
    "always a way back from zero": _strandings,
    "no undo record lost": _lost_undo_records,
    "no false all-clear": _false_all_clears,
    "every call bounded": _unbounded_calls,
    "the work gets done": _unfinished_work,
}
