"""A Slack message, and Block Kit's rules for one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MAX_BLOCKS = 50
MAX_TEXT = 40_000
MAX_BLOCKS_TEXT = 13_000  # Not documented, but `msg_blocks_too_long` has been seen near it.

_BUTTON_FIELDS = {"type", "text", "action_id", "value", "url", "style", "confirm", "accessibility_label"}


@dataclass
class Message:
    payload: dict[str, Any]

    @property
    def text(self) -> str:
        """Everything that a reader can see."""
        return "\n".join([self.payload.get("text", ""), *(text["text"] for text in _texts(self.payload))])

    @property
    def markup(self) -> str:
        """The part that Slack scans for mentions and links."""
        marked = (text["text"] for text in _texts(self.payload) if text["type"] == "mrkdwn")
        return "\n".join([self.payload.get("text", ""), *marked])

    def buttons(self, id: str) -> dict[str, dict[str, Any]]:
        """By `action_id`, the buttons that a reader sees under the section about a resource."""
        found: dict[str, dict[str, Any]] = {}
        is_under_it = False
        for block in self.payload.get("blocks", []):
            if block["type"] == "section":
                is_under_it = id in Message({"blocks": [block]}).text
            elif block["type"] == "actions" and is_under_it:
                place = {"block_id": block.get("block_id", "auto")}
                found |= {button["action_id"]: button | place for button in block["elements"]}
        return found

    @property
    def problem(self) -> str | None:
        """The error code with which Slack would refuse it."""
        blocks = self.payload.get("blocks", [])
        if not blocks and not self.payload.get("text"):
            return "no_text"
        if len(self.payload.get("text", "")) > MAX_TEXT:
            return "msg_too_long"
        if len(blocks) > MAX_BLOCKS or not all(map(_is_valid, blocks)) or not _are_ids(blocks, "block_id"):
            return "invalid_blocks"
        if len(json.dumps(blocks, separators=(",", ":"), ensure_ascii=False)) > MAX_BLOCKS_TEXT:
            return "msg_blocks_too_long"
        return None


def _texts(node: Any) -> Iterator[dict[str, str]]:
    """Every Block Kit text object under a node."""
    if isinstance(node, dict) and node.get("type") in ("mrkdwn", "plain_text"):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)


def _fits(node: Any, limit: int) -> bool:
    return all(1 <= len(text["text"]) <= limit for text in _texts(node))


def _are_ids(nodes: list[dict[str, Any]], field: str) -> bool:
    ids = [node[field] for node in nodes if field in node]
    return len(set(ids)) == len(ids) and all(1 <= len(id) <= 255 for id in ids)


def _is_button(element: dict[str, Any]) -> bool:
    return (
        element.keys() <= _BUTTON_FIELDS
        and (element.get("type"), element.get("text", {}).get("type")) == ("button", "plain_text")
        and _fits(element["text"], 75)
        and 1 <= len(element.get("value", "absent")) <= 2000
        and element.get("style", "primary") in ("primary", "danger")
    )


def _is_valid(block: dict[str, Any]) -> bool:
    fields, elements = block.get("fields", []), block.get("elements", [])
    match block.get("type"):
        case "section":
            filled = isinstance(block.get("text"), dict) or bool(fields)
            return filled and _fits(block.get("text"), 3000) and len(fields) <= 10 and _fits(fields, 2000)
        case "header":
            return block["text"]["type"] == "plain_text" and _fits(block, 150)
        case "context":
            return 1 <= len(elements) <= 10 and _fits(elements, 3000)
        case "actions":
            return (
                1 <= len(elements) <= 25
                and all(map(_is_button, elements))
                and _are_ids(elements, "action_id")
            )
        case kind:
            return bool(kind == "divider")
