"""Installs a set of programs from conda-forge, with no conda or micromamba: install_programs.py SET FOLDER"""

import asyncio
import sys
from pathlib import Path

import rattler

SETS = {
    "prometheus": ["prometheus==2.34.0"],
    "kubernetes": ["etcd==3.4.16", "kubernetes-server==1.34.3", "kubernetes-client==1.34.3"],
}


async def install(packages: list[str], prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(SETS[sys.argv[1]], Path(sys.argv[2]).resolve()))
