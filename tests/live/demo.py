"""Shows one review from end to end. Started by `demo`."""

import contextlib
import json
import os
import subprocess
import sys

from case import task
from test_review import BAD, FINDING, GOOD
from world import World


def main(name: str) -> int:
    with contextlib.closing(World()) as world:
        world.point_at_model(name)
        world.write("stats.py", GOOD)
        world.sh("git add -A && git commit -qm 'Add mean' && git branch -M main")
        world.write("stats.py", BAD)
        print(f"delegate and {name} are real. The model is scripted: it gives one fixed finding, on the wrong line.")
        print(f"\n$ delegate review --engine {name}", flush=True)
        focus = task({"text": json.dumps({"summary": "", "findings": [FINDING]})})
        env = world.env | {key: os.environ[key] for key in ("TERM", "NO_COLOR") if key in os.environ}
        command = [os.environ["DELEGATE_BINARY"], "review", "--engine", name, focus]
        return subprocess.call(command, cwd=world.repo, env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
