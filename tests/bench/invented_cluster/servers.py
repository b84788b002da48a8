"""The tests' etcd and API server, with a way to backdate objects and a log of a reader's calls."""

import base64
import http.client
import itertools
import json
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from harness.kubernetes_servers import KubernetesServers

from .objects import Object

#: etcd takes 128 operations, and 1.5 MiB, in a transaction.
_BATCH = 100
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {
            "level": "Metadata",
            "userGroups": ["gpusweep-read"],
            "omitStages": ["ResponseStarted", "ResponseComplete"],
        }
    ],
}


class AuditedServers(KubernetesServers):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, controllers=False)

    def store(self, objects: Iterable[Object]) -> None:
        """Straight into etcd, since the API server would set each one's creation time to now."""
        puts = (
            {"request_put": {"key": _encoded(_key(each)), "value": _encoded(json.dumps(each))}}
            for each in objects
        )
        with closing(http.client.HTTPConnection("127.0.0.1", self._etcd_port)) as connection:
            while batch := list(itertools.islice(puts, _BATCH)):
                connection.request("POST", "/v3/kv/txn", json.dumps({"success": batch}))
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, answer

    def calls(self) -> Counter[str]:
        """Those of the reader so far, such as `list pods`. The server logs each before it answers."""
        events = map(json.loads, (self.home / "audit.log").read_text().splitlines())
        return Counter(
            f"{each['verb']} {each.get('objectRef', {}).get('resource', 'other')}" for each in events
        )

    def _start(self, name: str, flags: dict[str, object]) -> None:
        if name == "kube-apiserver":
            (self.home / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
            (self.home / "audit.log").touch()
            flags = flags | {"audit-policy-file": "audit.json", "audit-log-path": "audit.log"}
        super()._start(name, flags)


def _key(object: Object) -> str:
    folder = "minions" if object["kind"] == "Node" else f"{object['kind'].lower()}s"
    parts = (folder, object["metadata"].get("namespace"), object["metadata"]["name"])
    return "/registry/" + "/".join(filter(None, parts))


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
