"""CloudWatch, in CBOR for gpusweep and in JSON for boto."""

import time
from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from typing import Any

import cbor2

from .estate import DAY, HOME_REGION, HOUR, Estate
from .limits import Limits
from .readings import Published, Readings, published, readings
from .wire import Call, Operations, Refusal, Reply, Unsupported, cbor_reply

METRICS_A_PAGE = 500
QUERIES_A_CALL = 500
POINTS_A_PAGE = 100_800
POINTS_A_STATISTICS_CALL = 1440
#: Readings up to each age are kept at this period.
RETENTION = ((15 * DAY, 60), (63 * DAY, 300), (455 * DAY, HOUR))

# Replies are joined from pieces of CBOR that were encoded before.
MAP, ARRAY, END = b"\xbf", b"\x9f", b"\xff"
RESULTS = MAP + cbor2.dumps("MetricDataResults") + ARRAY
ID = MAP + cbor2.dumps("Id")


class CloudWatch:
    def __init__(self, estate: Estate, limits: Limits) -> None:
        self._estate, self._limits = estate, limits
        #: By namespace and name, either of which a listing may leave out.
        self._series: dict[tuple[str | None, str | None], list[Published]] = defaultdict(list)
        for each in published(estate):
            for key in ((each.namespace, each.name), (None, each.name), (each.namespace, None)):
                self._series[key].append(each)

    def operations(self) -> Operations:
        return {
            "ListMetrics": self._list,
            "GetMetricData": self._data,
            "GetMetricStatistics": self._statistics,
        }

    def _list(self, call: Call) -> Reply:
        namespace, name = call.params.get("Namespace"), call.params.get("MetricName")
        if not (name or namespace):
            raise Unsupported("a listing with neither a name nor a namespace")
        call.detail = str(name or namespace)
        series = self._series[namespace, name] if call.region == HOME_REGION else []
        for pair in call.params.get("Dimensions", []):
            series = [each for each in series if each.dimensions.get(pair["Name"]) == pair["Value"]]
        page, token = call.page(len(series), METRICS_A_PAGE, METRICS_A_PAGE, METRICS_A_PAGE)
        return call.document({"Metrics": [_listed(series[at]) for at in page], "NextToken": token})

    def _readings(self, call: Call, metric: dict[str, Any], start: int, period: int) -> Readings | None:
        finest = next((kept for age, kept in RETENTION if time.time() - start <= age), None)
        if finest is None or period % finest or call.region != HOME_REGION:
            return None
        dimensions = {pair["Name"]: pair["Value"] for pair in metric.get("Dimensions", [])}
        return readings(self._estate, metric["Namespace"], metric["MetricName"], dimensions)

    def _data(self, call: Call) -> Reply:
        queries = call.params["MetricDataQueries"]
        if len(queries) > QUERIES_A_CALL:
            raise Refusal("ValidationError", f"MetricDataQueries must not have more than {QUERIES_A_CALL}")
        if call.protocol != "cbor" or not all("MetricStat" in query for query in queries):
            raise Unsupported("JSON, or an expression")
        start, end = _window(call)
        first = queries[0]["MetricStat"]
        call.detail = f"{first['Metric']['Namespace']} over {(end - start) // HOUR}h"

        pieces, estimated, room, token = [RESULTS], 0, POINTS_A_PAGE, None
        skipped = int(call.params.get("NextToken", 0))
        for position, query in enumerate(queries[skipped:], skipped):
            period, stat = query["MetricStat"]["Period"], query["MetricStat"]["Stat"]
            found = self._readings(call, query["MetricStat"]["Metric"], start, period)
            count, piece = _result(found, start, end, period, stat)
            if token is None and count <= room:
                room -= count
                estimated += len(range(start, end, period))
            else:
                token, piece = token or str(position), _fields([], "PartialData")
            pieces += (ID, cbor2.dumps(query["Id"]), piece)
        self._limits.admit_datapoints(call, min(estimated, POINTS_A_PAGE), time.time() - start <= 3 * HOUR)
        call.billed_metrics = len(queries)
        more = cbor2.dumps("NextToken") + cbor2.dumps(token) if token else b""
        return cbor_reply(b"".join([*pieces, END, more, END]))

    def _statistics(self, call: Call) -> Reply:
        (start, end), period, (stat,) = _window(call), call.params["Period"], call.params["Statistics"]
        if len(range(start, end, period)) > POINTS_A_STATISTICS_CALL:
            raise Refusal("InvalidParameterCombination", "You have requested too many datapoints")
        if call.protocol != "json":
            raise Unsupported("CBOR")
        call.detail, call.billed_metrics = call.params["MetricName"], 1
        found = self._readings(call, call.params, start, period)
        points = found.points(start, end, period, stat) if found else iter(())
        datapoints = [{"Timestamp": at, stat: value, "Unit": "None"} for at, value in points]
        return call.document({"Label": call.detail, "Datapoints": datapoints})


def _listed(series: Published) -> dict[str, Any]:
    pairs = [{"Name": key, "Value": value} for key, value in series.dimensions.items()]
    return {"Namespace": series.namespace, "MetricName": series.name, "Dimensions": pairs}


def _window(call: Call) -> tuple[int, int]:
    start, end = (call.params[name] for name in ("StartTime", "EndTime"))
    if isinstance(start, datetime):
        start, end = start.timestamp(), end.timestamp()
    return int(start) // 60 * 60, min(int(end), int(time.time()) // 60 * 60)


@lru_cache(maxsize=1024)
def _result(found: Readings | None, start: int, end: int, period: int, stat: str) -> tuple[int, bytes]:
    points = list(found.points(start, end, period, stat)) if found else []
    return len(points), _fields(points, "Complete")


def _fields(points: list[tuple[int, float]], status: str) -> bytes:
    """All of a result that follows its id."""
    times = [cbor2.CBORTag(1, float(at)) for at, _ in points]
    fields = ("Timestamps", times, "Values", [value for _, value in points], "StatusCode", status)
    return b"".join(map(cbor2.dumps, fields)) + END
