"""What the binaries are built from."""

import re
import subprocess
import tomllib
from collections import defaultdict

import pytest

from harness.processes import REPOSITORY

# None asks more of a user than to keep its notice.
PERMISSIVE = {
    *("Apache-2.0", "BlueOak-1.0.0", "BSD-2-Clause", "BSD-3-Clause"),
    *("ISC", "MIT", "MIT-0", "Unicode-3.0", "Zlib"),
    "Apache-2.0 WITH LLVM-exception",  # The exception only waives conditions.
}
# The AWS SDK and the other libraries have not all moved to the same major version of these.
TOLERATED_TWICE = {
    *("base64", "block-buffer", "cpufeatures", "crypto-common", "digest", "sha1"),
    *("const-oid", "getrandom", "hmac", "rand_core", "sha2"),  # `aws login` signs with an older set.
    *("granit-parser", "jiff", "jiff-core", "serde-saphyr", "tower-http"),  # kube has its own of these.
    *("syn", "thiserror", "thiserror-impl"),
}


@pytest.fixture(scope="module")
def crates() -> list[tuple[str, str, str]]:
    """The name, version and licence of each, but for those that only the tests use."""
    command = ["cargo", "tree", "--locked", "--edges=normal,build", "--prefix=none", "--format={p}|{l}|"]
    tree = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stdout
    return re.findall(r"^(\S+) v(\S+?)(?: [^|]*)?\|([^|]*)\|", tree, re.MULTILINE)


def is_permissive(licence: str) -> bool:
    choices = licence.replace("(", "").replace(")", "").split(" AND ")
    return all(PERMISSIVE & set(re.split(r" OR | ?/ ?", choice)) for choice in choices)


def test_every_licence_is_permissive(crates):
    assert len(crates) > 100
    assert not is_permissive("MIT AND GPL-3.0")
    assert [crate for crate in crates if not is_permissive(crate[2])] == []


def test_no_further_crate_is_built_in_two_versions(crates):
    versions = defaultdict(set)
    for name, version, _ in crates:
        versions[name].add(version)
    assert {name for name, found in versions.items() if len(found) > 1} == TOLERATED_TWICE


def test_every_dependency_is_used():
    manifest = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())
    source = "".join(path.read_text() for path in (REPOSITORY / "src").rglob("*.rs"))
    names = [*manifest["dependencies"], *manifest["dev-dependencies"]]
    unused = [name for name in names if not re.search(rf"\b{name.replace('-', '_')}(::|,)", source)]
    assert unused == ["getrandom", "k8s-openapi"], "Cargo.toml says why those are there"
