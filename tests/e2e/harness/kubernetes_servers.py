"""A real etcd, API server and controller manager on loopback, with the shipped roles applied.

There is no scheduler and no kubelet, so a pod stays as its creator or a patch leaves it.
"""

import base64
import http.client
import ipaddress
import json
import os
import queue
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .loopback import Reply
from .moto_server import isolated_environment
from .processes import PATIENCE, REPOSITORY

Document = dict[str, Any]

ROLES = REPOSITORY / "infra/kubernetes/roles.yaml"
MERGE_PATCH = "application/merge-patch+json"

# Bearer tokens, and the groups of their users.
ADMIN, READER, ACTOR, STRANGER = "fake-admin-token", "fake-read-token", "fake-act-token", "fake-idle-token"
_GROUPS = {
    ADMIN: "system:masters",
    READER: "gpusweep-read",
    ACTOR: "gpusweep-read,gpusweep-act",
    STRANGER: "strangers",
}
_CONTROLLERS = (
    *("deployment", "replicaset", "statefulset", "daemonset", "job"),
    *("horizontalpodautoscaling", "disruption", "garbagecollector"),
)


def program(name: str) -> Path:
    path = Path(os.environ.get("GPUSWEEP_KUBERNETES", REPOSITORY / ".venv/kubernetes/bin")).resolve() / name
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: run `make kubernetes`, or set GPUSWEEP_KUBERNETES")
    return path


