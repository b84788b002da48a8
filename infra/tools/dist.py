"""Packs the command, the agent and the function, with their checksums. The same files give the same bytes."""

import argparse
import gzip
import hashlib
import io
import tarfile
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path

from command import INFRA, Failure, exit_on_failure

REPOSITORY = INFRA.parent
BESIDE_THE_COMMAND = [
    "LICENSE",
    "README.md",
    "docs/**/*",
    "infra/*.yaml",
    "infra/agent/*",
    "infra/kubernetes/*",
    "infra/slack/*",
    "infra/terraform/*.tf",
    "policies/*",
    "src/adapters/aws/before-stop.json",
]
BESIDE_THE_AGENT = [
    "LICENSE",
    "infra/agent/gpusweep-agent.service",
    "infra/agent/gpusweep-restore.service",
    "infra/agent/gpusweep-status.sh",
    "infra/agent/gpusweep-tidy.service",
    "infra/agent/gpusweep-tidy.timer",
    "infra/agent/install.sh",
    "infra/agent/notebook-on-start.sh",
]
# Zip's earliest date.
MODIFIED_AT = 315532800
# From an ELF header's machine to Lambda's name for it, and from that to what `uname -m` prints.
MACHINES = {62: "x86_64", 183: "arm64"}
KERNEL_NAMES = {"x86_64": "x86_64", "arm64": "aarch64"}


def tarball(files: Mapping[str, Path | bytes], programs: set[Path]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, file in files.items():
            content = file.read_bytes() if isinstance(file, Path) else file
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), MODIFIED_AT
            entry.mode = 0o755 if file in programs or name.endswith(".sh") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)


def function_zip(program: Path) -> bytes:
    packed = io.BytesIO()
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(entry, program.read_bytes(), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def architecture(program: Path) -> str:
    content = program.read_bytes() if program.is_file() else b""
    built_for = MACHINES.get(int.from_bytes(content[18:20], "little"))
    if not content.startswith(b"\x7fELF") or not built_for:
        raise Failure(f"{program} is missing, or is no Linux program: run `make release`")
    return built_for


def named(name: str, programs: list[Path]) -> dict[str, Path]:
    """Of several programs, install.sh takes the one named for its machine."""
    found = {f"{name}.{KERNEL_NAMES[architecture(each)]}": each for each in programs}
    if len(found) < len(programs):
        raise Failure(f"two of the programs for {name} were built for one architecture")
    return {name: programs[0]} if len(programs) == 1 else found


def agent_archive(agents: list[Path], hosts: list[Path]) -> bytes:
    """install.sh expects every file at the top."""
    programs = named("gpusweep-agent", agents) | named("gpusweep-host", hosts)
    if {*map(architecture, agents)} != {*map(architecture, hosts)}:
        raise Failure("gpusweep-agent and gpusweep-host must be built for the same architectures")
    beside = {Path(name).name: REPOSITORY / name for name in BESIDE_THE_AGENT}
    return tarball(programs | beside, {*agents, *hosts})


def archives(binaries: Path) -> dict[str, bytes]:
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]
    command, agent, function = (binaries / f"gpusweep{suffix}" for suffix in ("", "-agent", "-lambda"))
    name = {each: f"{each.name}-{version}-linux-{architecture(each)}" for each in (command, agent, function)}

    of_agent, of_function = agent_archive([agent], [binaries / "gpusweep-host"]), function_zip(function)
    # `gpusweep deploy` looks for these two beside itself.
    files: dict[str, Path | bytes] = {"gpusweep-agent.tar.gz": of_agent, "gpusweep-lambda.zip": of_function}
    beside = sorted(path for pattern in BESIDE_THE_COMMAND for path in REPOSITORY.glob(pattern))
    files |= {str(path.relative_to(REPOSITORY)): path for path in beside if path.is_file()}
    in_a_folder = {f"{name[command]}/{path}": file for path, file in ({"gpusweep": command} | files).items()}
    return {
        f"{name[command]}.tar.gz": tarball(in_a_folder, {command}),
        f"{name[agent]}.tar.gz": of_agent,
        f"{name[function]}.zip": of_function,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--binaries", type=Path, help="the folder that `make release` filled")
    what.add_argument(
        "--agents", type=Path, nargs="+", help="pack only the agent: one program an architecture"
    )
    parser.add_argument("--hosts", type=Path, nargs="+", default=[], help="gpusweep-host, for each agent")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if arguments.agents:
        made = {"gpusweep-agent.tar.gz": agent_archive(arguments.agents, arguments.hosts)}
    else:
        made = archives(arguments.binaries)
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in made.items())
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, content in (made | {"SHA256SUMS": sums.encode()}).items():
        (arguments.out / name).write_bytes(content)
        print(arguments.out / name)


if __name__ == "__main__":
    exit_on_failure(main)
