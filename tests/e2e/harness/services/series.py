"""A metric series as a function of time, so that it keeps publishing while the clock moves."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from ..clock import Clock, seconds

Interval = tuple[float, float]
Samples = list[tuple[float, int]]  # Each value, and how many samples had it.

STATISTICS: dict[str, Callable[[Samples], float]] = {
    "Maximum": lambda samples: max(value for value, _ in samples),
    "Minimum": lambda samples: min(value for value, _ in samples),
    "Sum": lambda samples: sum(value * count for value, count in samples),
    "SampleCount": lambda samples: sum(count for _, count in samples),
    "Average": lambda samples: STATISTICS["Sum"](samples) / STATISTICS["SampleCount"](samples),
}


class Series:
    """Sampled every `interval` seconds of `uptime`, and delivered in batches of `batch` seconds."""

    def __init__(self, clock: Clock, uptime: list[Interval], interval: int = 60, batch: int = 1) -> None:
        self.interval = interval
        self.batch = batch
        self.status = "Complete"  # What GetMetricData says of it, beside its data.
        self._clock = clock
        self._uptime = uptime
        self._layers: list[tuple[float, float, float | None]] = []
        self._points: list[tuple[float, float, int]] = []

    def set(self, value: float | None, *, ago: str | None = None, lasting: str | None = None) -> "Series":
        """Reads `value` from `ago` (default: always) for `lasting` (default: for good). None is silence."""
        start = -math.inf if ago is None else self._clock.ago(ago)
        self._layers.append((start, math.inf if lasting is None else start + seconds(lasting), value))
        return self

    def set_between(self, start: float, end: float, value: float | None) -> "Series":
        """Reads `value` between two timestamps, which may be still to come."""
        self._layers.append((start, end, value))
        return self

    def follow(self, other: "Series") -> None:
        """Reads whatever `other` is set to, now or later."""
        self._layers = other._layers

    def add_point(self, timestamp: float, value: float, count: int = 1) -> None:
        self._points.append((timestamp, value, count))

    def read(self, start: int, end: float, period: int, statistic: str) -> list[tuple[int, float]]:
        """One datapoint for each period that has samples, oldest first."""
        period = max(period, self.batch)
        buckets: dict[int, Samples] = defaultdict(list)
        for low, high, value in self._stretches(start, end):
            for bucket in range(start + int(low - start) // period * period, math.ceil(high), period):
                if count := self._samples_between(max(low, bucket), min(high, bucket + period)):
                    buckets[bucket].append((value, count))
        for timestamp, value, count in self._points:
            if start <= timestamp < end:
                buckets[start + int(timestamp - start) // period * period].append((value, count))
        return [(bucket, float(STATISTICS[statistic](buckets[bucket]))) for bucket in sorted(buckets)]

    def active_since(self, start: float) -> bool:
        return any(
            self._samples_between(low, high) for low, high, _ in self._stretches(start, math.inf)
        ) or any(timestamp >= start for timestamp, _, _ in self._points)

    def _samples_between(self, low: float, high: float) -> int:
        return math.ceil(high / self.interval) - math.ceil(low / self.interval)

    def _stretches(self, start: float, end: float) -> Iterator[tuple[float, float, float]]:
        """The spans of one value that have been delivered by now."""
        end = min(end, self._clock.now() // self.batch * self.batch)
        spans = [(first, last) for first, last, _ in self._layers] + self._uptime
        edges = {edge for span in spans for edge in span if start < edge < end}
        for low, high in pairwise([start, *sorted(edges), end]):
            value = next(
                (value for first, last, value in reversed(self._layers) if first <= low < last), None
            )
            if low < high and value is not None and any(up <= low < down for up, down in self._uptime):
                yield low, high, value
