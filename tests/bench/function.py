"""The Lambda binary under Lambda's runtime API, set up as the stack sets it up."""

import json
import queue
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from loopback_aws.estate import ACCOUNT, HOME_REGION, STATE_BUCKET, Estate
from loopback_aws.server import LoopbackAws
from measure import Invalid, Measured, Report, cpu_seconds, environment, megabytes, workplace

#: The stack's.
TIMEOUT_SECONDS = 840
POLICY_PARAMETER = "/gpusweep/policy"
ARN = f"arn:aws:lambda:{HOME_REGION}:{ACCOUNT}:function:gpusweep"


class _RuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        #: `None` releases a function that is waiting for its next event.
        self.events: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self.answers: queue.Queue[dict[str, Any]] = queue.Queue()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _RuntimeApi

    def handle(self) -> None:
        # The function is killed once it has answered.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        event = self.server.events.get()
        if event is None:
            self.close_connection = True
            return
        headers = {
            "lambda-runtime-aws-request-id": str(time.monotonic_ns()),
            "lambda-runtime-deadline-ms": str(int((time.time() + TIMEOUT_SECONDS) * 1000)),
            "lambda-runtime-invoked-function-arn": ARN,
        }
        self._reply(200, json.dumps(event).encode(), headers)

    def do_POST(self) -> None:
        answer = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self._reply(202, b"", {})
        self.server.answers.put(answer)

    def _reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Function:
    """One instance of the function. Its process starts with the first invocation, as in a cold start."""

    def __init__(self, binaries: Path, aws: LoopbackAws, folder: Path, policy: str) -> None:
        self.log = folder / "function.log"
        self._binary, self._aws, self._folder = binaries / "gpusweep-lambda", aws, folder
        self._api = _RuntimeApi()
        self._process: subprocess.Popen[bytes] | None = None
        aws.parameters[POLICY_PARAMETER] = policy

    def __enter__(self) -> Self:
        threading.Thread(target=self._api.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._api.events.put(None)
        self._api.shutdown()
        self._api.server_close()

    def invoke(self, event: dict[str, Any]) -> tuple[Measured, Report]:
        """The report is the one that it saved in its store."""
        earlier_calls, server_cpu = len(self._aws.log), self._aws.cpu_seconds()
        cpu = cpu_seconds(self._process.pid) if self._process else 0.0
        self._api.events.put(event)
        began = time.monotonic()
        process = self._process = self._process or self._start()
        summary = self._await_answer(process, began + TIMEOUT_SECONDS)
        measured = Measured(
            began,
            time.monotonic() - began,
            cpu_seconds(process.pid) - cpu,
            megabytes(process.pid, "VmHWM"),
            self._aws.log[earlier_calls:],
            self._aws.cpu_seconds() - server_cpu,
        )
        if not summary.get("report"):
            raise Invalid(f"the function saved no report: {summary}")
        return measured, json.loads(
            self._aws.s3.stored[summary["report"].removeprefix(f"s3://{STATE_BUCKET}/")]
        )

    def _start(self) -> subprocess.Popen[bytes]:
        variables = {
            **environment(self._aws.url, self._folder),
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._api.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "gpusweep",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "512",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "GPUSWEEP_POLICY": f"ssm:{POLICY_PARAMETER}",
            "GPUSWEEP_STATE": f"s3://{STATE_BUCKET}/state",
        }
        with self.log.open("wb") as log:
            return subprocess.Popen([self._binary], env=variables, stdout=log, stderr=log)

    def _await_answer(self, process: subprocess.Popen[bytes], deadline: float) -> dict[str, Any]:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                return self._api.answers.get(timeout=1)
            except queue.Empty:
                continue
        raise Invalid(f"the function exited or timed out:\n{self.log.read_text()[-2000:]}")


def invoke_cold(binaries: Path, estate: Estate, policy: str, *, rate_limits: bool) -> tuple[Measured, Report]:
    """A dry run by a new instance of the function."""
    with (
        workplace(estate, rate_limits=rate_limits) as (aws, folder),
        Function(binaries, aws, folder, policy) as function,
    ):
        return function.invoke({})
