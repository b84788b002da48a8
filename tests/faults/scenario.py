"""One seeded day: sweeps and undos under faults, owners who step in, then calm sweeps and calm undos."""

import json
import math
import random
import tempfile
from itertools import combinations
from pathlib import Path

from harness.clock import Clock, rfc3339
from harness.loopback import Loopback
from harness.moto_server import isolated_environment
from harness.services.bucket import Version
from harness.slack import Slack

from . import estate, sagemaker
from .account import MEMBERS, REGION, Organization
from .estate import Resource, attach, rules
from .launcher import COMMAND_LINE, FAN_OUT, LAMBDA, Launcher
from .proxy import HIGHEST_RATE, Proxy, Weather
from .record import STORE_BUCKET, Condition, Kind, Record, Run

CALL_TIMEOUT = "3s"
MOST_RUNS = 16
# Together these stay under a day, after which what was given back could rightly be taken again.
PAST_GRACE, PAST_LEASE, WITHIN_LEASE = "65m", "7m", "1m"
MOST_CALM_SWEEPS, MOST_CALM_UNDOS = 5, 4

KINDS: list[type[Resource]] = [
    estate.IdleInstance,
    estate.OversizedInstance,
    estate.IdleEndpoint,
    estate.OrphanedVolume,
    estate.StaleCheckpoint,
    estate.IdleGroup,
    sagemaker.IdleNotebook,
    sagemaker.AsynchronousEndpoint,
    sagemaker.ComponentHost,
]
PAIRS = list(combinations(KINDS, 2))


def kinds_of(seed: int) -> set[Kind]:
    return {each.kind for each in PAIRS[seed % len(PAIRS)]}


def play(seed: int, most_runs: int = MOST_RUNS, call_timeout: str = CALL_TIMEOUT) -> Record:
    with tempfile.TemporaryDirectory(prefix="gpusweep-faults-") as folder:
        return Scenario(seed, Path(folder), call_timeout=call_timeout).play(most_runs)


