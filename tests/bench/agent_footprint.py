"""Measures the agent on eight stand-in GPUs, publishing to loopback: peak resident memory, and CPU share."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from agent_run import running

STAND_IN = Path(__file__).resolve().parents[1] / "e2e/harness/nvml.c"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the built gpusweep-agent")
    parser.add_argument("--minutes", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/libnvidia-ml.so.1"
        subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, STAND_IN], check=True)
        with running(args.binary, "--nvml-library", library) as agent:
            for _ in range(args.minutes):
                agent.next_minute()
            print(agent.footprint())


if __name__ == "__main__":
    main()
