"""A branch review, and the fix of what it finds."""

import json

from case import DONE, LiveCase, only, task
from scripted_model import Json, marker

GOOD = "def mean(values):\n    return sum(values) / len(values)\n"
BAD = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
FINDING = {
    "severity": "high",
    "file": "stats.py",
    "line": 40,
    "quote": "return sum(values) / (len(values) - 1)",
    "title": "Divides by one too few",
    "body": "mean([2, 4]) gives 6.",
    "repro": "python3 -c 'from stats import mean; assert mean([2, 4]) == 3'",
}


class Review(LiveCase):
    def review(self, finding: Json) -> Json:
        world = self.world
        world.write("stats.py", GOOD)
        world.write("AGENTS.md", "The old rule holds.\n")
        world.write(".gitignore", "__pycache__/\n")
        world.sh("ln -sf AGENTS.md CLAUDE.md; git add -A; git commit -qm 'Add mean'; git branch -M main")
        world.write("stats.py", BAD)
        world.write("AGENTS.md", "The new rule holds.\n")
        world.sh("git checkout -qb feature; git commit -qam 'Correct the bias'")
        world.write("notes.txt", "uncommitted-canary\n")
        before = world.files()
        answer = {"text": json.dumps({"summary": "One fault.", "findings": [finding]})}
        review = self.delegate("review", "--engine", self.engine.name, task(self.engine.read("stats.py"), answer))
        self.assertEqual((review["verdict"], review["problems"], review["warnings"]), ("findings", [], []))
        self.assertEqual(world.files(), before)
        self.assert_nothing_runs()
        return review

    def test_a_finding_is_anchored_and_reproduced(self) -> None:
        [finding] = self.review(FINDING)["findings"]
        self.assertEqual((finding["line"], finding["anchored"], finding["evidence"]), (2, True, "reproduced"))
        self.assertIn("AssertionError", finding["trial"]["change"]["output"])
        self.assertTrue(self.sent("+uncommitted-canary") and self.sent("Correct the bias"))
        # The harness reads the rules by itself too, and only the patch may have the new one.
        request = json.dumps(self.request())
        self.assertEqual(request.count("The new rule holds."), request.count("+The new rule holds."))

    @only("codex", "claude")
    def test_review_fix_and_commit(self) -> None:
        # A finding's body is part of the prompt of its fix.
        edit = marker(
            self.engine.shell("sed -i 's/(len(values) - 1)/len(values)/' stats.py"), DONE, when="Fix: Divides"
        )
        self.review(FINDING | {"body": edit})
        fixed = self.healthy(self.delegate("fix"))
        self.assertEqual(fixed["verify"]["exitCode"], 0)
        self.healthy(self.delegate("apply", fixed["alias"], "--commit"))
        self.assertEqual(self.world.sh("git show HEAD:stats.py"), GOOD)
        self.assertEqual(self.world.sh("git status --short"), "?? notes.txt\n")