class Scenario:
    """Has two kinds of resource, and three of each: waste, waste that its owner may claim, and one spared.

    Two scenarios in three have three accounts, with one resource of each kind in each.
    """

    def __init__(
        self, seed: int, folder: Path, clock: Clock | None = None, call_timeout: str = CALL_TIMEOUT
    ) -> None:
        self._call_timeout = call_timeout
        self._dice = random.Random(seed)
        self._folder = folder
        self._clock = clock or Clock()
        lap, pair = divmod(seed, len(PAIRS))
        self._organization = Organization(self._clock, MEMBERS if (lap + pair) % 3 != 2 else ())
        self._accounts = accounts = list(self._organization.accounts.values())
        self.resources = [
            make(accounts[(seed // 3 + place + n) % len(accounts)], 3 * KINDS.index(make) + n)
            for place, make in enumerate(PAIRS[pair])
            for n in (1, 2, 3)
        ]
        for resource in self.resources:
            resource.vary(random.Random(f"{seed} {resource.subject.id}"))
        self._claimable = [each for each in self.resources[1::3] if self._dice.random() < 0.75]
        for resource in self.resources[2::3]:
            self._spare(resource)
        is_slow = self._dice.random() < 0.4
        for account in accounts:
            account.fleet.slow = account.sagemaker.slow = is_slow
            for group in account.scaling_groups.groups.values():
                group.slow = is_slow
            for notebook in account.notebooks.instances.values():
                notebook.slow = is_slow
        self._touched: set[str] = set()
        self.record = Record(seed, [resource.subject for resource in self.resources])

        self._slack = Slack(self._clock)
        self._proxy = Proxy(self._organization, self._slack.server.handler, self._stranded)
        self._slack.server.handler = self._proxy.slack
        self._endpoint = Loopback(self._proxy.aws)
        self.policy = folder / "policy.json"
        members = {"accounts": {"include": [each.id for each in accounts]}} if accounts[1:] else {}
        self.policy.write_text(json.dumps({"version": 1, "rules": rules(self.resources)} | members))

    def play(self, most_runs: int) -> Record:
        try:
            while len(self.record.runs) < most_runs and (self._due() or self._to_undo(self.resources[::3])):
                self._take_a_rough_turn()
            self._end_calmly()
        finally:
            self.close()
        self.record.crashes += self._slack.invalid
        self.record.stored = self._organization.stored()
        return self.record

    def close(self) -> None:
        for server in (self._endpoint, self._slack.server):
            server.close()
            self.record.crashes += server.crashes

    def _take_a_rough_turn(self) -> None:
        dice = self._dice
        part_way = [each for each in self.resources if each.can_turn_back]
        for resource in self._due() + [each for each in part_way if each.subject.spared_from == math.inf]:
            is_warned = resource.subject.named_as in self._slack.text
            if resource in self._claimable and is_warned and dice.random() < 0.4:
                self._spare(resource)
        if (taken := self._to_undo(self.resources[::3])) and dice.random() < 0.6:
            self._pass(PAST_LEASE)
            self._execute(COMMAND_LINE, "undo", undoes=dice.choice(taken).subject.id)
            return
        self._pass(dice.choices([PAST_GRACE, PAST_LEASE, WITHIN_LEASE], [7, 2, 1])[0])
        (binary,) = dice.choices(
            [COMMAND_LINE, LAMBDA, FAN_OUT], [4, 2, 4] if self._accounts[1:] else [5, 4, 1]
        )
        self._execute(binary, "dry-run" if dice.random() < 0.06 else "apply", paused=dice.random() < 0.06)

    def _end_calmly(self) -> None:
        for _ in range(MOST_CALM_SWEEPS):
            self._pass(PAST_GRACE)
            self._execute(COMMAND_LINE, "apply", calm=True)
            if not self._due() and all(each.condition != Condition.BETWEEN for each in self.resources):
                break
        self.record.undo_from = len(self.record.runs)
        for _ in range(MOST_CALM_UNDOS):
            for resource in self._to_undo(self.resources):
                self._pass(WITHIN_LEASE)
                self._execute(COMMAND_LINE, "undo", calm=True, undoes=resource.subject.id)

    def _due(self) -> list[Resource]:
        """The waste that nothing has yet been done to."""
        untouched = (each for each in self.resources if each.subject.id not in self._touched)
        return [each for each in untouched if each.subject.spared_from == math.inf]

    def _to_undo(self, resources: list[Resource]) -> list[Resource]:
        return [each for each in resources if each.condition != Condition.WHOLE]

    def _spare(self, resource: Resource) -> None:
        self._dice.choice(resource.ways_to_spare())()
        resource.subject.spared_from = self._clock.now()

    def _pass(self, duration: str) -> None:
        self._clock.advance(duration)
        for account in self._accounts:
            account.settle()
            for disk in account.ebs.disks.values():
                if disk.source and not disk.instance:  # Its owner asked for it back in order to use it.
                    attach(disk, self._clock.now())
        if duration == PAST_GRACE:
            for resource in self.resources:
                resource.scale_in()

    def _stranded(self) -> set[str]:
        return {unit for resource in self.resources for unit in resource.stranded}

    def _weather(self, number: int, undoing: bool) -> Weather:
        dice = random.Random(f"{self.record.seed} {number}")
        weather = Weather(f"{self.record.seed} {number}", rate=dice.choice([0.05, 0.1, 0.2, HIGHEST_RATE]))
        if weather.rate < HIGHEST_RATE and dice.random() < 0.3:
            weather.outage_rate = 0.08
        if dice.random() < 0.5:
            ranges = {"calls": 15 if undoing else 30 * len(self._accounts), "writes": 10, "changes": 3}
            weather.kill_counts = dice.choice(list(ranges))
            weather.kill_at = dice.randint(1, ranges[weather.kill_counts])
        return weather

    def _execute(
        self, binary: str, command: str, calm: bool = False, paused: bool = False, undoes: str | None = None
    ) -> None:
        number = len(self.record.runs)
        run = Run(number, binary, command, self._clock.now(), calm, paused, undoes, self._conditions())
        self.record.runs.append(run)
        switch = json.dumps({"version": 1, "paused": paused, "at": rfc3339(run.at), "by": "owner"}).encode()
        self._organization.store.add("pause.json", Version(run.at, len(switch), switch))
        # At 55 seconds, the deadline stops the sweep's work part-way.
        seconds = 55 if binary != COMMAND_LINE and self._dice.random() < 0.15 else 120
        launcher = Launcher(run, self._organization, self._environment(calm), self._folder, seconds)
        self._proxy.begin(run, Weather() if calm else self._weather(number, bool(undoes)), launcher.kill)
        launcher.execute()
        self._proxy.drain()
        run.after = self._conditions()
        self._touched |= {id for id, condition in run.after.items() if condition != Condition.WHOLE}
        # A resize that was rolled back looks whole, and is not tried again for a week.
        boxes = (box for account in self._accounts for box in account.fleet.boxes.values())
        stopped = {box.id for box in boxes if len(box.uptime) > 1}
        self._touched |= {each.id for each in self.record.subjects if each.kind == Kind.OVERSIZED} & stopped

    def _conditions(self) -> dict[str, Condition]:
        return {resource.subject.id: resource.condition for resource in self.resources}

    def _environment(self, calm: bool) -> dict[str, str]:
        return isolated_environment(self._folder) | {
            "AWS_ENDPOINT_URL": self._endpoint.url,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "AKIAGPUSWEEP",
            "AWS_SECRET_ACCESS_KEY": "fake",
            "GPUSWEEP_APPLY": "true",
            "GPUSWEEP_CALL_TIMEOUT": "" if calm else self._call_timeout,
            "GPUSWEEP_POLICY": str(self.policy),
            "GPUSWEEP_SLACK_WEBHOOK": self._slack.url,
            "GPUSWEEP_STATE": f"s3://{STORE_BUCKET}/",
            "GPUSWEEP_TEST_CLOCK_OFFSET": str(self._clock.offset),
        }
