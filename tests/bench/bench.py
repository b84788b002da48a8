"""Measures the built binaries against a loopback AWS that takes 50 ms over each call. Linux only.

Exits with 1 if a target is missed, or if a program finds the wrong things.
"""

import argparse
import gc
import os
import sys
from pathlib import Path

from benches import (
    checkpoints,
    cluster,
    cold_start,
    cost,
    custodian,
    disk,
    growth,
    history,
    large,
    prometheus,
    pruning,
    regions,
    throttles,
)
from benches.setting import Setting
from measure import Invalid
from scoreboard import Scoreboard

BENCHES = {
    "custodian": custodian,
    "cold-start": cold_start,
    "regions": regions,
    "checkpoints": checkpoints,
    "growth": growth,
    "history": history,
    "pruning": pruning,
    "cost": cost,
    "throttles": throttles,
    "prometheus": prometheus,
    "cluster": cluster,
    "large": large,
    "disk": disk,
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12} {bench.__doc__}" for name, bench in BENCHES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"benchmarks:\n{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run; by default, all")
    parser.add_argument("--bin", type=Path, required=True, help="the folder with the built programs")
    parser.add_argument("--custodian", type=Path, help="Cloud Custodian's `custodian` program")
    parser.add_argument("--s3-tools", type=Path, help="the folder with `minio` and `rclone`")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each short case, for a median")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each estate; targets are for 1")
    parser.add_argument("--timeline", action="store_true", help="show when each kind of call was made")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in BENCHES]:
        parser.error(f"there is no benchmark {unknown[0]}: choose from {', '.join(BENCHES)}")
    if args.repeats < 1 or not args.scale > 0:
        parser.error("--repeats and --scale must be above 0")
    names = set(args.names or BENCHES)
    programs = [args.bin / "gpusweep", args.bin / "gpusweep-lambda"] if names - {"disk"} else []
    if "disk" in names:
        programs.append(args.bin / "gpusweep-host")
        programs += [args.s3_tools / "minio", args.s3_tools / "rclone"] if args.s3_tools else []
    for program in (*programs, args.custodian):
        if program and not program.is_file():
            parser.error(f"there is no {program}: `make bench` builds and installs what it needs")
    return args


def main() -> int:
    args = parse_arguments()
    board = Scoreboard(timelines=args.timeline)
    rival = args.custodian and args.custodian.absolute()
    s3_tools = args.s3_tools and args.s3_tools.absolute()
    setting = Setting(args.bin.resolve(), rival, s3_tools, args.scale, args.repeats, board)
    # A collection would stall the server, which is a thread of this process, in the middle of a run.
    gc.disable()
    for name in args.names or BENCHES:
        print(f"\n{name} (load average {os.getloadavg()[0]:.1f}): {BENCHES[name].__doc__}\n", flush=True)
        try:
            BENCHES[name].run(setting)
        except Invalid as why:
            print(f"  INVALID {why}")
            board.missed.append(f"{name} gave no valid figures")
        gc.collect()
    for heading, lines in (("Out of reach:", board.limited), ("Missed:", board.missed)):
        if lines:
            print(f"\n{heading}", *lines, sep="\n  ")
    if not board.missed:
        print(f"\nEvery {'other ' * bool(board.limited)}target is met.")
    return 1 if board.missed else 0


if __name__ == "__main__":
    sys.exit(main())
