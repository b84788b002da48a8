"""A volume in a test's hands, and what its owner can do to it."""

import math
import uuid
from dataclasses import replace
from typing import Any

from .policies import Rule, rule
from .services.disk import Disk, Snapshot
from .world import World

_IO_METRICS = ("VolumeReadOps", "VolumeWriteOps", "VolumeReadBytes", "VolumeWriteBytes")


def volume_rule(action: str | None = None, **settings: Any) -> Rule:
    return rule(action, **{"name": "orphans", "resource": "volume", "when": "orphaned"} | settings)


class Volume:
    """Unattached and 400 days old, unless told otherwise. `facts` are fields of `Disk`."""

    def __init__(self, world: World, zone: str = "us-east-1b", age: str = "400d", **facts: Any) -> None:
        self.disk = Disk(zone, world.clock.ago(age), **facts)
        self.id = self.disk.id
        self._clock = world.clock
        self._ebs = world.aws.ebs
        self._ebs.disks[self.id] = self.disk
        where = (self.disk.region, "AWS/EBS")
        self._io = [
            world.aws.cloudwatch.publish(*where, name, {"VolumeId": self.id}, self.disk.attached).set(0)
            for name in _IO_METRICS
        ]

    def __repr__(self) -> str:
        return self.id

    @property
    def exists(self) -> bool:
        return self.id in self._ebs.disks

    @property
    def snapshots(self) -> list[Snapshot]:
        return [snapshot for snapshot in self._ebs.snapshots.values() if snapshot.of.id == self.id]

    @property
    def copies(self) -> list[Disk]:
        """The other volumes that hold exactly its contents."""
        disks = self._ebs.disks.values()
        return [disk for disk in disks if disk.data == self.disk.data and disk is not self.disk]

    def snapshot(self, age: str, **facts: Any) -> Snapshot:
        snapshot = Snapshot(replace(self.disk), self._clock.ago(age), **facts)
        self._ebs.snapshots[snapshot.id] = snapshot
        return snapshot

    def finish_snapshots(self, state: str = "completed") -> None:
        for snapshot in self.snapshots:
            if snapshot.state == "pending":
                snapshot.state = state

    def attach(self, instance: str = "i-0123456789abcdef0", ago: str = "0s") -> None:
        self.disk.state, self.disk.instance = "in-use", instance
        self.disk.attached.append((self._clock.ago(ago), math.inf))

    def detach(self, ago: str = "0s") -> None:
        self.disk.state, self.disk.instance = "available", None
        self.disk.attached[-1] = (self.disk.attached[-1][0], self._clock.ago(ago))

    def was_attached(self, since: str, until: str, *, written: bool = True) -> None:
        """An attachment that no sweep saw. Both times are how long ago."""
        self.attach(ago=since)
        self.detach(ago=until)
        if written:
            self.disk.data = uuid.uuid4().hex
        for series in self._io:
            series.set(500 if written else 0, ago=since)
