"""Runs the agent against a CloudWatch on loopback, and measures what it uses."""

import gzip
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import cbor2
from measure import cpu_seconds, environment, megabytes

#: One minute's readings of the host and of the first GPU, by metric.
Minute = dict[str, float]
START_UP_SECONDS = 2


class CloudWatch(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.minutes: Queue[Minute] = Queue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: CloudWatch

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        request = cbor2.loads(gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body)
        self.send_response_only(200)
        self.send_header("smithy-protocol", "rpc-v2-cbor")
        self.send_header("content-length", "0")
        self.end_headers()
        self.server.minutes.put(
            {
                datum["MetricName"]: datum["Value"]
                for datum in request["MetricData"]
                if all(each["Name"] != "Gpu" or each["Value"] == "0" for each in datum["Dimensions"])
            }
        )

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Agent:
    def __init__(self, pid: int, cloudwatch: CloudWatch) -> None:
        self._pid, self._cloudwatch = pid, cloudwatch
        self._began, self._cpu_before = time.monotonic(), cpu_seconds(pid)

    def next_minute(self) -> Minute:
        try:
            return self._cloudwatch.minutes.get(timeout=90)
        except Empty:
            raise SystemExit("the agent stopped, or published nothing") from None

    def footprint(self) -> str:
        seconds = time.monotonic() - self._began
        share = (cpu_seconds(self._pid) - self._cpu_before) / seconds
        peak, own = megabytes(self._pid, "VmHWM"), megabytes(self._pid, "RssAnon")
        return (
            f"peak resident memory: {peak:.1f} MB ({own:.1f} MB is not mapped from files)\n"
            f"CPU: {share:.3%} of a core, over {seconds:.0f} s"
        )


@contextmanager
def running(binary: Path, *arguments: str) -> Iterator[Agent]:
    identity = ("--instance-id", "i-0123456789abcdef0", "--region", "us-east-1")
    with CloudWatch() as cloudwatch, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=cloudwatch.serve_forever, daemon=True).start()
        variables = environment(f"http://127.0.0.1:{cloudwatch.server_port}", Path(home))
        with subprocess.Popen([binary.resolve(), *identity, *arguments], env=variables) as process:
            try:
                time.sleep(START_UP_SECONDS)
                if process.poll() is not None:
                    raise SystemExit("the agent did not start")
                yield Agent(process.pid, cloudwatch)
            finally:
                process.kill()
                cloudwatch.shutdown()
