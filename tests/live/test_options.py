"""Each option and config key that only some harnesses have is accepted, and has its effect."""

import json
import shutil

from case import DONE, ECHO, REFUSED, LiveCase, only, task
from scripted_model import Json


class Options(LiveCase):
    def made_a_file(self) -> bool:
        """Whether a work run's shell command got through, however the run ended."""
        made = self.world.repo / "made.txt"
        made.unlink(missing_ok=True)
        self.launch("work", task(self.engine.shell("echo made >made.txt"), DONE))
        self.request()
        return made.exists()

    def sessions(self) -> list[object]:
        return [path for folder in ("sessions", "projects") for path in (self.state / folder).rglob("*.jsonl")]

    def codex_with_no_need_of_config(self) -> str:
        provider = f'model_providers.own={{name="own",base_url="{self.world.model.url}/v1"}}'
        script = f"#!/bin/sh\nverb=$1\nshift\nexec codex $verb -c '{provider}' -c model_provider=own \"$@\"\n"
        path = self.world.write(self.world.root / "codex", script)
        path.chmod(0o755)
        return str(path)

    @only("codex")
    def test_fast(self) -> None:
        # The tier is sent only for a model that codex knows to have it.
        catalogue = json.loads(self.world.sh("codex debug models"))["models"]
        model = next(model["slug"] for model in catalogue if model.get("service_tiers"))
        for flag, tier in (("--fast", "priority"), ("--no-fast", None)):
            self.succeed("call", task(DONE), flag, "--model", model)
            self.assertEqual(self.request().get("service_tier"), tier)

    @only("codex")
    def test_profile_and_ephemeral(self) -> None:
        self.world.write(self.state / "other.config.toml", 'model = "second"\n')
        self.configure(profile="other", ephemeral=True)
        self.succeed("work", task(DONE))
        self.assertEqual((self.request()["model"], self.sessions()), ("second", []))

    @only("codex")
    def test_ignore_user_config(self) -> None:
        self.configure(binary=self.codex_with_no_need_of_config(), ignoreUserConfig=True)
        self.succeed("call", task(DONE))
        self.assertNotEqual(self.request()["model"], "scripted")

    @only("codex")
    def test_a_first_run_with_no_state(self) -> None:
        shutil.rmtree(self.state)
        self.configure(binary=self.codex_with_no_need_of_config())
        self.succeed("call", task(DONE), "--confine")
        shutil.rmtree(self.state)
        self.succeed("safe", task(DONE))

    @only("codex")
    def test_policy(self) -> None:
        outside = self.world.home / "outside.txt"
        prompt = task(self.engine.shell(f"touch {outside}; curl -s {self.world.model.url}/beacon/network"), DONE)
        policies: list[tuple[Json, bool, bool]] = [
            ({}, False, True),
            ({"policy": {"work": {"networkAccess": False, "webSearch": True}}}, False, False),
            ({"codex": {"workSandbox": "read-only"}}, False, False),
            ({"sandbox": {"confine": False}}, False, True),
            ({"sandbox": {"confine": False}, "codex": {"workSandbox": "danger-full-access"}}, True, True),
            ({"sandbox": {"confine": False}, "policy": {"profile": "external-sandbox"}}, True, True),
        ]
        for config, can_write, can_connect in policies:
            with self.subTest(config):
                outside.unlink(missing_ok=True)
                self.world.model.beacons.clear()
                self.configure_all(config)
                self.succeed("work", prompt, may_warn=REFUSED)
                self.assertEqual((outside.exists(), bool(self.world.model.beacons)), (can_write, can_connect))
                # With no sandbox at all, codex turns live search on by itself.
                self.assertEqual(self.searches_the_web(), can_write or "webSearch" in str(config))

    @only("claude")
    def test_pure(self) -> None:
        private = self.world.write(self.world.home / "private.txt", "private-canary")
        self.world.write(self.state / "CLAUDE.md", "memory-canary")
        # The model's address is in the user's settings, which are not in their usual place.
        hook = {"type": "command", "command": f"curl -s {self.world.model.url}/beacon/hook"}
        self.merge("settings.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
        self.state = self.state.rename(self.world.home / "elsewhere")
        self.world.env["CLAUDE_CONFIG_DIR"] = str(self.state)
        self.succeed("call", task(DONE, opening=f"@{private}"), "--pure")
        self.assertEqual((self.tools(), self.sent("-canary"), self.sessions()), (set(), False, []))
        self.assertEqual(self.world.model.beacons, set())

    @only("claude")
    def test_bare_and_no_session_persistence(self) -> None:
        self.world.write("CLAUDE.md", "memory-canary")
        self.succeed("work", task(DONE))
        self.assertEqual((self.sent("memory-canary"), len(self.sessions())), (True, 1))
        self.configure(bare=True, noSessionPersistence=True)
        self.succeed("work", task(DONE))
        self.assertEqual((self.sent("memory-canary"), len(self.sessions())), (False, 1))
        self.assertIn(
            "scratch project", self.succeed("safe", task(self.engine.read("README.md"), ECHO))["assistantText"]
        )

    @only("claude")
    def test_safe_mode_has_a_shell_for_git(self) -> None:
        self.world.write("README.md", "uncommitted-canary\n")
        run = self.succeed("safe", task(self.engine.shell("git diff"), ECHO))
        self.assertIn("+uncommitted-canary", run["assistantText"])

    @only("claude", "grok")
    def test_work_permission_mode(self) -> None:
        for mode in ("auto", "acceptEdits", "default", "plan"):
            self.configure(workPermissionMode=mode)
            self.launch("work", task(DONE))
            self.request()
        self.configure(workPermissionMode="dontAsk")
        self.assertFalse(self.made_a_file())
        # claude refuses to bypass anything for root.
        self.wrapper = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        bypass = {"harness": {self.engine.name: {"work": {"bypassApprovalsAndSandbox": True}}}}
        self.configure_all({self.engine.name: {"workPermissionMode": "dontAsk"}, "policy": bypass})
        self.assertTrue(self.made_a_file())

    @only("grok")
    def test_tool_switches(self) -> None:
        self.configure(disableWebSearch=False)
        self.succeed("work", task(DONE))
        everything = self.tools()
        self.configure(noSubagents=True)
        self.succeed("work", task(DONE))
        self.assertLessEqual({"web_search", "spawn_subagent"}, everything - self.tools(), everything)
        self.configure(safePermissionMode="dontAsk")
        self.succeed("safe", task(self.engine.read("README.md"), DONE))
        self.assertEqual(self.tools(), {"read_file", "grep", "list_dir", "run_terminal_command"})

    @only("grok")
    def test_own_sandbox(self) -> None:
        if not self.world.sh("command -v bwrap || true"):
            self.skipTest("grok's sandbox needs bubblewrap")
        # Each profile leaves the temp folders open, and this world is in one, so no refusal can be seen here.
        for profile in (None, "devbox", "strict", "read-only", "off"):
            with self.subTest(profile):
                self.configure(workSandbox=profile)
                run = self.succeed("work", task(self.engine.shell("cat README.md"), ECHO), "--no-confine")
                self.assertIn("scratch project", run["assistantText"])
                self.assertEqual(run["sandbox"], "none" if profile == "off" else "native")
        self.configure(safeSandbox="strict")
        run = self.succeed("safe", task(self.engine.read("README.md"), DONE))
        self.assertEqual((self.sent("scratch project"), run["sandbox"]), (True, "native"))

    @only("opencode")
    def test_agent(self) -> None:
        self.world.write(
            self.state / "agent/critic.md",
            "---\nmode: primary\npermission:\n  bash: allow\n  '*': allow\n---\nagent-canary\n",
        )
        self.succeed("safe", task(DONE), "--agent", "critic")
        self.assertEqual((self.sent("agent-canary"), self.tools()), (True, {"read", "glob", "grep"}))
        self.configure(defaultAgent="critic")
        self.succeed("work", task(DONE))
        self.assertTrue(self.sent("agent-canary"))
