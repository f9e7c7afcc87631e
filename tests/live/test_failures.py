"""Runs that go wrong end soon, give the real cause and leave no process."""

from case import DONE, SLEEP, LiveCase, all_but, task


class Failures(LiveCase):
    def test_a_spent_quota(self) -> None:
        refusal = {"status": 429, "type": "rate_limit_error", "message": "Rate limit reached"}
        # Each of these shortens a harness's retries. droid's are silent, and only its log shows the cause.
        refusal |= {"retry_after": 3600} if self.engine.name in ("omp", "opencode") else {}
        self.world.env |= {"CLAUDE_CODE_MAX_RETRIES": "2", "KIMI_LOOP_MAX_ATTEMPTS_PER_STEP": "2"}
        run = self.launch("call", task(refusal), "--idle-timeout", "15", "--timeout", "60")
        self.assert_failed(run, "usage_limit")

    # grok and kimi ask again for minutes.
    @all_but("grok", "kimi")
    def test_an_empty_answer(self) -> None:
        run = self.launch("call", task({"text": ""}))
        self.assertIn(run.get("failureKind"), ("empty", "harness_error"))

    def test_cancel_during_a_command(self) -> None:
        process = self.start("--json", self.engine.name, "work", task(self.engine.shell(SLEEP), DONE))
        self.assertTrue(self.wait_for(self.is_sleeping))
        self.delegate("cancel", f"{self.engine.name}-1")
        self.assert_failed(self.envelope(process), "cancelled")
        self.assert_nothing_runs()
