"""A Slack workspace on one loopback server: incoming webhooks, and the Web API."""

import json
import threading

from .clock import Clock
from .loopback import Disconnect, Loopback, Reply, Request
from .slack_api import WebApi
from .slack_blocks import Message
from .slack_channel import SECRET, Channel

__all__ = ["SECRET", "Slack"]


class Slack(Channel):
    """The workspace, which also stands for its default channel."""

    def __init__(self, clock: Clock) -> None:
        self.server = Loopback(self._handle)
        path = f"/services/T0000/B0000/{SECRET}"
        super().__init__(clock, self.server.url + path, [])
        self.api = WebApi(clock, f"{self.server.url}/api/", self.invalid)
        self._channels: dict[str, Channel] = {path: self}
        self._lock = threading.Lock()

    def channel(self, kind: str = "services") -> Channel:
        """One more webhook. A `response_url` is one too, of the kind `actions`."""
        path = f"/{kind}/T0000/B{len(self._channels):04}/{SECRET}"
        channel = self._channels[path] = Channel(self._clock, self.server.url + path, self.invalid)
        return channel

    def _handle(self, request: Request) -> Reply:
        with self._lock:
            if request.target.startswith("/api/"):
                return self.api.handle(request)
            channel = self._channels.get(request.target, self)
            channel.attempts += 1
            if channel.disconnects:
                raise Disconnect
            if request.method != "POST" or request.target not in self._channels:
                return Reply(404, b"no_service")
            reply = channel.take(Message(json.loads(request.body)))
        if reply.status == 200:
            channel.on_accept()
        return reply
