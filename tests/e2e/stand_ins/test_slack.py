"""The Slack stand-in keeps Block Kit's limits."""

import json
import urllib.error
import urllib.request

import pytest


def buttons(*action_ids):
    label = {"type": "plain_text", "text": "Keep"}
    return {
        "type": "actions",
        "elements": [{"type": "button", "text": label, "action_id": id} for id in action_ids],
    }


def section(length):
    return {"type": "section", "text": {"type": "mrkdwn", "text": "x" * length}}


@pytest.mark.parametrize(
    "blocks", [[section(3001)], [section(1)] * 51, [section(3000)] * 5, [section(0)], [buttons("a", "a")]]
)
def test_slack_refuses_a_message_past_its_limits(world, blocks):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    assert direct.open(world.slack.url, json.dumps({"blocks": [section(3000)]}).encode()).read() == b"ok"
    with pytest.raises(urllib.error.HTTPError, match="400"):
        direct.open(world.slack.url, json.dumps({"blocks": blocks}).encode())

    assert len(world.slack.messages) == 1
    world.slack.invalid.clear()
