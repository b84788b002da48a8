"""Measures the agent on eight stand-in GPUs, publishing to loopback: peak resident memory, and CPU share."""

import argparse
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from measure import cpu_seconds, environment, megabytes

STAND_IN = Path(__file__).resolve().parents[1] / "e2e/harness/nvml.c"
START_UP_SECONDS = 2


class CloudWatch(ThreadingHTTPServer):
    batches = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: CloudWatch

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.server.batches += 1
        self.send_response_only(200)
        self.send_header("smithy-protocol", "rpc-v2-cbor")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def measure(binary: Path, seconds: int, folder: Path) -> None:
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, STAND_IN], check=True)
    server = CloudWatch(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = environment(f"http://127.0.0.1:{server.server_port}", folder)
    identity = ["--instance-id", "i-0123456789abcdef0", "--region", "us-east-1"]
    agent = subprocess.Popen([binary, "--nvml-library", library, *identity], env=variables)
    try:
        time.sleep(START_UP_SECONDS)
        before = cpu_seconds(agent.pid)
        time.sleep(seconds)
        if agent.poll() is not None or not server.batches:
            raise SystemExit("the agent stopped, or published nothing")
        share = (cpu_seconds(agent.pid) - before) / seconds
        peak, own = megabytes(agent.pid, "VmHWM"), megabytes(agent.pid, "RssAnon")
        print(f"{seconds} s, {server.batches} batches")
        print(f"peak resident memory: {peak:.1f} MB ({own:.1f} MB is not mapped from files)")
        print(f"CPU: {share:.3%} of a core")
    finally:
        agent.kill()
        agent.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the built gpusweep-agent")
    parser.add_argument("--seconds", type=int, default=120, help="a whole number of minutes is fairest")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(args.binary.resolve(), args.seconds, Path(folder))


if __name__ == "__main__":
    main()
