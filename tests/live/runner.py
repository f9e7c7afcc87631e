"""Runs each case in test_*.py once for each harness that it applies to."""

import argparse
import importlib
import os
import sys
import textwrap
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from case import LiveCase
from engines import ALL, ENGINES


def collect(engines: list[str], patterns: list[str]) -> list[LiveCase]:
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        importlib.import_module(path.stem)
    cases = [
        group(method, ALL[engine])
        for engine in engines
        for group in LiveCase.__subclasses__()
        for method in unittest.defaultTestLoader.getTestCaseNames(group)
        if engine in getattr(getattr(group, method), "engines", ENGINES)
    ]
    return [case for case in cases if not patterns or any(pattern in case.id() for pattern in patterns)]


def run(case: LiveCase) -> str:
    result, started = unittest.TestResult(), time.monotonic()
    case.run(result)
    problems = [trace for _, trace in result.errors + result.failures]
    verdict = "failed" if problems else "skipped" if result.skipped else "passed"
    details = "".join(problems + [f"{reason}\n" for _, reason in result.skipped])
    line = f"{verdict:7} {case.id()} ({time.monotonic() - started:.1f} s)\n"
    print(line + textwrap.indent(details, "    "), end="", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/live/run", description=__doc__)
    parser.add_argument("engines", nargs="*", metavar="ENGINE", help=f"of {', '.join(ALL)}; by default all")
    parser.add_argument("-k", action="append", default=[], metavar="CASE", help="only cases with this in their name")
    parser.add_argument("-j", type=int, default=min(os.cpu_count() or 1, 4), metavar="JOBS", help="cases at a time")
    parser.add_argument("--list-engines", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--list-groups", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.engines if name not in ALL]:
        parser.error(f"no harness is named {unknown[0]}")
    cases = collect(options.engines or list(ALL), options.k)
    if not cases:
        parser.error("no case matches")
    engines = dict.fromkeys(name for case in cases for name in case.harnesses)
    if options.list_engines:
        print(*engines)
        return 0
    if options.list_groups:
        print(*{type(case).__name__ for case in cases})
        return 0

    missing = [name for name in engines if not Path(os.environ["HARNESS_BIN"], name).exists()]
    runnable = [case for case in cases if set(case.harnesses).isdisjoint(missing)]
    with ThreadPoolExecutor(max(options.j, 1)) as pool:
        counts = Counter(pool.map(run, runnable))
    counts["skipped"] += len(cases) - len(runnable)
    for name in missing:
        print(f"skipped {name}: it could not be installed")
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