class Certificates:
    """A new authority, and the certificate that it gives 127.0.0.1."""

    def __init__(self, folder: Path) -> None:
        own, issuers = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

        def issue(name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> bytes:
            now = datetime.now(UTC)
            builder = x509.CertificateBuilder(
                x509.Name.from_rfc4514_string("CN=kubernetes"),
                x509.Name.from_rfc4514_string(f"CN={name}"),
                key.public_key(),
                x509.random_serial_number(),
                now - timedelta(days=1),
                now + timedelta(days=30),
            )
            signed = builder.add_extension(extension, critical=key is issuers).sign(issuers, hashes.SHA256())
            return signed.public_bytes(serialization.Encoding.PEM)

        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        self.authority = issue("kubernetes", issuers, x509.BasicConstraints(ca=True, path_length=None))
        self.authority_data = base64.b64encode(self.authority).decode()  # As a kubeconfig and EKS give it.
        self.certificate, self.key = folder / "server.crt", folder / "server.key"
        self.certificate.write_bytes(issue("kube-apiserver", own, loopback))
        form = serialization.PrivateFormat.TraditionalOpenSSL
        self.key.write_bytes(
            own.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
        )

    def for_server(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def for_client(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.authority.decode())
        return context


class KubernetesServers:
    """Starts empty, in a new folder under `folder`. Without `controllers`, nothing makes or removes pods."""

    def __init__(self, folder: Path, *, controllers: bool = True) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="kubernetes-", dir=folder))
        self.certificates = Certificates(self.home)
        self._tls = self.certificates.for_client()
        self._idle: queue.SimpleQueue[http.client.HTTPSConnection] = queue.SimpleQueue()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._etcd_port, peer_port, self._port = _free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self.admin_kubeconfig = self.home / "admin.yaml"
        self.admin_kubeconfig.write_text(json.dumps(self.kubeconfig(ADMIN)))
        try:
            self._start_etcd(peer_port)
            self._start_api_server()
            for role in yaml.safe_load_all(ROLES.read_text()):
                self.call("POST", f"/apis/{role['apiVersion']}/{role['kind'].lower()}s", role)
            if controllers:
                self._start_controllers()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "KubernetesServers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()

    def kubeconfig(self, token: str, url: str | None = None, context: str = "loopback") -> Document:
        """`url` is that of a proxy, which serves with `certificates`."""
        cluster = {"server": url or self.url, "certificate-authority-data": self.certificates.authority_data}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": cluster}],
            "users": [{"name": context, "user": {"token": token}}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }

    def send(self, method: str, target: str, headers: dict[str, str], body: bytes = b"") -> Reply:
        """Any thread may call it."""
        try:
            connection = self._idle.get_nowait()
        except queue.Empty:
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self._port, timeout=PATIENCE, context=self._tls
            )
        was_idle = connection.sock is not None
        try:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            reply = Reply(response.status, response.read())
        except (ConnectionError, ssl.SSLEOFError):
            connection.close()
            if not was_idle:
                raise
            return self.send(method, target, headers, body)  # The server closes a connection that is idle.
        self._idle.put(connection)
        reply.headers["content-type"] = response.getheader("content-type", "")
        return reply

    def call(
        self, method: str, target: str, body: Document | None = None, *, unless: tuple[int, ...] = ()
    ) -> Document:
        """As the administrator. It must succeed, or answer with a status in `unless`, which gives `{}`."""
        headers = {
            "authorization": f"Bearer {ADMIN}",
            "content-type": MERGE_PATCH if method == "PATCH" else "application/json",
        }
        reply = self.send(method, target, headers, b"" if body is None else json.dumps(body).encode())
        if reply.status in unless:
            return {}
        assert reply.status < 300, f"{method} {target}: {reply.status} {reply.body.decode()}"
        return dict(json.loads(reply.body))

    def erase(self, prefixes: Iterable[str]) -> None:
        """Removes whatever etcd has under these keys of `/registry/`, at once and past any finalizer."""

        def under(prefix: str) -> Document:
            start = f"/registry/{prefix}".encode()
            bounds = {"key": start, "range_end": start + b"\xff"}
            return {name: base64.b64encode(key).decode() for name, key in bounds.items()}

        deletions = [{"request_delete_range": under(prefix)} for prefix in prefixes]
        connection = http.client.HTTPConnection("127.0.0.1", self._etcd_port, timeout=PATIENCE)
        try:
            connection.request("POST", "/v3/kv/txn", json.dumps({"success": deletions}))
            response = connection.getresponse()
            assert response.status == 200, response.read()
        finally:
            connection.close()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline, pause = time.monotonic() + PATIENCE, 0.01
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{name} has ended:\n{(self.home / name).read_text()[-3000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}; the logs are in {self.home}")
            time.sleep(pause)
            pause = min(pause * 1.5, 0.2)

    def _start(self, name: str, flags: dict[str, object]) -> None:
        with (self.home / name).open("w") as log:
            self._processes[name] = subprocess.Popen(
                [program(name), *(f"--{flag}={value}" for flag, value in flags.items())],
                env=isolated_environment(self.home),
                cwd=self.home,
                stdout=log,
                stderr=log,
            )

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, peer_port))
        flags: dict[str, object] = {
            "data-dir": "data",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        self._start("etcd", flags)

    def _start_api_server(self) -> None:
        users = "".join(f'{token},user-{id},{id},"{_GROUPS[token]}"\n' for id, token in enumerate(_GROUPS))
        (self.home / "tokens.csv").write_text(users)
        flags: dict[str, object] = {
            "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/24",
            "secure-port": self._port,
            "tls-cert-file": self.certificates.certificate,
            "tls-private-key-file": self.certificates.key,
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "test",
            "service-account-key-file": self.certificates.key,
            "service-account-signing-key-file": self.certificates.key,
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "enable-priority-and-fairness": "false",
            # This etcd cannot report a watch's progress, so the cache would keep some readers waiting.
            "watch-cache": "false",
        }
        self._start("kube-apiserver", flags)
        self.wait_until(self._is_ready, "the API server")

    def _is_ready(self) -> bool:
        with suppress(ConnectionError):
            return self.send("GET", "/readyz", {"authorization": f"Bearer {ADMIN}"}).status == 200
        return False

    def _start_controllers(self) -> None:
        flags: dict[str, object] = {
            "kubeconfig": self.admin_kubeconfig,
            "secure-port": 0,
            "leader-elect": "false",
            "controllers": ",".join(_CONTROLLERS),
            "kube-api-qps": 1000,
            "kube-api-burst": 1000,
            "horizontal-pod-autoscaler-sync-period": "300ms",
        }
        self._start("kube-controller-manager", flags)


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
