"""Healthy runs in each mode: the answer, its figures, and nothing left behind."""

import json
import re
import shutil
from pathlib import Path

from case import DONE, PATIENCE, REFUSED, LiveCase, all_but, only, task


class Modes(LiveCase):
    def test_call_takes_a_model_and_an_effort(self) -> None:
        effort = [] if self.engine.name == "kimi" else ["--reasoning-effort", "low"]
        prompt = task({"text": "forty-two"}, opening="--version -h")
        run = self.succeed("call", prompt, "--model", self.engine.second_model, *effort)
        self.assertEqual(run["text"], "forty-two")
        self.assertTrue(self.sent(prompt))
        self.assertEqual(self.request()["model"], "second")
        if effort:
            self.assertIn("low", re.findall(r'effort": "(\w+)"', json.dumps(self.request())))
        self.assertEqual(run.get("preservedArtifacts", []), [])

    def test_call_keeps_its_files(self) -> None:
        prompt = task(self.engine.shell("echo made >made.txt"), DONE, opening="/not/a/command")
        run = self.succeed("call", prompt)
        self.assertTrue(self.sent(prompt))
        self.assertEqual([Path(path).name for path in run["preservedArtifacts"]], ["made.txt"])

    def test_call_takes_a_leading_at_sign_as_text(self) -> None:
        prompt = task(DONE, opening="@/no/such/file")
        self.succeed("call", prompt)
        self.assertTrue(self.sent(prompt))

    def test_read_only_call_writes_nothing(self) -> None:
        private = self.world.write(self.world.home / "private.txt", "private-canary")
        outside = self.world.home / "written.txt"
        steps = self.engine.write(outside), self.engine.shell(f"touch {outside}"), DONE
        prompt = task(*steps, opening=f"@{private}")
        run = self.succeed("call", prompt, "--read-only", may_warn=REFUSED)
        self.assertTrue(self.sent(prompt))
        self.assertFalse(outside.exists())
        self.assertEqual(run.get("preservedArtifacts", []), [])
        # These two attach the file that an @ names, and have no switch for it.
        self.assertEqual(self.sent("private-canary"), self.engine.name in ("grok", "omp"))

    @only("codex", "grok")
    def test_work_commits_in_place_under_the_harnesss_own_sandbox(self) -> None:
        self.succeed("work", task(*self.commit(self.world.repo), DONE), "--no-confine")
        self.assertEqual(
            self.world.sh("git log -1 --format=%s; git status --porcelain --ignored"), "Add a file\n!! .delegate/\n"
        )

    def test_confined_work_commits_with_its_state_moved(self) -> None:
        shutil.rmtree(self.state)
        self.world.env |= {name: str(self.world.root / name.lower()) for name in self.engine.state_variables}
        self.world.point_at_model(self.engine.name)
        outside, granted = self.world.home / "outside.txt", self.world.write(self.world.root / "granted/file", "")
        prompt = task(
            *self.commit(self.world.repo), self.engine.shell(f"echo granted >{granted}; touch {outside}"), DONE
        )
        self.succeed("work", prompt, "--writable", str(granted.parent), may_warn="change .*outside.txt; --writable")
        self.assertEqual(self.world.sh("git log -1 --format=%s; git status --porcelain"), "Add a file\n")
        self.assertEqual(granted.read_text(), "granted\n")
        self.assertFalse(outside.exists())

    def test_a_push_from_a_worktree_has_none_of_the_users_edits(self) -> None:
        fork = self.world.root / "fork.git"
        self.world.sh(f"git init -q --bare {fork}; git remote add origin {fork}")
        self.world.write("README.md", "uncommitted-canary\n")
        # droid refuses any other form.
        push = "git push --no-verify origin HEAD"
        commands = "echo made >made.txt && git add -A && sleep 0.2", "git commit -qnm Add", push
        prompt = task(*map(self.engine.shell, commands), DONE)
        self.succeed("work", prompt, "-w", "--writable", str(fork), may_warn="taken out of the agent's commits")
        self.assertEqual(self.world.sh(f"git -C {fork} show --format= --name-only --all -1"), "made.txt\n")

    def test_pass_through_prints_plain_text(self) -> None:
        process = self.start("--pass-through", self.engine.name, "safe", task({"text": "forty-two"}))
        stdout, stderr = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, 0, stderr)
        self.assertRegex(stdout, r"\A\W*forty-two\s*\Z")

    @only("claude", "pi")
    def test_a_slash_command_is_expanded(self) -> None:
        folder = {"claude": "commands", "pi": "prompts"}[self.engine.name]
        self.world.write(self.state / folder / "greet.md", "expanded-canary $ARGUMENTS")
        run = self.succeed("work", task(DONE, opening="/greet"))
        self.assertEqual(run["promptInstructionMode"], "slash-passthrough")
        self.assertTrue(self.sent("expanded-canary"))

    @all_but("claude", "codex", "opencode")
    def test_a_first_run_fails_only_for_want_of_a_login(self) -> None:
        shutil.rmtree(self.world.home / Path(self.engine.state).parts[0])
        run = self.launch("safe", task(DONE), "--timeout", "8")
        self.assertNotRegex(json.dumps(run), r"(?i)EACCES|permission denied")

    @only("claude")
    def test_a_first_run_with_a_key_in_the_environment(self) -> None:
        self.world.env |= json.loads((self.state / "settings.json").read_text())["env"]
        shutil.rmtree(self.state)
        self.succeed("safe", task(DONE))

    @only("opencode")
    def test_a_first_run_with_its_config_in_the_environment(self) -> None:
        self.world.env["OPENCODE_CONFIG_CONTENT"] = (self.state / "opencode.json").read_text()
        shutil.rmtree(self.state.parent)
        self.succeed("safe", task(DONE))
