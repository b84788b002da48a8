"""Runs a Step Functions definition, one state at a time. A field that it does not know is an error."""

import json
from collections.abc import Callable
from typing import Any

State = dict[str, Any]

MAX_STATE_BYTES = 256 * 1024

_FLOW = {"Type", "Comment", "Next", "End", "ResultPath", "OutputPath"}
_FIELDS = {
    "Pass": _FLOW | {"Result"},
    "Task": _FLOW | {"Resource", "Parameters", "Retry", "Catch"},
    "Map": _FLOW
    | {"ItemReader", "ItemSelector", "ItemProcessor", "Catch"}
    | {"Label", "MaxConcurrency", "ToleratedFailurePercentage"},
}


class TaskFailed(Exception):
    def __init__(self, name: str, cause: str = "") -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause


class StateMachine:
    def __init__(self, invoke: Callable[[Any], Any], read: Callable[[str, str], bytes]) -> None:
        """`invoke` answers a payload as the function does, or raises. `read` takes a bucket and a key."""
        self._invoke, self._read = invoke, read

    def run(self, definition: State, data: Any) -> Any:
        name = definition["StartAt"]
        while name:
            state = definition["States"][name]
            assert state.keys() <= _FIELDS[state["Type"]], f"{name} has a field that is not modelled"
            try:
                result = getattr(self, f"_{state['Type'].lower()}")(state, data)
            except TaskFailed as failure:
                if not (catcher := _handler(state, "Catch", failure)):
                    raise
                state, result = catcher, {"Error": failure.name, "Cause": failure.cause}
            data = _at(state.get("OutputPath", "$"), _placed(state.get("ResultPath", "$"), data, result))
            assert len(json.dumps(data)) <= MAX_STATE_BYTES
            name = state.get("Next")
        return data

    def _pass(self, state: State, data: Any) -> Any:
        return state.get("Result", data)

    def _task(self, state: State, data: Any) -> Any:
        assert state["Resource"].endswith(":states:::lambda:invoke")
        payload, retries = _filled(state["Parameters"], data)["Payload"], 0
        while True:
            try:
                return {"Payload": self._invoke(payload), "StatusCode": 200}
            except TaskFailed as failure:
                retries += 1
                retrier = _handler(state, "Retry", failure)
                if not retrier or retries > retrier.get("MaxAttempts", 3):
                    raise

    def _map(self, state: State, data: Any) -> Any:
        reader = state["ItemReader"]
        assert reader["Resource"].endswith(":s3:getObject")
        assert reader["ReaderConfig"] == {"InputType": "JSON"}
        where = _filled(reader["Parameters"], data)
        items = json.loads(self._read(where["Bucket"], where["Key"]))
        assert isinstance(items, list)
        inputs = (_filled(state["ItemSelector"], data, {"Map": {"Item": {"Value": item}}}) for item in items)
        return [self.run(state["ItemProcessor"], each) for each in inputs]


def _handler(state: State, kind: str, failure: TaskFailed) -> State | None:
    return next(
        (each for each in state.get(kind, []) if {failure.name, "States.ALL"} & {*each["ErrorEquals"]}), None
    )


def _at(path: str, data: Any, context: Any = None) -> Any:
    root, *names = path.split(".")
    found = {"$": data, "$$": context}[root]
    for name in names:
        found = found[name]
    return found


def _placed(path: str, data: Any, result: Any) -> Any:
    if path == "$":
        return result
    _, name = path.split(".")
    return data | {name: result}


def _filled(template: Any, data: Any, context: Any = None) -> Any:
    if not isinstance(template, dict):
        return template
    return {
        key.removesuffix(".$"): _at(value, data, context)
        if key.endswith(".$")
        else _filled(value, data, context)
        for key, value in template.items()
    }
