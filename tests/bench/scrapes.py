"""The estate's GPUs as a Prometheus would hold them, having scraped dcgm-exporter on each instance."""

import random
from collections.abc import Iterator
from functools import cache

from loopback_aws.estate import DAY, HOUR, Estate, Role, host_name, instance_id, private_address, role_of

from harness.exporters import DCGM, card, host_scrape, kube_node_info, pod_scrape, workload
from harness.prometheus import Backfill, Labels

INTERVAL = 30
#: Each reading's range when idle and when working, its decimals, and how far back an idle rule reads it.
READINGS = {
    "utilization": ((0, 0), (60, 100), 0, DAY + 2 * HOUR),
    "engine": ((0, 0), (0.4, 0.95), 6, DAY + 2 * HOUR),
    "power": ((26, 28), (55, 70), 3, DAY + 2 * HOUR),
    "memory": ((400, 400), (12_000, 13_000), 0, 10 * HOUR),
    "encoder": ((0, 0), (0, 0), 0, 10 * HOUR),
    "decoder": ((0, 0), (0, 0), 0, 10 * HOUR),
}
#: A GPU gets new series with each pod that holds it.
POD_LIFE = 4 * HOUR


def scrapes(estate: Estate, *, all_idle: bool) -> Iterator[Backfill]:
    """Half of the instances are a cluster's nodes, whose names only kube_node_info ties to them."""
    for number, gpus in enumerate(estate.fleet):
        role, id = Role.IDLE if all_idle else role_of(number), instance_id(number)
        is_node = number // 10 % 2 == 1
        if is_node:
            host = {"Hostname": f"gpu-node-{number}"} | pod_scrape(f"nvidia-dcgm-exporter-{number:05x}")
            times = _times(estate, number, DAY + 2 * HOUR)
            yield kube_node_info(host["Hostname"], id), times, [1] * len(times)
        else:
            host = {"Hostname": host_name(number)} | host_scrape(private_address(number))
        for gpu in range(gpus):
            for reading, (*_, length) in READINGS.items():
                times = _times(estate, number, length)
                values = values_of(reading, role is Role.BUSY)[: len(times)]
                if role is Role.BURST and reading == "utilization" and gpu == gpus - 1:
                    values[-3 * HOUR // INTERVAL] = 100
                labels = DCGM.series(reading, card(id, gpu), host)
                if is_node and role is Role.BUSY:
                    yield from _by_pod(labels, times, values, f"train-{number}-{gpu}")
                else:
                    yield labels, times, values


def _times(estate: Estate, number: int, length: int) -> range:
    return range(max(estate.launched_at(number), estate.made_at - length), estate.made_at, INTERVAL)


@cache
def values_of(reading: str, is_working: bool) -> list[float]:
    idle, working, decimals, length = READINGS[reading]
    draw = random.Random(reading).uniform
    return [round(draw(*(working if is_working else idle)), decimals) for _ in range(length // INTERVAL)]


def _by_pod(labels: Labels, times: range, values: list[float], job: str) -> Iterator[Backfill]:
    size = POD_LIFE // INTERVAL
    for first in range(0, len(times), size):
        part = slice(first, first + size)
        yield labels | workload(f"{job}-{times[first]:x}"), times[part], values[part]
