"""Several real agents at once: side by side, one inside another, and in a workflow."""

import json
import os
import signal

from case import DONE, ECHO, REFUSED, LiveCase, only, task, together_with
from engines import ENGINES
from scripted_model import TOKENS_IN, Json


class Many(LiveCase):
    @only("codex")
    @together_with("claude", "pi")
    def test_a_review_by_three(self) -> None:
        self.world.write("README.md", "uncommitted-canary\n")
        before = self.world.files()
        group = self.healthy(self.delegate("codex,claude,pi:second", "safe", task(DONE)))
        self.assertEqual([self.healthy(run)["engine"] for run in group["runs"]], ["codex", "claude", "pi"])
        self.assertEqual(group["usage"]["inputTokens"], 3 * TOKENS_IN)
        self.assertEqual([request["model"] for request in self.world.model.requests].count("second"), 1)
        self.assertEqual(self.world.files(), before)
        self.assert_nothing_runs()

    def nested(self, engine: str, mode: str, *steps: Json) -> Json:
        """The step in which the agent delegates. The prompt is a file, so that the agent does not follow it too."""
        prompt = self.world.write(self.world.root / f"{mode}.txt", task(*steps))
        command = f"{os.environ['DELEGATE_BINARY']} {engine} {mode} --prompt-file {prompt}"
        step = self.engine.shell(command)
        # codex would otherwise go on after ten seconds, with the command still running.
        step["args"] |= {"yield_time_ms": 30_000} if self.engine.name == "codex" else {}
        return step

    def assert_child_of(self, parent: Json, alias: str) -> Json:
        child = self.delegate("snapshot", alias)
        self.assertEqual((child.get("parentRunId"), child.get("status")), (parent["runId"], "succeeded"), parent)
        return child

    @only("claude")
    @together_with("codex")
    def test_a_reviewer_delegates_but_only_to_read(self) -> None:
        # In safe mode claude runs only the commands that it knows to be harmless, and those that the user allows.
        self.merge("settings.json", {"permissions": {"allow": [f"Bash({os.environ['DELEGATE_BINARY']}:*)"]}})
        self.world.write("README.md", "uncommitted-canary\n")
        before = self.world.files()
        steps = (
            self.nested("codex", "work", DONE),
            self.nested("codex", "safe", ENGINES["codex"].read("README.md"), ECHO),
        )
        run = self.succeed("safe", task(*steps, ECHO))
        self.assertIn("uncommitted-canary", run["assistantText"])
        self.assertTrue(self.sent_by_any("a read-only run cannot start one that writes"))
        self.assert_child_of(run, "codex-1")
        self.assertEqual(self.world.files(), before)

    @only("codex")
    @together_with("pi")
    def test_from_codexs_own_sandbox(self) -> None:
        outside = self.world.home / "outside.txt"
        step = self.nested("pi", "work", ENGINES["pi"].shell(f"echo made >made.txt; touch {outside}"), DONE)
        run = self.succeed("work", task(step, ECHO), "--isolation", "worktree", "--no-confine", may_warn=REFUSED)
        self.assertEqual((run["sandbox"], self.assert_child_of(run, "pi-1")["sandbox"]), ("native", "landlock"))
        self.assertIn("+made", self.start("diff", run["alias"]).communicate()[0])
        self.assertFalse(outside.exists())

    @only("claude")
    @together_with("pi")
    def test_a_workflow_with_a_gate_survives_a_kill(self) -> None:
        world = self.world
        plan = task({"text": '{"step": "build"}'})
        world.write("plan.py", f"return agent({plan!r}, 'pi', schema={{'type': 'object'}})")
        command = "echo started >>starts.txt; until [ -e go ]; do sleep 0.1; done"
        build = task(self.engine.shell(command), {"text": "built"})
        world.write("main.py", f"return [workflow('plan.py', gate=True), agent({build!r}, 'claude', 'work')]")

        def workflow(*args: str) -> Json:
            return self.healthy(self.delegate("workflow", *args))

        name = workflow("run", "main.py")["wfId"]
        self.assertEqual(workflow("wait")["status"], "paused")
        workflow("kill", name)
        workflow("run", "--resume", name)
        self.assertEqual((workflow("wait")["status"], (world.repo / "starts.txt").exists()), ("paused", False))

        workflow("approve", name)
        self.assertTrue(self.wait_for((world.repo / "starts.txt").exists))
        status = json.loads((world.repo / ".delegate/workflows" / name / "status.json").read_text())
        os.kill(status["pid"], signal.SIGKILL)
        self.assertEqual(self.delegate("workflow", "wait")["status"], "stalled")
        workflow("run", "--resume", name)
        world.write("go", "")
        self.assertEqual(workflow("wait")["status"], "succeeded")
        self.assertEqual(workflow("result")["result"], [{"step": "build"}, "built"])
        self.assertEqual(world.sh("cat starts.txt"), "started\n")
        self.assertEqual(sorted(run["alias"] for run in self.delegate("runs")["runs"]), ["claude-1", "pi-1"])
        self.assert_nothing_runs()
