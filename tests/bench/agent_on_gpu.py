"""Gives an otherwise unused NVIDIA GPU a different workload each minute, and checks what the agent publishes.

It needs PyTorch and cbor2, and takes 8 minutes. The agent publishes to loopback.
"""

import argparse
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch  # type: ignore[import-not-found]
from agent_run import Agent, Minute, running

FLOOR = 5
HELD_MIB = 10 * 1024
#: Work keeps this far from each end of its minute, so that the driver's samples fall in no other.
MARGIN_SECONDS = 5
WATCH_SECONDS = 50


@dataclass(frozen=True)
class Workload:
    name: str
    run: Callable[[], None]
    is_work: bool


class Gpu:
    def __init__(self) -> None:
        self._held = torch.empty(HELD_MIB << 20, dtype=torch.uint8, device="cuda")
        self._matrix = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")
        self.multiply(0.1)

    def multiply(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._matrix @ self._matrix
            torch.cuda.synchronize()

    def spin(self, seconds: float) -> None:
        """As a job does that hangs in a collective call."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            torch.cuda._sleep(10**9)
            torch.cuda.synchronize()


def nvidia_smi(query: str) -> list[str]:
    command = ["nvidia-smi", "--id=0", query, "--format=csv,noheader,nounits"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip().split(", ")


def watch(agent: Agent, workload: Workload) -> tuple[Minute, list[list[float]]]:
    """The agent's minute, and nvidia-smi's utilization, VRAM and power once a second during it."""
    work = threading.Timer(MARGIN_SECONDS + 0.5, workload.run)
    work.start()
    began, polls = time.monotonic(), []
    for second in range(WATCH_SECONDS):
        time.sleep(max(0, began + second - time.monotonic()))
        polls.append([*map(float, nvidia_smi("--query-gpu=utilization.gpu,memory.used,power.draw"))])
    work.join()
    return agent.next_minute(), polls


def in_units(readings: list[float]) -> str:
    return "{:3.0f}% {:6.0f} MiB {:4.0f} W".format(*readings)


def check(agent: Agent, workload: Workload) -> bool:
    minute, polls = watch(agent, workload)
    seen = [max(column) for column in zip(*polls, strict=True)]
    published = [minute[name] for name in ("Utilization", "MemoryUsedMiB", "PowerWatts")]
    is_right = (published[0] >= FLOOR) == workload.is_work and published[1] == seen[1]
    columns = (
        f"agent: {in_units(published)}   nvidia-smi: {in_units(seen)}   typed: {minute['TerminalInput']:.0f}"
    )
    print(f"{workload.name:<24} {'ok' if is_right else 'WRONG':<6}{columns}", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the built gpusweep-agent")
    args = parser.parse_args()
    print(*nvidia_smi("--query-gpu=name,driver_version"), sep=", driver ", flush=True)
    with running(args.binary) as agent:
        # The first minute also holds the driver's samples from before the agent started.
        agent.next_minute()
        results = [check(agent, Workload("nothing", lambda: None, is_work=False))]
        gpu = Gpu()
        agent.next_minute()
        workloads = [
            Workload("10 GiB held, no kernel", lambda: None, is_work=False),
            Workload("one burst of 30 ms", lambda: gpu.multiply(0.03), is_work=True),
            Workload("40 s of spinning", lambda: gpu.spin(40), is_work=True),
            Workload("40 s of matrix products", lambda: gpu.multiply(40), is_work=True),
            Workload("the minute after that", lambda: None, is_work=False),
        ]
        results += [check(agent, workload) for workload in workloads]
        print(agent.footprint())
    if not all(results):
        raise SystemExit("the agent published something wrong")


if __name__ == "__main__":
    main()
