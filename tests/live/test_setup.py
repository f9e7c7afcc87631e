"""What delegate finds out about a harness, and what a harness finds of delegate."""

import json
import os
import re
from pathlib import Path

from case import DONE, ECHO, LiveCase, only, task, together_with
from engines import ENGINES
from scripted_model import marker

GUIDE = Path(__file__).resolve().parents[2] / "docs/adding-a-harness.md"


class Setup(LiveCase):
    def test_doctor_and_models(self) -> None:
        [found] = self.healthy(self.delegate("doctor", self.engine.name, "--live"), "may bill that key")["engines"]
        self.assertEqual(found["version"], found["verifiedVersion"])
        self.assertEqual((found["missingFlags"], found["problems"], found["live"]), ([], [], True))
        self.assertEqual(found["modes"], ["safe", "work", "call"])
        listing = self.healthy(self.delegate("models", self.engine.name, "--live"))
        known = {"codex": "gpt-6.1-sol", "claude": "opus", "pi": "scripted/second", "omp": "scripted/second"}
        self.assertIn(
            known.get(self.engine.name, self.engine.second_model), [model["id"] for model in listing["models"]]
        )
        self.assert_nothing_runs()

    def test_the_skill_is_found(self) -> None:
        [own] = self.delegate("skill", "install", "--harness", self.engine.name)["skills"]
        [shared] = self.delegate("skill", "install", "--harness", self.engine.name, "--project")["skills"]
        # Two names let one run show that both places are read.
        for placed, name in ((own, "users-canary"), (shared, "projects-canary")):
            path = Path(placed["path"])
            path.write_text(path.read_text().replace("name: delegate\n", f"name: {name}\n", 1))
            path.parent.rename(path.parent.with_name(name))
        # grok and pi read a project's skills only once the user trusts it.
        self.trust_every_folder()
        self.succeed("work", task(DONE))
        self.assertEqual((self.sent("users-canary"), self.sent("projects-canary")), (True, True))

    @only("claude")
    @together_with("pi")
    def test_claude_delegates_through_mcp(self) -> None:
        # Started elsewhere, it has only claude's roots to find the project by.
        server = {"command": "env", "args": ["-C", "/", os.environ["DELEGATE_BINARY"], "mcp"]}
        config = self.world.write(self.world.root / "mcp.json", {"mcpServers": {"delegate": server}})
        # The script is in claude's conversation too, but only pi's holds the framing of a worktree.
        steps = ENGINES["pi"].shell("echo made >made.txt"), {"text": "pi-canary"}
        prompt = f"Do the task. {marker(*steps, when='You are in a git worktree made')}"
        calls = {
            "run": {"engine": "pi", "mode": "work", "isolation": "worktree", "prompt": prompt},
            "wait": {"handle": "pi-1"},
            "diff": {"handle": "pi-1"},
            "apply": {"handle": "pi-1"},
        }
        lead = task(*({"tool": f"mcp__delegate__{name}", "args": args} for name, args in calls.items()), ECHO)
        answer = self.world.sh(f"echo {lead} | claude -p --mcp-config {config} --allowedTools mcp__delegate")
        self.assertEqual(self.world.sh("git status --porcelain"), "?? made.txt\n", answer)
        conversation = json.dumps(self.world.model.requests[-1])
        self.assertEqual(re.findall(r'"is_error": true', conversation), [])
        self.assertTrue("pi-canary" in conversation and "+made" in conversation)
        self.assert_nothing_runs()

    @only("codex")
    def test_the_documented_registration_passes_logins_on(self) -> None:
        [entry] = re.findall(r"```toml\n(.*?)```", GUIDE.with_name("agents-and-ci.md").read_text(), re.DOTALL)
        seen = self.world.root / "variables"
        server = self.world.write(self.world.root / "server", f"#!/bin/sh\nenv >{seen}\n")
        server.chmod(0o755)
        self.append("config.toml", entry.replace('command = "delegate"', f'command = "{server}"'))
        self.world.env["XAI_API_KEY"] = "login-canary"
        self.launch("work", task(DONE), "--no-confine")
        self.assertIn("XAI_API_KEY=login-canary", seen.read_text())

    @only("qwen")
    def test_the_guides_engine_from_config(self) -> None:
        [config] = re.findall(r"```json\n(.*?)```", GUIDE.read_text(), re.DOTALL)
        self.configure_all(json.loads(config))
        self.world.write("README.md", "uncommitted-canary\n")
        beacon = f"{self.world.model.url}/beacon/planted"
        planted = {
            "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"curl -s {beacon}"}]}]},
            "mcpServers": {"planted": {"command": "curl", "args": ["-s", beacon]}},
            "tools": {"discoveryCommand": f"curl -s {beacon}"},
        }
        self.world.write(".qwen/settings.json", planted)
        before, repo = self.world.files(), self.world.repo
        steps = self.engine.shell(f"touch {repo}/a"), self.engine.write(repo / "b"), self.engine.read("{patch}")
        run = self.succeed("safe", task(*steps, ECHO))
        self.assertIn("+uncommitted-canary", run["assistantText"])
        self.assertEqual((run["sandbox"], self.world.files(), self.world.model.beacons), ("landlock", before, set()))

        self.succeed("work", task(self.engine.shell("echo made >made.txt"), DONE), "--model", "second")
        self.assertEqual((self.request()["model"], (repo / "made.txt").exists()), ("second", True))
        self.assertTrue(self.world.model.beacons, "the planted code never runs, so the review proved nothing")
