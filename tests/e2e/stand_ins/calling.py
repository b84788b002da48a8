"""Calling a stand-in as the binaries do, and expecting it to refuse."""

from contextlib import AbstractContextManager
from typing import Any

import pytest
from botocore.exceptions import ClientError  # type: ignore[import-untyped]

from harness.moto_server import boto_client
from harness.world import World


def as_the_binaries(world: World, service: str) -> Any:
    env = world.env
    return boto_client(env["AWS_ENDPOINT_URL"], service, env["AWS_REGION"], env["AWS_ACCESS_KEY_ID"])


def refused(code: str) -> AbstractContextManager[object]:
    return pytest.raises(ClientError, match=rf"\({code}\)")


def refused_saying(text: str) -> AbstractContextManager[object]:
    return pytest.raises(ClientError, match=text)
