"""EC2's wire format: numbered form fields in, XML out."""

from itertools import count, takewhile
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from ..calls import AwsError, Call
from ..loopback import Reply

_NAMESPACE = "http://ec2.amazonaws.com/doc/2016-11-15"


def members(params: dict[str, Any], name: str, suffix: str = "") -> list[str]:
    """The values of `name.1`, `name.2`..., or of `name.1<suffix>`..."""
    keys = takewhile(params.__contains__, (f"{name}.{index}{suffix}" for index in count(1)))
    return [params[key] for key in keys]


def filters(params: dict[str, Any]) -> dict[str, list[str]]:
    names = members(params, "Filter", ".Name")
    return {name: members(params, f"Filter.{index}.Value") for index, name in enumerate(names, 1)}


def filter_fields(wanted: dict[str, list[str]]) -> dict[str, str]:
    fields = {}
    for index, (name, values) in enumerate(wanted.items(), 1):
        fields[f"Filter.{index}.Name"] = name
        fields |= {f"Filter.{index}.Value.{place}": value for place, value in enumerate(values, 1)}
    return fields


def require(holds: bool, message: str) -> None:
    if not holds:
        raise AwsError("InvalidParameterValue", message)


def parse_xml(reply: Reply) -> Element:
    return fromstring(reply.body.replace(f' xmlns="{_NAMESPACE}"'.encode(), b"", 1))


def put(parent: Element, fields: dict[str, Any]) -> Element:
    """Sets children from plain data: a dict nests, a list makes items, and None removes."""
    for name, value in fields.items():
        for old in parent.findall(name):
            parent.remove(old)
        if value is not None:
            _fill(SubElement(parent, name), value)
    return parent


def _fill(element: Element, value: Any) -> None:
    if isinstance(value, Element):
        element.extend(value)
    elif isinstance(value, dict):
        put(element, value)
    elif isinstance(value, list):
        for item in value:
            _fill(SubElement(element, "item"), item)
    else:
        element.text = str(value).lower() if isinstance(value, bool) else str(value)


def xml_reply(call: Call, fields: dict[str, Any]) -> Reply:
    root = put(Element(f"{call.action}Response", xmlns=_NAMESPACE), {"requestId": "0"} | fields)
    return Reply(200, tostring(root, encoding="utf-8"), {"content-type": "text/xml"})
