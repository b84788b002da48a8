"""What a Prometheus holds, having scraped dcgm-exporter and cAdvisor on each node."""

import time
from collections.abc import Iterator

from loopback_aws.estate import HOUR
from scrapes import INTERVAL, READINGS, values_of

from harness.exporters import DCGM, card, pod_scrape, workload
from harness.prometheus import Backfill

from .layout import Cluster, Pod, Use, Workload

#: The series go on for this long, so that they are still fresh however slowly they were written.
AHEAD = HOUR // 2
#: Each counter's own labels, and its rise a second when idle and when working.
COUNTERS = {
    "container_cpu_usage_seconds_total": ({"container": "main", "cpu": "total"}, 0.004, 1.5),
    "container_network_receive_bytes_total": ({"interface": "eth0"}, 120, 4e6),
    "container_network_transmit_bytes_total": ({"interface": "eth0"}, 150, 1e6),
}
COUNTER_INTERVAL = 60
COUNTER_LENGTH = 8 * HOUR


def series(cluster: Cluster, *, all_idle: bool) -> Iterator[Backfill]:
    end = int(time.time()) + AHEAD
    times = range(end - AHEAD - COUNTER_LENGTH, end, COUNTER_INTERVAL)
    rising = {
        rate: [rate * (at - cluster.created_at) for at in times]
        for _, *rates in COUNTERS.values()
        for rate in rates
    }
    for owner in cluster.workloads:
        for pod in owner.pods:
            is_working = not (all_idle and owner.has_gpus) and _works(owner, pod)
            scrape = {"job": "kubelet", "node": pod.node.name, "instance": f"{pod.node.address}:10250"}
            for name, (own, idle, working) in COUNTERS.items():
                labels = {"__name__": name, "namespace": owner.namespace, "pod": pod.name} | scrape | own
                yield labels, times, rising[working if is_working else idle]
            yield from _of_gpu(owner, pod, end, is_working)


def _works(owner: Workload, pod: Pod) -> bool:
    return owner.use is Use.BUSY or (owner.use is Use.ONLY_LAST_POD and pod is owner.pods[-1])


def _of_gpu(owner: Workload, pod: Pod, end: int, is_working: bool) -> Iterator[Backfill]:
    if pod.gpu is None:
        return
    exporter = pod_scrape(f"nvidia-dcgm-exporter-{pod.node.number:05x}", pod.node.address)
    labels = {"Hostname": pod.node.name} | exporter | workload(pod.name, owner.namespace)
    for reading in ("utilization", "memory", "power"):
        times = range(end - READINGS[reading][-1], end, INTERVAL)
        yield (
            DCGM.series(reading, card(pod.node.name, pod.gpu), labels),
            times,
            values_of(reading, is_working),
        )
