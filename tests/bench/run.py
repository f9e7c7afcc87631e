#!/usr/bin/env python3
"""Measure delegate beside the Python tool, and print a Markdown table. Exits 1 if a target is missed."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True

import daily_cases  # noqa: F401 (adds its cases)
import records  # noqa: F401 (adds its cases)
import review_cases  # noqa: F401 (adds its cases)
import work_cases  # noqa: F401 (adds its cases)
import workflow_cases  # noqa: F401 (adds its cases)
import worktree_cases  # noqa: F401 (adds its cases)
from cases import CASES
from report import HEADER
from world import World

PEER_PACKAGE, PEER_VERSION = "delegate-agent-cli", "0.33.0"
PROJECT = Path(__file__).resolve().parents[2]


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=PROJECT, check=True)
    return PROJECT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/delegate"


def install_peer() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    venv = cache / "delegate-bench" / PEER_VERSION
    if not (venv / "bin/delegate").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [str(venv / "bin/pip"), "install", "--quiet", f"{PEER_PACKAGE}=={PEER_VERSION}"]
        subprocess.run(pip, check=True, stdout=sys.stderr)
    return venv / "bin/delegate"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--binary", type=Path, help="our executable (default: build it with --release)")
    parser.add_argument("--peer", type=Path, help="the Python tool's executable (default: install it)")
    parser.add_argument("--rounds", type=int, help="samples for each median (default: what suits the case)")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    if args.rounds is not None and args.rounds < 1:
        parser.error("--rounds must be at least 1")
    ours, peer = (args.binary or build()).absolute(), (args.peer or install_peer()).absolute()

    all_met = True
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        world = World(Path(folder).resolve(), ours, peer, args.rounds)
        git = world.git(world.root, "--version").strip()
        print(f"{platform.system()} {platform.release()}, {os.cpu_count()} cores, {git}, load {os.getloadavg()[0]:.1f}")
        print(f"\n{HEADER}", flush=True)
        for name in args.cases or CASES:
            for row in CASES[name](world):
                print(row, flush=True)
                all_met &= row.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
