"""Each way of installing gpusweep, tried outside the checkout. Only `make install-check` runs this.

The two installs from source use the dev profile and the checkout's compiled dependencies, to be quick.
"""

import hashlib
import os
import subprocess
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from harness.deployer import CODE_BUCKET
from harness.processes import REPOSITORY

VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["package"]["version"]
TARGET = REPOSITORY / "target"


def cargo(*args: object, cwd: Path) -> None:
    subprocess.run(["cargo", *map(str, args), "--locked", "--target-dir", TARGET], cwd=cwd, check=True)


def from_git(folder: Path) -> None:
    cargo("install", "--debug", "--root", folder, "--git", REPOSITORY.as_uri(), "gpusweep", cwd=folder)


def from_crate(folder: Path) -> None:
    cargo("package", "--no-verify", "--allow-dirty", cwd=REPOSITORY)
    with tarfile.open(TARGET / f"package/gpusweep-{VERSION}.crate") as crate:
        crate.extractall(folder, filter="data")
    sources = folder / f"gpusweep-{VERSION}"
    # A crate's files are dated long ago, which would let cargo take the checkout's build for theirs.
    (sources / "src/lib.rs").touch()
    cargo("install", "--debug", "--root", folder, "--path", sources, cwd=folder)


def from_archives(folder: Path) -> None:
    dist, programs = TARGET / "dist", folder / "bin"
    programs.mkdir()
    sums = [line.split() for line in (dist / "SHA256SUMS").read_text().splitlines()]
    assert len(sums) == 3
    for digest, name in sums:
        assert hashlib.sha256((dist / name).read_bytes()).hexdigest() == digest
        if name.endswith(".zip"):
            with zipfile.ZipFile(dist / name) as archive:
                (programs / "gpusweep-lambda").write_bytes(archive.read("bootstrap"))
                (programs / "gpusweep-lambda").chmod(archive.getinfo("bootstrap").external_attr >> 16)
        else:
            with tarfile.open(dist / name) as archive:
                archive.extractall(folder / "unpacked", filter="data")
    for name in ("gpusweep", "gpusweep-agent", "gpusweep-host"):
        next(path for path in (folder / "unpacked").rglob(name) if path.is_file()).rename(programs / name)


@pytest.mark.parametrize("install", [from_git, from_crate, from_archives])
def test_what_is_installed_runs_the_demo_and_a_sweep(install, world, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("installed")
    install(folder)
    monkeypatch.setenv("GPUSWEEP_BIN_DIR", str(folder / "bin"))
    box = world.instance()

    assert world.run("--version").out == f"gpusweep {VERSION}\n"
    for name in ("gpusweep-agent", "gpusweep-host"):
        assert world.spawn("--version", binary=name).wait().out == f"{name} {VERSION}\n"
    assert "Reclaimable" in world.run("demo").out
    assert "<html" in world.run("demo", "--format", "html").out
    assert "--access" in world.run("completions", "bash").out
    world.use_s3_store()
    for report in (world.sweep(), world.invoke()):
        assert [(finding.id, finding.verdict) for finding in report.findings] == [(box.id, "flagged")]


def test_the_unpacked_archive_deploys_with_nothing_on_its_path(
    world, deployer, tmp_path_factory, monkeypatch
):
    folder = tmp_path_factory.mktemp("unpacked")
    [packed] = (TARGET / "dist").glob(f"gpusweep-{VERSION}-*.tar.gz")
    with tarfile.open(packed) as archive:
        archive.extractall(folder, filter="data")
    [home] = folder.iterdir()
    # Lambda runs what is in the zip.
    with zipfile.ZipFile(home / "gpusweep-lambda.zip") as archive:
        Path(archive.extract("bootstrap", folder)).rename(home / "gpusweep-lambda").chmod(0o755)
    monkeypatch.setenv("GPUSWEEP_BIN_DIR", str(home))
    world.clock.offset = 0  # A release build knows only the real time.
    world.env["PATH"] = str(folder / "no-programs")
    deployer.runs_function = True
    world.instance()

    said = deployer.run(
        "deploy", "--policy", home / "policies/audit.yaml", "--set", "InstallAgent=true", stdin="y\n"
    )

    assert (
        "Deployed. It is a dry run." in said
        and "$307 a month can be reclaimed" in said
        and "aws s3 cp" in said
    )
    uploaded = deployer.client("s3").get_object(Bucket=CODE_BUCKET, Key=deployer.sent["CodeKey"])
    assert uploaded["Body"].read() == (home / "gpusweep-lambda.zip").read_bytes()
    agent = hashlib.sha256((home / "gpusweep-agent.tar.gz").read_bytes())
    assert deployer.sent["AgentSha256"] == agent.hexdigest()
    assert "Deleted." in deployer.run("undeploy")


def test_make_deploy_builds_and_deploys_without_asking(world, deployer):
    tools = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "GPUSWEEP_", "MAKE"))
    }
    credentials = {name: value for name, value in world.env.items() if name.startswith("AWS_")}
    env = tools | credentials | {"AWS_ENDPOINT_URL": deployer.server.url}

    def make(*words: str) -> None:
        subprocess.run(["make", *words], cwd=REPOSITORY, env=env, stdin=subprocess.DEVNULL, check=True)

    make("deploy", "POLICY=policies/audit.yaml", "SET=RetentionDays=30 TagKeys=*")
    make("deploy")

    assert {"RetentionDays": "30", "TagKeys": "*"}.items() <= deployer.stack.parameters.items()
    assert deployer.stack.parameters["Policy"].endswith("/policy.yaml")
    make("undeploy")
    assert CODE_BUCKET not in deployer.buckets
