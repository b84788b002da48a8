"""Notebook instances, and the endpoints that can scale to zero."""

import random
from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy

from harness.endpoints import Endpoint
from harness.notebooks import OFF, ON, Notebook
from harness.services.scaling_activity import ScalingActivity
from harness.services.series import Series
from harness.zero_scaling import hosting, queueing, tracking_cpu, tracking_demand, unscaled

from .account import Account
from .estate import KEEP, Resource, owners_tags, rule_for
from .owner import Owner
from .record import Condition, Kind, Subject

_POOL = {"pool": "zero"}


class IdleNotebook(Resource):
    kind = Kind.NOTEBOOK
    rule = rule_for("idle-notebooks", "notebook", "idle", "stop", "2h")

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        name = f"Lab-{number}-gpu"
        self.subject = Subject(name, account.id, self.kind, name)
        self.notebook = Notebook(Owner(account), name, tags={"team": "vision"})
        self._tags = dict(self.notebook.tags)

    @property
    def condition(self) -> Condition:
        if owners_tags(self.notebook.tags) != self._tags:
            return Condition.BETWEEN
        return {ON: Condition.WHOLE, OFF: Condition.RECLAIMED}.get(self.notebook.state, Condition.BETWEEN)

    def ways_to_spare(self) -> list[Callable[[], object]]:
        notebook = self.notebook
        return [
            lambda: notebook.tags.update(KEEP),
            lambda: notebook.gpu.set(80, ago="5m"),
            lambda: notebook.metric("CPUUtilization").set(70, ago="15m"),
            lambda: notebook.metric("TerminalInput").set(1, ago="5m"),
        ]


class ScalableEndpoint(Resource):
    """Reclaimed once auto scaling, by the policies that it then has, has taken its last instance."""

    kind = Kind.TO_ZERO
    rule = rule_for("to-zero", "endpoint", "idle", "scale-to-zero", "2h", select={"tags": _POOL})

    def __init__(self, account: Account, number: int) -> None:
        super().__init__(account, number)
        self._owner = Owner(account)
        self.endpoint = self._deploy(f"Chat-{number}-prod")
        units = frozenset(unit.resource_id for unit in self.endpoint.units)
        self.subject = Subject(self.endpoint.id, account.id, self.kind, self.endpoint.id, units)
        self._as_made = deepcopy(self.endpoint.snapshot())

    @abstractmethod
    def _deploy(self, name: str) -> Endpoint: ...

    @abstractmethod
    def _signs_of_use(self) -> list[Series]: ...

    def vary(self, dice: random.Random) -> None:
        self.set_up(dice.choice([unscaled, tracking_demand, tracking_cpu]))

    def set_up(self, scaling: Callable[[Owner, Endpoint], None]) -> None:
        """Gives it the owner's scaling, which undo must restore exactly."""
        scaling(self._owner, self.endpoint)
        self._as_made = deepcopy(self.endpoint.snapshot())

    @property
    def condition(self) -> Condition:
        if self.endpoint.status == "gone":
            return Condition.BETWEEN
        if self._may_reach_zero and not self.endpoint.instances:
            return Condition.RECLAIMED
        return Condition.WHOLE if self.endpoint.snapshot() == self._as_made else Condition.BETWEEN

    @property
    def can_turn_back(self) -> bool:
        return self.condition == Condition.BETWEEN and not self._may_reach_zero

    @property
    def stranded(self) -> list[str]:
        return [] if self.endpoint.status == "gone" else self.endpoint.stranded

    def ways_to_spare(self) -> list[Callable[[], object]]:
        def use(series: Series) -> Callable[[], object]:
            return lambda: series.set(3, ago="5m")

        return [lambda: self.endpoint.tags.update(KEEP), *map(use, self._signs_of_use())]

    def scale_in(self) -> None:
        """Only where the minimum is zero, so that every other count stays one that undo must give back."""
        if self.endpoint.status == "gone":
            return
        activity = ScalingActivity(self.account.sagemaker, self.account.cloudwatch)
        for unit, least in zip(self.endpoint.units, self.endpoint.minimums, strict=True):
            if least == 0:
                activity.scale_in(unit)
        for _ in ("copies", "instances"):
            self.account.sagemaker.settle()

    @property
    def _may_reach_zero(self) -> bool:
        return set(self.endpoint.minimums) == {0}


class AsynchronousEndpoint(ScalableEndpoint):
    def _deploy(self, name: str) -> Endpoint:
        return queueing(self._owner, name=name, tags=_POOL)

    def _signs_of_use(self) -> list[Series]:
        return [self.endpoint.backlog, self.endpoint.traffic(name="InvocationsProcessed")]


class ComponentHost(ScalableEndpoint):
    """Has two inference components, so that a run can end with only one of them changed."""

    def _deploy(self, name: str) -> Endpoint:
        return hosting(self._owner, name=name, tags=_POOL)

    def _signs_of_use(self) -> list[Series]:
        return [self.endpoint.component_traffic(each.name) for each in self.endpoint.components]
