"""The manual's pages, and a shell in which to paste what they show."""

import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .processes import REPOSITORY, Result, binary
from .world import World

# These build, install, measure or need a real service. The shell passes over them, and knows no others.
NOT_RUN = (
    "aws",
    "cargo",
    "cat",
    "gh",
    "kubectl",
    "make",
    "nvidia-smi",
    "openssl",
    "python3",
    "sh",
    "sha256sum",
    "systemctl",
    ".venv/bin/pytest",
    ".venv/bin/python",
)

_FAILED = "FAILED:"
# A failure is printed, because `set -e` misses one before `&&` or inside `<(...)`.
_PRELUDE = f"""
set -eu
failed() {{ echo "{_FAILED} $*" >&2; }}
command_not_found_handle() {{ failed "$1 is neither run nor in NOT_RUN"; }}
pass_over() {{ if [ -p /dev/stdin ]; then mapfile; fi; }}
sudo() {{ "$@"; }}
run() {{ "$PROGRAMS/gpusweep" "$@" <<<y || failed "exit $? from gpusweep $*"; }}
gpusweep() {{
  case $1 in
    deploy) AWS_ENDPOINT_URL=$DEPLOYER run "$@" --zip gpusweep-lambda.zip --agent gpusweep-agent.tar.gz ;;
    undeploy) AWS_ENDPOINT_URL=$DEPLOYER run "$@" ;;
    *) run "$@" ;;
  esac
}}
gpusweep-agent() {{ "$PROGRAMS/gpusweep-agent" "$@" || failed "exit $? from gpusweep-agent $*"; }}
""" + "".join(f"{name}() {{ pass_over; }}\n" for name in NOT_RUN)


@dataclass
class Page:
    path: Path

    @cached_property
    def _tokens(self) -> list[Token]:
        return MarkdownIt("commonmark").enable("table").parse(self.path.read_text())

    @cached_property
    def _spans(self) -> list[Token]:
        return [span for token in self._tokens for span in token.children or []]

    @property
    def scripts(self) -> list[str]:
        return [token.content for token in self._tokens if token.info in ("sh", "bash", "shell")]

    @property
    def inline_code(self) -> list[str]:
        return [span.content for span in self._spans if span.type == "code_inline"]

    @property
    def links(self) -> list[str]:
        """Images too, but nothing on another site."""
        targets = (span.attrGet("href") or span.attrGet("src") for span in self._spans)
        return [str(target) for target in targets if target and ":" not in str(target)]

    @property
    def anchors(self) -> set[str]:
        """As GitHub makes them."""
        found: set[str] = set()
        for opening, heading in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                title = "".join(span.content for span in heading.children or [])
                plain = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                choices = [plain, *(f"{plain}-{number + 1}" for number in range(len(found)))]
                found.add(next(each for each in choices if each not in found))
        return found


def pages() -> list[Page]:
    return [Page(path) for pattern in ("*.md", "docs/*.md") for path in sorted(REPOSITORY.glob(pattern))]


def leads_somewhere(link: str, start: Path) -> bool:
    """Whether a link on the page `start` finds its file, and its heading."""
    name, _, anchor = link.partition("#")
    target = start.parent / name if name else start
    return target.exists() and (not anchor or anchor in Page(target).anchors)


def paste(world: World, script: str) -> Result:
    """Runs it in Bash, answering yes to any question, and fails unless each command succeeds."""
    bash = shutil.which("bash")
    assert bash, "the manual's commands need Bash"
    env = {"PATH": str(world.folder / "no-programs"), "PROGRAMS": str(binary("gpusweep").parent)}
    result = world.spawn("--norc", "-c", _PRELUDE + script, binary=bash, env=env).wait().expect(0)
    assert _FAILED not in result.err, result.text
    return result
