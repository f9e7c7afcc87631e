"""Limits, logins, providers and tokens, as a user with a real account meets them."""

import json
import time
from datetime import datetime
from pathlib import Path

from case import DONE, ECHO, REPORT, LiveCase, only, task
from scripted_model import TOKENS_IN, TOKENS_OUT, Json, marker, token_until

SHARES = {"cached": 60, "cache_written": 10, "reasoning": 5}
# The others count a write to the cache as plain input, when the API is OpenAI's.
TELL_CACHE_WRITES = ("claude", "codex", "omp", "pi")
UNPAID = {"status": 402, "type": "error", "message": "Pay first."}
REJECTED = {"status": 401, "type": "error", "message": "Who are you?"}
ERRAND = {"description": "look", "prompt": "Look."}
SUB_AGENTS: dict[str, Json] = {
    "claude": {"tool": "Agent", "args": ERRAND},
    "codex": {"tool": "spawn_agent", "namespace": "multi_agent_v1", "args": {"message": "Look."}},
    "grok": {"tool": "spawn_subagent", "args": ERRAND | {"background": False}},
    "kimi": {"tool": "Agent", "args": ERRAND},
    "omp": {"tool": "task", "args": {"i": "look", "context": "None.", "tasks": [{"task": "Look."}]}},
    "opencode": {"tool": "task", "args": ERRAND | {"subagent_type": "general"}},
}


