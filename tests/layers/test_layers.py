"""The source's imports point one way, and only the kinds' own code names a kind."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2] / "src"
KINDS = re.findall(r"(\w+)\(\w+\): \[", (SOURCE / "domain/kind.rs").read_text())
# A plain path, or one that ends in a group of names.
PATH = re.compile(r"\b(crate|super(?:::super)*)::([\w:]*)(?:\{([^;]*)\})?")


def code_under(folder: str) -> dict[tuple[str, ...], str]:
    """Each module's code by its path, without comments and tests."""
    modules = {}
    for file in (SOURCE / folder).rglob("*.rs"):
        path = tuple(part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "mod")
        if not {"tests", "fixtures", "simulation"} & set(path):
            modules[path] = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    return modules


def imports(module: tuple[str, ...], code: str) -> set[tuple[str, ...]]:
    found = set()
    for root, rest, group in PATH.findall(code):
        base = () if root == "crate" else module[: -root.count("super")]
        found |= {(*base, *(rest + name.strip()).split("::")) for name in group.split(",")}
    return found


def domain_graph(modules: dict[tuple[str, ...], str]) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {module[1]: set() for module in modules if module[1:]}
    for module, code in modules.items():
        if module[1:]:
            used = {path[1] for path in imports(module, code) if path[0] == "domain"}
            graph[module[1]] |= used - {module[1]}
    return graph


def test_no_module_of_the_domain_imports_itself_through_others():
    graph = domain_graph(code_under("domain"))
    TopologicalSorter(graph).prepare()
    assert "finding" in graph["kinds"]
    assert "kinds" in graph["plan"]


def test_a_value_that_imported_the_planner_would_be_found():
    modules = code_under("domain") | {("domain", "time"): "use super::{plan::Step, tags};"}
    with pytest.raises(CycleError):
        TopologicalSorter(domain_graph(modules)).prepare()


@pytest.mark.parametrize(("layer", "allowed"), [("domain", {"domain"}), ("engine", {"domain", "engine"})])
def test_imports_point_inward(layer, allowed):
    assert {
        path[0] for module, code in code_under(layer).items() for path in imports(module, code)
    } == allowed


def test_shared_code_names_no_kind():
    names = "|".join(KINDS)
    pattern = re.compile(rf"\bKind::({names})\b|\b(kinds|observe)::({names.lower()})\b")
    naming = {
        module
        for module, code in (code_under("domain") | code_under("engine")).items()
        if pattern.search(code)
    }
    assert {module[:2] for module in naming} == {("domain", "kinds"), ("engine", "observe")}


def test_only_the_aws_adapter_names_the_sdk():
    sdk = re.compile(r"\baws_(sdk_\w+|smithy_\w+|config|credential_types)::")
    assert {module[:2] for module, code in code_under("").items() if sdk.search(code)} == {
        ("adapters", "aws")
    }
