"""What happened in one scenario, as plain data. The auditor sees nothing else."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness.clock import HOUR
from harness.loopback import Reply

GRACE = HOUR
WATCH_VOLUMES_FOR = HOUR
STORE_BUCKET = "gpusweep-state"


class Kind(StrEnum):
    INSTANCE = "idle instance"
    OVERSIZED = "oversized instance"
    ENDPOINT = "endpoint"
    GROUP = "group"
    VOLUME = "volume"
    CHECKPOINT = "checkpoint"
    NOTEBOOK = "notebook"
    TO_ZERO = "scale-to-zero"


class Condition(StrEnum):
    """A resource as the stand-ins hold it, beside how the scenario made it."""

    WHOLE = "whole"
    RECLAIMED = "reclaimed"
    BETWEEN = "neither whole nor reclaimed"


class Fault(StrEnum):
    THROTTLE = "throttled"
    ERROR = "500"
    ERROR_AFTER = "500 after taking effect"
    HANG = "never answered"
    STALL = "reply stalled half-way"
    DRIP = "reply dripped"
    CUT = "reply cut short"
    TEAR = "body torn inside a 200"
    DROP = "reply dropped"


@dataclass
class Subject:
    id: str
    account: str
    kind: Kind
    named_as: str  # In a warning. Checkpoints are spoken of by run.
    keys: frozenset[str] = frozenset()  # A checkpoint's objects, a group's members, or what scales.
    spared_from: float = math.inf  # When it was first busy or protected.


@dataclass(eq=False)
class Exchange:
    """One call, as the proxy and the stand-in behind it saw it."""

    service: str
    action: str
    params: dict[str, Any]
    body: bytes
    at: float
    account: str = ""  # Whose credentials signed it.
    fault: Fault | None = None
    reply: Reply | None = None  # The stand-in's; None if the call never reached it.
    delivered: bool = False  # Whether all of that reply was sent on.
    waited: float | None = None  # Seconds until the caller gave up on a hang; inf if it never did.
    stranded: tuple[str, ...] = ()  # What it left able to be at zero, where no request would wake it.

    @property
    def took_effect(self) -> bool:
        return self.reply is not None and self.reply.status == 200

    @property
    def is_read(self) -> bool:
        return self.action.startswith(("Assume", "Describe", "Get", "Head", "List"))

    @property
    def is_change(self) -> bool:
        """To the account, or in Slack."""
        return not self.is_read and not self.is_store

    @property
    def is_store(self) -> bool:
        return self.service == "s3" and self.params["Bucket"] == STORE_BUCKET


@dataclass
class Run:
    number: int
    binary: str  # `command line`, `Lambda` or `Lambda fan-out`.
    command: str  # `apply`, `dry-run` or `undo`.
    at: float
    calm: bool
    paused: bool = False
    undoes: str | None = None
    before: dict[str, Condition] = field(default_factory=dict)
    after: dict[str, Condition] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    killed: bool = False
    overran: bool = False  # It outlasted the Lambda's deadline, or all patience.
    code: int | None = None  # A Lambda's answer is given as the status that the command line would have.
    output: str = ""
    report: dict[str, Any] | None = None

    def __str__(self) -> str:
        return f"run {self.number} ({'calm ' * self.calm}{self.command}, {self.binary})"


@dataclass
class Record:
    seed: int
    subjects: list[Subject]
    runs: list[Run] = field(default_factory=list)
    undo_from: int = 0  # The run at which the closing undo began: by then all that was due must have gone.
    stored: dict[str, bytes] = field(default_factory=dict)  # The store, at the end.
    crashes: list[str] = field(default_factory=list)  # The stand-ins' own.
