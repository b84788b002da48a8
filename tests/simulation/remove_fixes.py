"""Shows that the simulation can fail: each safeguard is taken out in turn, and must break its promise.

It builds one copy of the source in which a variable switches any one of them off.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
MOST_SEEDS = 60


class Removal(NamedTuple):
    promise: str
    name: str
    file: str
    code: str
    #: What stands there in the copy. `CODE` is the code, and `GONE` whether the safeguard is switched off.
    becomes: str


REMOVALS = [
    Removal(
        "FreshLook",
        "a reread expires",
        "engine/reread.rs",
        "(self.run.clock.now() + LASTS_AFTER_END).min(began_at + LASTS_AFTER_START)",
        "if GONE { began_at + Span::days(9) } else { CODE }",
    ),
    Removal(
        "FreshLook",
        "a lease is renewed",
        "engine/records/ledger.rs",
        "let _ = self.save().await;",
        "if !GONE { CODE }",
    ),
    Removal(
        "Finishing",
        "work is finished without its rule",
        "engine/sweep.rs",
        ".has_unfinished(self.run.clock.now())",
        "CODE && !GONE",
    ),
    Removal(
        "Undo",
        "an undo waits out a stale read",
        "domain/kinds/operation/mod.rs",
        "self.now - self.begun_at < SETTLING",
        "CODE && !GONE",
    ),
    Removal(
        "Undo",
        "an undo steps back",
        "domain/summary.rs",
        "is_undone || !summary.ends_service",
        "!GONE && (CODE)",
    ),
    Removal(
        "SharedStore",
        "a namesake's warning is set apart",
        "domain/plan/other_policies.rs",
        "warning.policy.as_ref().is_none_or(|theirs| theirs == source)",
        "(CODE || GONE)",
    ),
    Removal(
        "Telling",
        "processes take turns at Slack",
        "engine/messages.rs",
        "run.messages.is_shared",
        "CODE && !GONE",
    ),
    Removal(
        "Telling",
        "a pause stops the next warning",
        "engine/messages.rs",
        "self.global_hold().await?.is_some()",
        "CODE && !GONE",
    ),
    Removal(
        "Telling",
        "a warning needs room in the store",
        "engine/notices.rs",
        "left.iter().map(unsent).collect();\n        self.lease.save().await?;",
        "left.iter().map(unsent).collect(); if !GONE { self.lease.save().await?; }",
    ),
    Removal(
        "Jitter",
        "the limit's day allows for jitter",
        "domain/entries.rs",
        "is_nightly && now - begun.at < NEARLY_A_DAY",
        "is_nightly && now - begun.at < if GONE { DAY } else { NEARLY_A_DAY }",
    ),
    Removal(
        "Jitter",
        "the digest's day allows for jitter",
        "engine/records/digest.rs",
        "sent < NEARLY_A_DAY",
        "sent < if GONE { DAY } else { NEARLY_A_DAY }",
    ),
    Removal(
        "Cost",
        "a refused call backs off",
        "domain/entries.rs",
        "self.count.checked_sub(PROMPT_TRIES)",
        "CODE.filter(|_| !GONE)",
    ),
    Removal(
        "Cost",
        "pruning does not save each step",
        "engine/reservations.rs",
        "definition(finding.resource).has_repeatable_calls",
        "CODE && !GONE",
    ),
    Removal(
        "Wake",
        "a wake needs no rule",
        "domain/ledger.rs",
        "self.resources.due_wakes(now).next().is_some()",
        "CODE && !GONE",
    ),
    Removal(
        "Wake",
        "a wake leaves what its owner stopped",
        "domain/kinds/instance/wake.rs",
        "was_started && !fell_back(instance)",
        "CODE && !GONE",
    ),
    Removal(
        "Wake",
        "a wake is tried again",
        "domain/kinds/instance/wake.rs",
        "situation.refused_in_this_run(START)",
        "if GONE { journal.refusal(START) } else { CODE }",
    ),
]


def build(copy: Path) -> str:
    """Returns the test program."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "target"))
    for number, removal in enumerate(REMOVALS):
        path, gone = copy / "src" / removal.file, f'std::env::var_os("WITHOUT_{number}").is_some()'
        becomes = removal.becomes.replace("GONE", gone).replace("CODE", removal.code)
        if removal.code not in path.read_text():
            sys.exit(f"src/{removal.file} no longer has `{removal.code}`: bring its removal up to date")
        path.write_text(path.read_text().replace(removal.code, becomes))
    command = ["cargo", "test", "--locked", "--lib", "--no-run", "--message-format=json-render-diagnostics"]
    command += ["--no-default-features", "--target-dir", str(REPOSITORY / "target/demo"), *sys.argv[1:]]
    built = subprocess.run(command, cwd=copy, stdout=subprocess.PIPE, check=True, text=True)
    messages = map(json.loads, built.stdout.splitlines())
    return next(str(each["executable"]) for each in messages if each.get("executable"))


def first_breach(program: str, number: int) -> str | None:
    for seed in range(0, MOST_SEEDS, 2):
        settings = {"GPUSWEEP_SIMULATION_FIRST": str(seed), "GPUSWEEP_SIMULATION_SEEDS": "2"}
        env = os.environ | settings | {f"WITHOUT_{number}": "1"}
        test = "troubled_nights" if REMOVALS[number].promise == "Wake" else "ninety_days"
        output = subprocess.run([program, test], env=env, capture_output=True, text=True).stdout
        if found := re.search(f"(seed \\d+): {REMOVALS[number].promise} is broken: ([^:]*)", output):
            return f"{found[2]} ({found[1]})"
    return None


def main() -> int:
    program = build(REPOSITORY / "target/without-fixes")
    missed = 0
    for number, removal in enumerate(REMOVALS):
        breach = first_breach(program, number)
        missed += not breach
        print(f"{removal.promise}, unless {removal.name}: {breach or 'NOT FOUND'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
