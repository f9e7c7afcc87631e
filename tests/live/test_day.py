"""The README's day, typed into a real terminal."""

import json
import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

from case import DONE, PATIENCE, LiveCase, only
from scripted_model import marker
from test_review import BAD, FINDING, GOOD

README = Path(__file__).resolve().parents[2] / "README.md"
TESTS = """import unittest
from stats import mean


class Mean(unittest.TestCase):
    def test_of_one(self):
        self.assertEqual(mean([5]), 5)
"""


class Day(LiveCase):
    def type(self, line: str) -> str:
        """What a command showed on its terminal. It must succeed."""
        ours, theirs = pty.openpty()
        argv, env = [self.binary, *shlex.split(line, comments=True)[1:]], self.world.env | {"TERM": "xterm"}
        shown = b""
        with subprocess.Popen(argv, cwd=self.world.repo, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as shell:
            for _ in range(PATIENCE * 100):
                is_over = shell.poll() is not None
                if select.select([ours], [], [], 0.02)[0]:
                    shown += os.read(ours, 65536)
                elif is_over:
                    break
            shell.kill()
        os.close(ours)
        os.close(theirs)
        text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", shown.decode())
        self.assertEqual(shell.returncode, 0, f"{line}\n{text[-2000:]}")
        return text

    @only("codex", "claude")
    def test_review_fix_steer_commit_and_cost(self) -> None:
        world, shell = self.world, self.engine.shell
        self.configure_all({"auto": [self.engine.name], "prices": {"codex": {"input": 100, "output": 100}}})
        world.write("stats.py", GOOD)
        world.write("tests/test_stats.py", TESTS)
        world.write(".gitignore", "__pycache__/\n")
        world.sh("git add -A; git commit -qm 'Add mean'; git checkout -qb feature")
        world.write("stats.py", BAD)
        # The first try satisfies the repro, and not the project's tests.
        halfway = shell("sed -i 's/(len(values) - 1)/2/' stats.py")
        mend = marker(shell("sed -i 's,/ 2,/ len(values),' stats.py"), DONE, when="2.5 != 5")
        steps = marker(shell("/bin/sleep 3"), halfway, DONE, when="Fix: Divides") + " " + mend
        answer = {"text": json.dumps({"summary": "", "findings": [FINDING | {"body": steps}]})}
        world.write(world.temp / "message", f"Correct the bias\n\n{marker(answer)}")
        world.sh(f"git commit -qaF {world.temp}/message")

        day = README.read_text().split("```sh\n")[1].split("```")[0]
        shown = {line.split()[1]: self.type(line) for line in day.splitlines()}
        self.assertIn("unittest", shown["init"])
        self.assertIn("reproduced", shown["review"])
        self.assertTrue(self.sent("Keep the signature") and self.sent("2.5 != 5"))
        self.assertIn("+    return sum(values) / len(values)", shown["diff"])
        self.assertEqual(world.sh("git show HEAD:stats.py"), GOOD)
        self.assertRegex(shown["usage"], r"total +2 .*\$0\.\d+ +1 of 1")
