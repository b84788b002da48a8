"""A store that a release left with warnings waiting and operations open, for a later build to carry on.

With GPUSWEEP_BIN_DIR naming that release's dev build, `python -m faults.upgrade FOLDER` records one.
"""

import json
import math
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from harness.clock import Clock
from harness.services.bucket import Version

from .launcher import COMMAND_LINE
from .record import Run
from .scenario import PAIRS, PAST_GRACE, Scenario

#: Three idle instances and three oversized ones, in one account.
SEED = 2 * len(PAIRS)
STOPPED, STOPPING, _, RESIZING, WARNED, _ = (f"i-{number:017x}" for number in range(1, 7))
KEEP = "gpusweep:keep"


class Upgrade(Scenario):
    def __init__(self, folder: Path, clock: Clock | None = None) -> None:
        super().__init__(SEED, folder, clock)
        self.fleet = self._accounts[0].fleet
        self.messages = self._slack.messages

    def sweep(self, after: str) -> Run:
        self._pass(after)
        self._execute(COMMAND_LINE, "apply", calm=True)
        return self.record.runs[-1]

    def undo(self, subject: str) -> Run:
        self._execute(COMMAND_LINE, "undo", calm=True, undoes=subject)
        return self.record.runs[-1]

    def environment(self) -> dict[str, str]:
        return self._environment(calm=True)

    def save(self, sample: Path) -> None:
        boxes = self.fleet.boxes
        for id in (STOPPING, RESIZING, WARNED):
            boxes[id].tags[KEEP] = "true"
        for freed in ((), (STOPPING, RESIZING), (WARNED,)):
            self.fleet.slow = WARNED in freed
            for id in freed:
                del boxes[id].tags[KEEP]
            self.sweep(PAST_GRACE)
        for key, body in self._organization.stored().items():
            if not key.startswith(("reports/", "pause")):
                (sample / "store" / key).parent.mkdir(parents=True, exist_ok=True)
                (sample / "store" / key).write_bytes(body)
        instances = [asdict(boxes[id]) for id in (STOPPED, STOPPING, RESIZING, WARNED)]
        text = json.dumps({"now": self._clock.now(), "instances": instances}, indent=1)
        (sample / "account.json").write_text(text.replace("Infinity", "null") + "\n")

    @classmethod
    def load(cls, sample: Path, folder: Path) -> "Upgrade":
        account, clock = json.loads((sample / "account.json").read_text()), Clock()
        clock.offset += math.ceil(account["now"] - clock.now())
        upgrade = cls(folder, clock)
        for saved in account["instances"]:
            box = upgrade.fleet.boxes[saved["id"]]
            box.type, box.state, box.tags = saved["type"], saved["state"], saved["tags"]
            box.uptime[:] = [(start, end or math.inf) for start, end in saved["uptime"]]
        upgrade.fleet.slow = False
        for path in (sample / "store").rglob("*.json"):
            key, body = path.relative_to(sample / "store").as_posix(), path.read_bytes()
            upgrade._organization.store.add(key, Version(clock.now(), len(body), body))
        return upgrade


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        upgrade = Upgrade(Path(folder))
        try:
            upgrade.save(Path(sys.argv[1]))
        finally:
            upgrade.close()
