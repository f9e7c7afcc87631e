"""Shows one safe run from end to end. Started by `demo`."""

import contextlib
import os
import subprocess
import sys

from case import task
from engines import ENGINES
from world import World

COMMITTED = "def mean(values):\n    return sum(values) / len(values)\n"
EDITED = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
REVIEW = """Status: completed

The edit to stats.py divides by len(values) - 1, so mean([2, 4]) gives 6 and not 3, and a list of
one value raises ZeroDivisionError. Divide by len(values), as before.

This is what the harness read in its copy of the tree:

{tool_output}"""


def main(name: str) -> int:
    with contextlib.closing(World()) as world:
        world.point_at_model(name)
        world.write("stats.py", COMMITTED)
        world.sh("git add -A && git commit -qm 'Add mean'")
        world.write("stats.py", EDITED)
        print(f"delegate and {name} are real. The model is scripted: it reads the patch, then gives a fixed review.")
        print(f"\n$ git status --short\n{world.sh('git status --short')}")
        print(f'$ delegate {name} safe "Review my changes"', flush=True)
        prompt = task(ENGINES[name].read("{patch}"), {"text": REVIEW}, opening="Review my changes")
        env = world.env | {key: os.environ[key] for key in ("TERM", "NO_COLOR") if key in os.environ}
        return subprocess.call([os.environ["DELEGATE_BINARY"], name, "safe", prompt], cwd=world.repo, env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
