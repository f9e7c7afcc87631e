"""A running agent can be steered and capped, and goes on in its session afterwards."""

import json

from case import DONE, SLEEP, LiveCase, only, task
from engines import ALL
from scripted_model import TOKENS_IN, TOKENS_OUT, Json

IN_TURN = ("claude", "droid", "omp", "pi")
OWN_COST = ("claude", "omp", "opencode", "pi", "kilo")
METERED = [name for name in ALL if name != "copilot"]
REQUEST = TOKENS_IN + TOKENS_OUT


class Control(LiveCase):
    def detach(self, *steps: Json, mode: str = "work") -> str:
        prompt = task(*steps, opening="first-canary")
        return str(self.healthy(self.delegate(self.engine.name, mode, "--detach", prompt))["alias"])

    def finish(self, alias: str) -> Json:
        # The model's requests must not be forgotten, as they are for a new command.
        run: Json = json.loads(self.world.sh(f"{self.binary} --json wait {alias} --timeout 80 || true"))["runs"][0]
        self.assert_nothing_runs()
        self.assertEqual((run["status"], run.get("warnings", [])), ("succeeded", []), run.get("message"))
        return run

    def assert_resumes(self, run: Json, *options: str) -> None:
        resumed = self.resume(run, task(DONE), *options)
        self.assertEqual((resumed["resumedBy"], self.sent("first-canary")), ("session", True))
        self.assertEqual(resumed["usage"]["inputTokens"], TOKENS_IN)

    @only(*ALL)
    def test_a_steer_during_a_slow_command(self) -> None:
        wait = "touch began; until [ -e go ]; do /bin/sleep 0.1; done; echo ended-$((6*7))"
        self.world.write("slow.sh", wait)
        alias = self.detach(self.engine.shell("sh slow.sh"), DONE)
        self.assertTrue(self.wait_for((self.world.repo / "began").exists))
        reply = self.delegate("steer", alias, task({"text": "steered-canary"}, opening="/steer-canary"))
        is_in_turn = self.engine.name in IN_TURN
        self.assertEqual(reply["method"], "in_turn" if is_in_turn else "session")
        self.assertFalse(is_in_turn and reply["delivered"])
        self.world.write("go", "")
        run = self.finish(alias)
        self.assertEqual((run["assistantText"], run["steers"][0]["delivered"]), ("steered-canary", True))
        self.assertEqual((self.sent("first-canary"), self.sent("ended-42")), (True, is_in_turn))
        self.assert_resumes(run)

    @only(*IN_TURN)
    def test_a_steer_with_now_interrupts_a_review(self) -> None:
        alias = self.detach(self.engine.shell(SLEEP), DONE, mode="safe")
        self.assertTrue(self.wait_for(self.is_sleeping))
        tools = self.tools()
        reply = self.delegate("steer", alias, "--now", task(DONE, opening="steer-canary"))
        self.assertEqual(reply["method"], "session")
        run = self.finish(alias)
        self.assertEqual((self.sent("first-canary"), self.sent("steer-canary"), self.tools()), (True, True, tools))
        self.assertEqual(run["usage"]["inputTokens"], 2 * TOKENS_IN)

    @only("pi", "omp", "claude", "droid")
    def test_a_queued_steer_is_said_once_after_an_interrupt(self) -> None:
        alias = self.detach(self.engine.shell(SLEEP), DONE)
        self.assertTrue(self.wait_for(self.is_sleeping))
        self.delegate("steer", alias, "queued-canary")
        self.delegate("steer", alias, "--now", task(DONE))
        self.finish(alias)
        self.assertEqual(json.dumps(self.request()).count("queued-canary"), 1)

    def loop(self, *options: str) -> Json:
        steps = [self.engine.shell(f"echo {number} >>steps.txt; /bin/sleep 0.3") for number in range(30)]
        return self.launch("work", task(*steps, DONE, opening="first-canary"), *options)

    def assert_capped(self, run: Json) -> None:
        """The third request reaches the cap."""
        self.assert_failed(run, "budget")
        self.assertEqual((run["error"], run["resumable"]), ("cap_reached", True))
        self.assertIn(run["usage"]["inputTokens"] // TOKENS_IN, (3, 4))
        self.assertLessEqual(len(self.world.sh("cat steps.txt").split()), 4)
        self.assertEqual(run["workSummary"]["changedFilesCount"], 1)

    @only(*METERED)
    def test_a_cap_on_tokens(self) -> None:
        run = self.loop("--max-tokens", str(3 * REQUEST))
        self.assert_capped(run)
        self.assert_resumes(run)

    @only(*METERED)
    def test_a_cap_on_cost(self) -> None:
        # The price that the homes give, and claude's own.
        each = 0.0008 if self.engine.name == "claude" else (TOKENS_IN + 2 * TOKENS_OUT) / 1e6
        cap = "--max-cost", f"{2.5 * each:f}"
        if self.engine.name not in OWN_COST:
            self.assertEqual(self.loop(*cap)["error"], "unsupported_cap")
            self.configure_all({"prices": {self.engine.name: {"input": 1, "output": 2}}})
        run = self.loop(*cap)
        self.assert_capped(run)
        self.assertEqual(run["usage"].get("costFromPrices", False), self.engine.name not in OWN_COST)
        self.assert_resumes(run, "--max-cost", "1")

    @only("pi")
    def test_a_model_with_no_price_stops_a_run_with_a_cap_on_cost(self) -> None:
        run = self.loop("--max-cost", "1", "--model", "second")
        self.assertEqual((run["failureKind"], run["error"]), ("budget", "cost_unknown"))

    @only("codex", "kimi")
    def test_a_cap_holds_a_call_too(self) -> None:
        steps = [self.engine.shell(f"echo {number}; /bin/sleep 0.3") for number in range(30)]
        self.assert_failed(self.launch("call", task(*steps, DONE), "--max-tokens", str(REQUEST)), "budget")

    @only("copilot")
    def test_a_cap_that_cannot_hold_is_refused(self) -> None:
        self.assertEqual(
            (self.loop("--max-tokens", "1000")["error"], self.world.model.requests), ("unsupported_cap", [])
        )
