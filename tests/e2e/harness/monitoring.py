"""A team's Prometheus in a test's hands: what it has scraped by the test's clock, and the way in to it."""

import json
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from .clock import Clock
from .exporters import DCGM, Card, Exporter, card
from .instances import PLAIN_TYPE, Gpu, Instance
from .loopback import Loopback, Reply, Request
from .prometheus import FORM, Backfill, Labels, Prometheus
from .reports import Report
from .services.series import Interval, Series

Form = dict[str, str]
Tamper = Callable[[Request, Reply], Reply]

ALWAYS = [(-math.inf, math.inf)]
_IDLE_WATTS = 15


class Scraped(Series):
    """Samples cannot be taken back, so `set` changes only those that no query has yet made due."""

    def __init__(
        self, labels: Labels, clock: Clock, uptime: list[Interval], since: float, scale: float
    ) -> None:
        super().__init__(clock, uptime, interval=30)
        self.labels = labels
        self._scale = scale
        self._written = since

    def due(self, now: float) -> Backfill:
        """The samples since the last call. A point takes the place of a scrape at the same time."""
        start, self._written = self._written, now
        samples: dict[float, float] = {}
        for low, high, value in self._stretches(start, now):
            first = math.ceil(low / self.interval) * self.interval
            samples |= dict.fromkeys(range(first, math.ceil(high), self.interval), value * self._scale)
        samples |= {at: value * self._scale for at, value, _ in self._points if start <= at < now}
        times = sorted(samples)
        return self.labels, times, [samples[at] for at in times]


class Counted(Scraped):
    """A counter, of which `set` gives the rise in a second."""

    _total = 0.0

    def due(self, now: float) -> Backfill:
        labels, times, rates = super().due(now)
        totals = list(accumulate((rate * self.interval for rate in rates), initial=self._total))
        self._total = totals[-1]
        return labels, times, totals[1:]


class Monitoring:
    """A series starts `history` before it is added. `url` leads to the server through `tamper`."""

    def __init__(self, folder: Path, clock: Clock, *flags: str) -> None:
        self.history = "8h"
        self.authorization: str | None = None  # The header without which it answers 401.
        self.tamper: Tamper = lambda _, reply: reply
        self.requests: list[Request] = []
        self.stored_name: Callable[[str], str] = str  # What a label is called in the server.
        self.server = Prometheus(folder, *flags)
        self._clock = clock
        self._series: list[Scraped] = []
        self._lock = threading.Lock()
        self._front = Loopback(self._handle)
        self.url = self._front.url

    def close(self) -> None:
        self._front.close()
        self.server.close()
        assert not self._front.crashes, self._front.crashes[0]

    @property
    def settings(self) -> dict[str, Any]:
        """A policy's `metrics`."""
        return {"prometheus": [{"url": self.url}]}

    def series(
        self, labels: Labels, uptime: list[Interval] = ALWAYS, scale: float = 1, kind: type[Scraped] = Scraped
    ) -> Scraped:
        stored = {self.stored_name(name): value for name, value in labels.items()}
        series = kind(stored, self._clock, uptime, self._clock.ago(self.history), scale)
        with self._lock:
            self._series.append(series)
        return series

    def info(self, labels: Labels) -> Series:
        """One of kube-state-metrics' series."""
        return self.series(labels).set(1)

    def export(
        self,
        box: Instance,
        labels: Labels | None = None,
        exporter: Exporter = DCGM,
        *,
        gpu: float | Sequence[float] = 0,
        cards: Sequence[Card] | None = None,
        without: Iterable[str] = (),
    ) -> list[Gpu]:
        """Installs an exporter, whose host is by default named by its id. Readings are in %, MiB and W.

        One figure for `gpu` is every accelerator's; a list covers only as many as it has. A GPU's
        `utilization` is the first of the exporter's readings that it has.
        """
        labels = {"Hostname": box.id} if labels is None else labels
        count = len(cards) if cards else box.accelerators
        gpus = []
        for index, percent in enumerate(gpu if isinstance(gpu, Sequence) else [gpu] * count):
            own = cards[index] if cards else card(box.id, index, box.host.gpu_model)
            usual = {"utilization": percent, "engine": percent, "power": _IDLE_WATTS, "index": own.index}
            series = {
                reading: self.series(
                    exporter.series(reading, own, labels), box.machine.uptime, exporter.scale(reading)
                ).set(usual.get(reading, 0))
                for reading in exporter.metrics
                if reading not in without
            }
            gpus.append(Gpu(next(iter(series.values())), series))
        box.gpus += gpus
        return gpus

    def ask(self, form: Form) -> Reply:
        """Brings the server up to the clock, and puts a range query to it."""
        with self._lock:
            now = self._clock.now()
            self.server.write(due for series in self._series if (due := series.due(now))[1])
        return self.server.ask("query_range", form)

    def _handle(self, request: Request) -> Reply:
        self.requests.append(request)
        if self.authorization not in (None, request.headers.get("authorization", "")):
            return Reply(401, b"Unauthorized")
        if request.target != "/api/v1/query_range":
            return Reply(404, b"404 page not found")
        return self.tamper(request, self.ask(form_of(request)))


def form_of(request: Request) -> Form:
    assert (request.method, request.headers.get("content-type", "").split(";")[0]) == ("POST", FORM)
    return dict(parse_qsl(request.body.decode(), keep_blank_values=True))


def json_reply(document: Any, status: int = 200) -> Reply:
    return Reply(status, json.dumps(document).encode(), {"content-type": "application/json"})


def during(gpus: Iterable[Gpu], start: float = -math.inf, end: float = math.inf) -> None:
    """Silences every series of these GPUs at any other time."""
    for gpu in gpus:
        for series in gpu.others.values():
            series.set_between(-math.inf, start, None).set_between(end, math.inf, None)


class Fleet:
    """Instances that publish nothing to CloudWatch, each under the name of what it shows."""

    def __init__(self, launch: Callable[..., Instance]) -> None:
        self._launch = launch
        self._cases: dict[str, tuple[Instance, str]] = {}

    def add(self, name: str, verdict: str, type: str = PLAIN_TYPE, **settings: Any) -> Instance:
        assert name not in self._cases
        box = self._launch(type, source=None, **settings)
        self._cases[name] = box, verdict
        return box

    @property
    def boxes(self) -> list[Instance]:
        return [box for box, _ in self._cases.values()]

    def check(self, report: Report) -> None:
        wrong = [
            f"{name}: {report[box].verdict}, not {verdict}. {report[box].reason}"
            for name, (box, verdict) in self._cases.items()
            if report[box].verdict != verdict
        ]
        assert not wrong, "\n".join(wrong)
