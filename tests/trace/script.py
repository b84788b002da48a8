"""What the scripts here share: their arguments, running gpusweep offline, and printing a table."""

import argparse
import json
import os
import subprocess
from pathlib import Path

import gentd26
from convert import Json
from gentd26 import Gpu

OFFLINE = {"PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true"}


def read_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[Gpu]]:
    """Adds `trace` and `--gpusweep` to a script's own arguments, and loads the trace."""
    parser.add_argument("trace", type=Path, help=f"the folder that holds {gentd26.UTILIZATION}.tar.gz")
    parser.add_argument("--gpusweep", type=Path, default=Path("target/debug/gpusweep"), help="the binary")
    args = parser.parse_args()
    if not args.gpusweep.is_file():
        parser.error(f"{args.gpusweep} is missing: run `cargo build`, or give --gpusweep")
    try:
        return args, gentd26.load(args.trace)
    except (OSError, KeyError) as error:
        parser.error(f"cannot read the trace: {error}")


def run_offline(gpusweep: Path, *arguments: str | Path) -> Json:
    command = [gpusweep.resolve(), *arguments, "--format", "json"]
    return dict(json.loads(subprocess.check_output(list(map(str, command)), env=OFFLINE)))


def print_row(*cells: object) -> None:
    print("".join(f"{cell:>12}" for cell in cells), flush=True)
