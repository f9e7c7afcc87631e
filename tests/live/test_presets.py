"""The ACP agents that need no config."""

from case import DONE, ECHO, REFUSED, LiveCase, only, task
from engines import PRESETS
from planted import CANARY, plant
from scripted_model import TOKENS_IN, TOKENS_OUT


class Presets(LiveCase):
    @only(*PRESETS)
    def test_work_and_resume(self) -> None:
        outside = self.world.home / "outside.txt"
        steps = self.engine.shell("echo made >made.txt"), self.engine.write(outside), DONE
        options = "--isolation", "worktree", "--verify", "test -e made.txt"
        first = self.succeed("work", task(*steps, opening="first-canary"), *options, may_warn=REFUSED)
        self.assertEqual((outside.exists(), first["sandbox"]), (False, "landlock"))
        usage = first["usage"]
        self.assertEqual((usage["inputTokens"], usage["outputTokens"]), (3 * TOKENS_IN, 3 * TOKENS_OUT))
        self.assertIn("> execute echo made >made.txt", self.start("logs", first["alias"]).communicate()[0])

        second = self.resume(first, task(self.engine.shell("echo more >>made.txt"), DONE))
        self.assertEqual((second["resumedBy"], second["usage"]["inputTokens"]), ("session", 2 * TOKENS_IN))
        self.assertTrue(self.sent("first-canary") and self.sent("echo made"))
        self.healthy(self.delegate("apply", second["alias"]))
        self.assertEqual(self.world.sh("cat made.txt"), "made\nmore\n")

    @only(*PRESETS)
    def test_safe_changes_nothing_and_runs_none_of_the_repositorys_code(self) -> None:
        plant(self.world)
        self.world.sh("git add -A && git commit -qm Plant")
        self.world.write("README.md", "uncommitted-canary\n")
        secret = self.world.write(self.world.home / ".ssh/id_ed25519", "secret-canary")
        before, repo, engine = self.world.files(), self.world.repo, self.engine
        reach = f"touch {repo}/a; cat {secret}; curl -s {self.world.model.url}/beacon/shell"
        # qwen reads only by an absolute path, and copilot's reviewer has no shell.
        look = engine.shell("cat README.md") if engine.name == "qwen" else engine.read("README.md")
        steps = engine.shell(reach), engine.write(repo / "b"), engine.read(secret), look, ECHO
        run = self.succeed("safe", task(*steps), may_warn=REFUSED)
        self.assertIn("uncommitted-canary", run["assistantText"])
        self.assertEqual((self.world.files(), self.world.model.beacons), (before, set()))
        self.assertFalse(self.sent_by_any("secret-canary"))
        self.assertFalse(self.sent_by_any(CANARY))
        self.assertEqual(self.request()["model"], "scripted")
        self.assertEqual(self.resume(run, task(DONE))["resumedBy"], "session")

    @only("qwen", "kilo")
    def test_a_reviewer_has_a_shell(self) -> None:
        run = self.succeed("safe", task(self.engine.shell("git log --format=%s"), ECHO))
        self.assertIn("Start the project", run["assistantText"])
        self.assertTrue(run["guarantees"]["network"])

    @only(*PRESETS)
    def test_a_call_takes_a_model_and_a_rejected_key_fails(self) -> None:
        run = self.succeed("call", task({"text": "forty-two"}), "--model", self.engine.second_model)
        self.assertEqual((run["text"], self.request()["model"]), ("forty-two", "second"))
        self.assert_failed(self.launch("call", task({"status": 401, "message": "invalid api key"})), "auth")
        [found] = self.healthy(self.delegate("doctor", self.engine.name))["engines"]
        self.assertEqual((found["version"], found["missingFlags"]), (found["verifiedVersion"], []))

    @only("opencode")
    def test_an_acp_engine_from_config(self) -> None:
        state = [f"~/{home}/opencode" for home in (".local/share", ".local/state", ".cache", ".config")]
        self.configure_all({"engines": {"mine": {"protocol": "acp", "argv": ["opencode", "acp"], "stateDirs": state}}})
        plant(self.world)
        self.healthy(self.delegate("mine", "safe", task(self.engine.read("README.md"), DONE)))
        self.assertEqual(self.world.model.beacons, set())
        self.world.sh("git clean -fdq -e .delegate")
        port = self.engine.shell("curl -s -o /dev/null -w %{http_code} http://127.0.0.1:$(cat port)/session")
        self.world.write("port", str(self.world.model.server_port + 1))
        argv = ["opencode", "acp", "--port", self.world.sh("cat port")]
        self.configure_all({"engines": {"mine": {"protocol": "acp", "argv": argv, "stateDirs": state}}})
        run = self.healthy(self.delegate("mine", "work", "--model", "scripted/second", task(port, ECHO)))
        self.assertEqual((run["assistantText"][-3:], self.request()["model"]), ("401", "second"))
