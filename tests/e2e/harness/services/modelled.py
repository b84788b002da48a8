"""A JSON service that holds requests, and its own replies, to botocore's model of the API."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import botocore.session  # type: ignore[import-untyped]

from ..calls import AwsError, Call
from ..loopback import Reply
from .paging import Pager
from .service import JsonService

Document = dict[str, Any]

_TYPES: dict[str, Any] = {
    "structure": dict,
    "map": dict,
    "list": list,
    "string": str,
    "boolean": bool,
    "integer": int,
    "long": int,
}
# The models' patterns are Java's. These are the classes that Python spells another way.
_JAVA_CLASSES = {
    r"\p{L}": r"\w",
    r"\p{N}": r"\d",
    r"\p{Z}": " ",
    r"\p{Print}": "[ -~]",
    r"\uD800\uDC00-\uDBFF\uDFFF": r"\U00010000-\U0010FFFF",
}


class ModelledService(JsonService):
    model_name: str

    def serve(self, call: Call) -> Reply:
        # What a test sets up in moto is moto's to check.
        if not call.by_owner or self.own_method(call):
            problems = request_problems(self.model_name, call)
            require(not problems, "; ".join(problems))
        return super().serve(call)

    def answer(self, call: Call, **fields: Any) -> Reply:
        body = {name: value for name, value in fields.items() if value is not None}
        shape = self._operation(call).output_shape
        assert not (problems := shape and list(_violations(shape, body, call.action))), problems
        return self.reply(body)

    def page(
        self, call: Call, pager: Pager[Document], usual: int, field: str, items: list[Document]
    ) -> Reply:
        """One page of a listing: of `usual` items, unless the call asks for another size."""
        asked = call.params.get("MaxResults", usual)
        page, token = pager.page(lambda: items, call.params.get("NextToken"), asked)
        return self.answer(call, **{field: page}, NextToken=token)

    def _operation(self, call: Call) -> Any:
        return _model(self.model_name).operation_model(call.action)


def require(condition: object, message: str) -> None:
    if not condition:
        raise AwsError("ValidationException", message)


def request_problems(model_name: str, call: Call) -> list[str]:
    shape = _model(model_name).operation_model(call.action).input_shape
    return list(_violations(shape, call.params, call.action)) if shape else []


def matching(call: Call, items: list[Document], **fields: str) -> list[Document]:
    """Applies a listing's filters. `fields` maps each parameter to the field that it must equal."""
    unknown = call.params.keys() - {"MaxResults", "NextToken", "SortBy", "SortOrder", *fields}
    if unknown:
        raise NotImplementedError(f"the stand-in's {call.action} has no {unknown}")

    def passes(item: Document, parameter: str) -> bool:
        wanted = call.params[parameter]
        return item.get(fields[parameter]) in (wanted if isinstance(wanted, list) else [wanted])

    return [item for item in items if all(passes(item, name) for name in fields.keys() & call.params.keys())]


@cache
def _model(name: str) -> Any:
    return botocore.session.get_session().get_service_model(name)


@cache
def _pattern(java: str) -> re.Pattern[str]:
    for theirs, ours in _JAVA_CLASSES.items():
        java = java.replace(theirs, ours)
    return re.compile(java)


def _violations(shape: Any, value: Any, path: str) -> Iterator[str]:
    if not isinstance(value, _TYPES.get(shape.type_name, int | float)):
        yield f"{path} is not a {shape.type_name}"
        return
    limits = shape.metadata
    size = len(value) if isinstance(value, str | list | dict) else value
    if not limits.get("min", size) <= size <= limits.get("max", size):
        yield f"{path} is out of range"
    if value not in limits.get("enum", [value]):
        yield f"{path} cannot be {value!r}"
    if "pattern" in limits and not _pattern(limits["pattern"]).fullmatch(value):
        yield f"{path} must match {limits['pattern']}: {value!r}"

    if shape.type_name == "list":
        for index, item in enumerate(value):
            yield from _violations(shape.member, item, f"{path}[{index}]")
    elif shape.type_name == "structure":
        yield from (f"{path}.{name} is required" for name in shape.required_members if name not in value)
        for name, member in value.items():
            if name in shape.members:
                yield from _violations(shape.members[name], member, f"{path}.{name}")
            else:
                yield f"{path}.{name} is not in the API"
