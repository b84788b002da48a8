"""AWS's default rate limits, as token buckets for each account and region."""

from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from .wire import Call, Refusal


@dataclass(frozen=True)
class Rate:
    burst: int
    a_second: int


# EC2's request throttling guide. Each operation has its own bucket.
EC2_DESCRIBE = Rate(100, 20)
EC2_UNFILTERED_AND_UNPAGED = Rate(50, 10)
# CloudWatch's service quotas, which name no burst: it is taken as one second's worth.
CLOUDWATCH = {
    "ListMetrics": Rate(25, 25),
    "GetMetricData": Rate(500, 500),
    "GetMetricStatistics": Rate(400, 400),
}
RECENT_DATAPOINTS = Rate(180_000, 180_000)
OLDER_DATAPOINTS = Rate(396_000, 396_000)
# For each prefix, taken here for the whole account.
S3_READS = Rate(5500, 5500)
# SageMaker and both kinds of Auto Scaling: assumed, for all of a service's operations together.
ASSUMED = Rate(5, 5)

THROTTLES = {
    "ec2": ("RequestLimitExceeded", 503),
    "s3": ("SlowDown", 503),
    "monitoring": ("Throttling", 400),
    "autoscaling": ("Throttling", 400),
}


class Throttled(Refusal):
    def __init__(self, service: str) -> None:
        code, status = THROTTLES.get(service, ("ThrottlingException", 400))
        super().__init__(code, "Rate exceeded", status)


class Bucket(NamedTuple):
    account: str
    region: str
    service: str
    name: str
    rate: Rate


class Limits:
    def __init__(self, enforced: bool) -> None:
        self._enforced = enforced
        self._tokens: dict[Bucket, tuple[float, float]] = {}
        self._spent: Counter[Bucket] = Counter()

    def admit(self, call: Call) -> None:
        if call.service == "ec2":
            is_narrow = call.params.keys() - {"Action", "Version"}
            self._spend(call, call.operation, EC2_DESCRIBE if is_narrow else EC2_UNFILTERED_AND_UNPAGED)
        elif call.service == "monitoring":
            self._spend(call, call.operation, CLOUDWATCH[call.operation])
        elif call.service == "s3":
            self._spend(call, "all", S3_READS)
        elif call.service in ("sagemaker", "application-autoscaling", "autoscaling"):
            self._spend(call, "all", ASSUMED)

    def admit_datapoints(self, call: Call, count: int, is_recent: bool) -> None:
        self._spend(call, "datapoints", RECENT_DATAPOINTS if is_recent else OLDER_DATAPOINTS, count)

    def least_seconds(self) -> float:
        """The least time in which the documented limits allow the calls made so far, enforced or not."""
        rates = ((bucket.rate, spent) for bucket, spent in self._spent.items() if bucket.rate is not ASSUMED)
        return max([0, *((spent - rate.burst) / rate.a_second for rate, spent in rates)])

    def _spend(self, call: Call, name: str, rate: Rate, cost: int = 1) -> None:
        bucket, now = Bucket(call.account, call.region, call.service, name, rate), monotonic()
        tokens, counted_at = self._tokens.get(bucket, (rate.burst, now))
        tokens = min(rate.burst, tokens + (now - counted_at) * rate.a_second)
        if tokens < cost and self._enforced:
            raise Throttled(call.service)
        self._tokens[bucket] = (tokens - cost, now)
        self._spent[bucket] += cost
