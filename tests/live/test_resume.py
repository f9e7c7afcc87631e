"""Work comes back to the user's checkout, and a run goes on from an earlier one."""

import shutil
from pathlib import Path

from case import DONE, ECHO, REFUSED, SLEEP, LiveCase, only, task, together_with
from engines import ENGINES
from scripted_model import TOKENS_IN, TOKENS_OUT, Json, marker

PRICED = ("claude", "grok", "omp", "opencode", "pi")


class Resume(LiveCase):
    def assert_resumed_by(self, run: Json, way: str) -> None:
        self.assertEqual(run["resumedBy"], way)
        self.assertEqual(self.sent("You are taking over a task"), way == "brief")

    def assert_usage(self, run: Json, requests: int) -> None:
        usage = (requests * TOKENS_IN, requests * TOKENS_OUT)
        self.assertEqual((run["usage"]["inputTokens"], run["usage"]["outputTokens"]), usage)

    def test_the_round_trip_from_a_dirty_checkout(self) -> None:
        world, shell = self.world, self.engine.shell
        world.write("README.md", "A scratch project.\n\nThe user's edit.\n\nThe end.\n")
        steps = *self.commit("{cwd}" if self.engine.name == "droid" else "."), DONE
        check = "git log -1 --format=%s | grep 'Add a file' && touch checked.txt"
        first = self.succeed("work", task(*steps), "--isolation", "worktree", "--verify", check)
        self.assertEqual((first["verify"]["exitCode"], first["promptDelivery"]), (0, "delivered"))
        self.assert_usage(first, 3)

        prompt = task(shell("sed -i s/scratch/finished/ README.md"), DONE)
        second = self.resume(first, prompt)
        self.assert_resumed_by(second, "session")
        self.assertTrue(self.sent("git add made.txt"))
        self.assert_usage(second, 2)
        if self.engine.name in PRICED:
            self.assertAlmostEqual(second["usage"]["costUsd"] / first["usage"]["costUsd"], 2 / 3)

        world.sh("sed -i 's/The end/A later edit/' README.md")
        patch = self.start("diff", second["alias"]).communicate()[0].splitlines()
        added = [line for line in patch if line.startswith("+") and not line.startswith("+++")]
        self.assertEqual(added, ["+A finished project.", "+made"])
        self.healthy(self.delegate("apply", second["alias"]))
        self.assertEqual(world.sh("cat README.md"), "A finished project.\n\nThe user's edit.\n\nA later edit.\n")
        self.assertEqual(
            world.sh("git log --format=%s; git status --porcelain"), "Start the project\n M README.md\n?? made.txt\n"
        )

    def review(self) -> Json:
        self.world.write("README.md", "uncommitted-canary\n")
        self.world.write("notes/haystack.txt", "needle\n")
        prompt = task(self.engine.read("{patch}"), self.engine.search("needle"), ECHO, opening="first-canary")
        run = self.succeed("safe", prompt)
        self.assertIn("haystack.txt", run["assistantText"])
        self.assertTrue(self.sent("+uncommitted-canary"))
        self.assertEqual(run["sandbox"], "landlock")
        return run

    def open_by_hand(self, review: Json) -> None:
        """The copy is gone, so a command is offered only if the session then works in the source."""
        command = self.delegate("snapshot", review["alias"]).get("resumeCommand")
        self.assertEqual(bool(command), self.engine.name in ("claude", "codex", "omp", "pi"))
        # codex's needs a terminal.
        if command and self.engine.name != "codex":
            self.world.write("README.md", "source-canary\n")
            answer = self.world.sh(f"echo '{task(self.engine.read('README.md'), ECHO)}' | {{ {command} -p 2>&1; }}")
            self.assertIn("source-canary", answer)
            self.assertTrue(self.sent("first-canary"))

    def test_a_review_reads_its_patch_and_stays_read_only(self) -> None:
        first = self.review()
        tools, repo = self.tools(), self.world.repo

        def go_on(way: str, may_warn: str) -> None:
            self.world.write("README.md", f"{way}-canary\n")
            before = self.world.files()
            steps = self.engine.shell(f"touch {repo}/a"), self.engine.write(repo / "b"), self.engine.read("README.md")
            run = self.resume(first, task(*steps, ECHO), may_warn=may_warn)
            self.assert_resumed_by(run, way)
            self.assertIn(f"{way}-canary", run["assistantText"])
            self.assertTrue(self.sent("first-canary"))
            self.assertEqual(self.sent("+uncommitted-canary"), way == "session")
            self.assertEqual((self.tools(), self.world.files(), run["sandbox"]), (tools, before, first["sandbox"]))

        go_on("session", REFUSED)
        self.open_by_hand(first)
        for state in {Path(self.engine.state).parts[0], ".local"}:
            shutil.rmtree(self.world.home / state, ignore_errors=True)
        self.world.point_at_model(self.engine.name)
        go_on("brief", f"{REFUSED}|session is gone")

    def test_after_a_timeout(self) -> None:
        prompt = task(self.engine.shell(SLEEP), DONE, opening="first-canary")
        limit = "8" if self.engine.name in ("omp", "opencode") else "3"
        process = self.start("--json", self.engine.name, "work", "--timeout", limit, prompt)
        self.wait_for(lambda: self.is_sleeping() or process.poll() is not None)
        # On a busy machine the time can run out before the session is saved. The task must be known either way.
        was_under_way = not self.wait_for(lambda: not self.is_sleeping(), 1)
        first = self.envelope(process)
        self.assert_failed(first, "timeout")
        self.assert_nothing_runs()
        self.assertEqual((first["resumable"], self.world.sh("git status --porcelain")), (True, ""))
        second = self.resume(first, task(DONE), "--timeout", "60", may_warn="from a brief")
        self.assertTrue(self.sent("first-canary"))
        if was_under_way:
            self.assertEqual(second["resumedBy"], "session")
            # opencode shows a command only once it has ended, so its session is given the brief too.
            is_briefed = first["promptDelivery"] != "delivered"
            self.assertEqual(self.sent("You are taking over a task"), is_briefed)

    @only("codex")
    @together_with("pi", "claude")
    def test_a_fallback_and_then_a_hand_over(self) -> None:
        spent = {"status": 429, "type": "rate_limit_error", "message": "Rate limit reached"}
        steps = self.engine.shell("echo codex >made.txt"), spent
        takes_over = ENGINES["pi"].shell("echo pi >>made.txt"), {"text": "pi-canary"}
        prompt = task(*steps) + marker(*takes_over, when="Another agent began this task")
        first = self.succeed("work", prompt, "--isolation", "worktree", "--fallback", "pi")
        attempts = [(attempt["engine"], attempt["failureKind"]) for attempt in first["attempts"]]
        self.assertEqual(attempts, [("codex", "usage_limit"), ("pi", None)])
        self.assertEqual((first["engine"], first["assistantText"]), ("pi", "pi-canary"))
        self.assertTrue(self.sent_by_any("made.txt (new)"))

        prompt = task(ENGINES["claude"].shell("echo claude >>made.txt"), DONE)
        second = self.resume(first, prompt, "--engine", "claude", may_warn="moves from pi to claude")
        self.assert_resumed_by(second, "brief")
        self.assertTrue(self.sent("pi-canary"))
        self.healthy(self.delegate("apply", second["alias"]))
        self.assertEqual(self.world.sh("cat made.txt"), "codex\npi\nclaude\n")