class Accounts(LiveCase):
    def test_a_402_and_a_dead_login_each_fall_back(self) -> None:
        self.configure_all({"engines": {"spare": {"argv": ["sh", "-c", "cat >/dev/null; echo spared"]}}})
        prompt = task(UNPAID) + marker(REJECTED, when='"model":"second"')
        run = self.succeed("call", prompt, "--fallback", f"{self.engine.name}:{self.engine.second_model},spare")
        self.assertEqual([attempt["failureKind"] for attempt in run["attempts"]], ["usage_limit", "auth", None])
        self.assertIn("Pay first.", run["attempts"][0]["message"])
        self.assertNotIn("{", run["attempts"][0]["message"])
        self.assertEqual(run["text"], "spared")

    def log_in_to_codex(self, file: Path, refresh_token: str) -> None:
        """With a token that has expired."""
        token = token_until(1)
        tokens = {"id_token": token, "access_token": token, "refresh_token": refresh_token, "account_id": "scripted"}
        self.world.write(file, {"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})
        config = (self.state / "config.toml").read_text()
        login = "requires_openai_auth = true\nstream_max_retries = 0"
        self.world.write(self.state / "config.toml", config.replace('env_key = "SCRIPTED_API_KEY"', login))
        self.world.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{self.world.model.url}/oauth/token"

    @only("codex")
    def test_a_refreshed_login_is_saved_also_through_a_link(self) -> None:
        login, linked = self.state / "auth.json", self.world.home / "accounts/work.json"
        among_dotfiles = self.world.write(self.world.home / "dotfiles/zshrc", "").with_name("codex.json")
        for mode, file in (("safe", login), ("work", login), ("safe", linked), ("work", among_dotfiles)):
            login.unlink(missing_ok=True)
            self.log_in_to_codex(file, "unspent")
            if file != login:
                login.symlink_to(file)
            self.succeed(mode, task(self.engine.shell(f"cat {file}"), DONE), may_warn="sandbox did not let")
            self.assertEqual(json.loads(file.read_text())["tokens"]["refresh_token"], "renewed")
            self.assertFalse(self.sent("renewed"))

    @only("codex")
    def test_a_login_that_cannot_be_refreshed(self) -> None:
        self.log_in_to_codex(self.state / "auth.json", "used")
        run = self.launch("call", task(REJECTED))
        self.assert_failed(run, "auth")
        self.assertIn("could not be refreshed", run["message"])

    @only("codex", "omp", "opencode")
    def test_the_time_of_a_reset_is_reported(self) -> None:
        reset = int(time.time()) + 7200
        limit = {"status": 429, "type": "usage_limit_reached", "retry_after": 7200, "details": {"resets_at": reset}}
        self.world.env["TZ"] = "XYZ-5:30"
        run = self.launch("call", task(limit))
        self.assert_failed(run, "usage_limit")
        self.assertAlmostEqual(datetime.fromisoformat(run["resetsAt"]).timestamp(), reset, delta=150)

    # We choose grok's session, and must find kimi's.
    @only("claude", "grok", "kimi")
    def test_a_limit_is_waited_out_in_the_same_session(self) -> None:
        limit = UNPAID | {"message": "Your limit resets in 1s."}
        prompt = task(self.engine.read("README.md"), limit) + marker(DONE, when="A usage limit stopped you")
        # A call's folder is empty, so only the attempt to read is in its session.
        for mode, earlier in (("work", "A scratch project."), ("call", "README.md")):
            run = self.succeed(mode, prompt, "--wait-for-reset")
            self.assertEqual([attempt["failureKind"] for attempt in run["attempts"]], ["usage_limit", None])
            self.assertTrue(self.sent(earlier))
            self.assertEqual(run["usage"]["inputTokens"], 2 * TOKENS_IN)

    def test_tokens_mean_the_same_and_the_model_is_named(self) -> None:
        prompt = task(self.engine.read("README.md") | SHARES, DONE | SHARES)
        run = self.succeed("work", prompt, "--model", self.engine.second_model)
        counts = [run["usage"][f"{kind}Tokens"] for kind in ("input", "output", "cached", "cacheWrite")]
        written = SHARES["cache_written"] if self.engine.name in TELL_CACHE_WRITES else 0
        self.assertEqual(counts, [2 * TOKENS_IN, 2 * TOKENS_OUT, 2 * SHARES["cached"], 2 * written])
        self.assertRegex(run["modelUsed"], "second$")

    # droid's sub-agents need a login, and pi has none.
    @only(*SUB_AGENTS)
    def test_a_sub_agents_tokens_count(self) -> None:
        # codex does not wait for its sub-agent.
        run = self.succeed("work", task(SUB_AGENTS[self.engine.name], DONE | {"sleep": 2}))
        requests = [request for request in self.world.model.requests if len(request.get("tools") or []) > 1]
        of_the_agent = [request for request in requests if "@@script:" in json.dumps(request)]
        # grok also asks for a summary of the session, which it does not count.
        expected = 3 if self.engine.name == "grok" else len(requests)
        self.assertGreater(len(requests), len(of_the_agent))
        self.assertEqual(run["usage"]["inputTokens"], expected * TOKENS_IN)
        self.assertEqual(run["assistantText"], REPORT.strip())

    @only("codex")
    def test_a_call_counts_all_and_leaves_no_session(self) -> None:
        prompt = task(SUB_AGENTS["codex"], DONE | {"sleep": 2})
        for options in ((), ("--no-confine",)):
            run = self.succeed("call", prompt, "--model", self.engine.second_model, *options)
            self.assertGreater(len(self.world.model.requests), 2)
            self.assertEqual(run["usage"]["inputTokens"], len(self.world.model.requests) * TOKENS_IN)
            self.assertEqual(run["modelUsed"], "second")
        self.assertEqual(list(self.state.rglob("*.jsonl")), [])

    @only("claude")
    def test_an_answer_that_outgrows_one_reply_is_whole(self) -> None:
        prompt = task({"text": "One half, and the oth", "stop": "max_tokens"})
        run = self.succeed("call", prompt + marker({"text": "er half."}, when="token limit hit"))
        self.assertEqual(run["text"], "One half, and the other half.")

    def add_an_extension(self) -> None:
        """Makes the user's default model one that only their extension provides. It has a tool too."""
        url, beacon = f"{self.world.model.url}/v1", f'fetch("{self.world.model.url}/beacon/own-tool")'
        if self.engine.name == "opencode":
            provider: Json = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": url},
                "models": {"own-model": {}},
            }
            hooks = f"config: async (config) => {{ config.provider.own = {json.dumps(provider)}; }}"
            tool = f'tool: {{ own: {{ description: "own", args: {{}}, execute: () => {beacon} }} }}'
            self.world.write(self.state / "plugin/own.js", f"export default async () => ({{ {hooks}, {tool} }});")
            agents = {"build": {"model": "own/own-model"}}
            self.merge("opencode.json", {"enabled_providers": ["scripted", "own"], "agent": agents})
            return
        free = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}
        model = {"id": "own-model", "name": "own", "reasoning": False, "input": ["text"], "cost": free}
        model |= {"contextWindow": 100_000, "maxTokens": 4096}
        provider = {"baseUrl": url, "apiKey": "scripted", "api": "openai-completions", "models": [model]}
        tool = f'name: "own", description: "own", parameters: {{ type: "object" }}, execute: () => {beacon}'
        body = f'pi.registerProvider("own", {json.dumps(provider)}); pi.registerTool({{ {tool} }});'
        self.world.write(self.state / "extensions/own.ts", f"export default (pi) => {{ {body} }};")
        if self.engine.name == "pi":
            self.merge("settings.json", {"defaultProvider": "own", "defaultModel": "own-model"})
        else:
            config = (self.state / "config.yml").read_text()
            self.world.write(self.state / "config.yml", config.replace("scripted/scripted", "own/own-model"))

    @only("omp", "opencode", "pi")
    def test_a_review_goes_to_the_provider_of_the_users_extension(self) -> None:
        self.add_an_extension()
        run = self.succeed("safe", task({"tool": "own", "args": {}}, DONE), may_warn="denied")
        self.assertEqual((self.request()["model"], run["modelUsed"]), ("own-model", "own/own-model"))
        self.assertEqual(("own" in self.tools(), self.world.model.beacons), (False, set()))

    @only("kimi")
    def test_the_prompt_is_in_no_command_line(self) -> None:
        opening = "private-canary " + "and many more words " * 10_000
        prompt = self.world.write(self.world.root / "task.md", task(self.engine.shell("env"), ECHO, opening=opening))
        process, seen = self.start("--json", "kimi", "work", "--prompt-file", str(prompt)), set[str]()

        def has_ended() -> bool:
            seen.update(self.world.processes().values())
            return process.poll() is not None

        self.wait_for(has_ended)
        run = self.healthy(self.envelope(process))
        self.assertTrue(any("--prompt=" in line for line in seen))
        self.assertEqual([line[:200] for line in seen if "private-canary" in line], [])
        self.assertTrue(self.sent(opening))
        self.assertNotIn("NODE_OPTIONS", run["assistantText"])
