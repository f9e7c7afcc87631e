"""A role's tools are all that the model is offered, and an answer is held to its schema."""

import json
import sys
from pathlib import Path

from case import DONE, ECHO, LiveCase, all_but, only, task
from scripted_model import TOKENS_IN, Json, marker

SCHEMA = {
    "type": "object",
    "properties": {"count": {"type": "integer"}},
    "required": ["count"],
    "additionalProperties": False,
}
# With what zod and pydantic write, and the flags refuse.
GENERATED = SCHEMA | {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"Whole": {"type": "integer", "x-order": 1}, "Code": {"type": "string", "pattern": r"^[A-Z_-]\d{2}$"}},
    "properties": {
        "count": {
            "description": "union-canary",
            "oneOf": [{"$ref": "#/$defs/Whole"}, {"$ref": "#/$defs/Code"}],
            "discriminator": {"propertyName": "kind"},
        }
    },
}
ALL_BUT_GREP = "Read Glob Bash Edit Write WebFetch WebSearch"
# What each offers for those. A web tool that needs the vendor's account is missing here.
OFFERED = {
    "claude": ALL_BUT_GREP,
    "droid": "Read LS Glob Execute Edit Create",
    "grok": "read_file list_dir run_terminal_command search_replace write",
    "kimi": "Read Glob Bash Edit Write FetchURL",
    "omp": "read glob bash edit write web_search",
    "opencode": "read glob bash edit write webfetch",
    "pi": "read find ls bash edit write",
}
# These only stand for, or load, tools that are on the list.
LOADERS = {"DeferredToolPlaceholder", "ToolSearch"}
MCP_SERVER = Path(__file__).with_name("mcp_server.py")


class Roles(LiveCase):
    def role(self, tools: str, denied: str = "") -> tuple[str, str]:
        text = f"---\nname: held\ndescription: Held\ntools: {tools}\ndisallowedTools: {denied}\n---\nrole-canary\n"
        self.world.write(self.world.home / ".delegate/roles/held/SKILL.md", text)
        return "--role", "held"

    def schema(self, schema: Json = SCHEMA) -> tuple[str, str]:
        return "--output-schema", str(self.world.write(self.world.root / "schema.json", schema))

    def answer(self, count: object) -> list[Json]:
        if self.engine.name == "claude":
            return [{"tool": "StructuredOutput", "args": {"count": count}}, {"text": "done"}]
        return [{"text": json.dumps({"count": count})}]

    def add_an_mcp_server(self) -> None:
        server = {"command": sys.executable, "args": [str(MCP_SERVER)]}
        match self.engine.name:
            case "claude":
                self.world.write(self.world.home / ".claude.json", {"mcpServers": {"extra": server}})
            case "grok":
                self.append(
                    "config.toml", f"[mcp_servers.extra]\ncommand = '{sys.executable}'\nargs = ['{MCP_SERVER}']\n"
                )
            case "opencode":
                local = {"type": "local", "command": [sys.executable, str(MCP_SERVER)]}
                self.merge("opencode.json", {"mcp": {"extra": local}, "permission": {"*": "allow", "grep": "allow"}})
            case _:
                self.world.write(self.state / "mcp.json", {"mcpServers": {"extra": server}})

    @all_but("codex")
    def test_work_has_only_the_roles_tools(self) -> None:
        self.add_an_mcp_server()
        steps = self.engine.shell("echo needle >made.txt"), self.engine.search("needle"), ECHO
        run = self.succeed("work", task(*steps), *self.role(ALL_BUT_GREP), may_warn="denied")
        # A tool that is not offered must not work either.
        self.assertNotIn("made.txt", run["assistantText"])
        self.assertEqual(self.tools() - LOADERS, set(OFFERED[self.engine.name].split()))
        self.assertEqual((self.sent("role-canary"), self.sent("extra_canary")), (True, False))
        self.assertTrue((self.world.repo / "made.txt").exists())

    def test_a_narrowed_review_corrects_its_answer(self) -> None:
        is_held = self.engine.name != "codex"
        role = self.role("Grep Edit Write") if is_held else ()
        prompt = task(*self.answer("three")) + marker(*self.answer(3), when="Give the answer again")
        run = self.succeed("safe", prompt, *role, *self.schema())
        self.assertEqual(run["structured"], {"count": 3})
        self.assertEqual([attempt["failureKind"] for attempt in run["attempts"]], ["schema", None])
        if is_held:
            self.assertEqual(self.tools() - LOADERS - {"StructuredOutput"}, {self.engine.search.name})
        is_native = '"count": {"type": "integer"}' in json.dumps(self.request())
        self.assertEqual(is_native, self.engine.name in ("claude", "codex"))
        if self.engine.name != "kimi":
            # claude's answer is a tool call, and so takes more than one request.
            requests = len(self.world.model.requests) if self.engine.name == "claude" else 2
            self.assertEqual(run["usage"]["inputTokens"], requests * TOKENS_IN)

    @only("claude")
    def test_a_pattern_can_name_a_folder_with_brackets(self) -> None:
        for folder in ("[...slug]", "[id]"):
            page, other = self.world.repo / "app" / folder / "page.tsx", self.world.repo / "app/page.tsx"
            steps, pattern = (self.engine.write(page), self.engine.write(other), DONE), f"Write(app/{folder}/**)"
            self.succeed("work", task(*steps), *self.role("Read, Write", pattern), may_warn="denied")
            self.assertEqual((page.exists(), other.exists()), (False, True))
            other.unlink()
            self.succeed("work", task(*steps), *self.role(f"Read, {pattern}"), may_warn="denied")
            self.assertEqual((page.exists(), other.exists()), (True, False))

    @only("codex", "claude")
    def test_a_call_takes_a_native_schema(self) -> None:
        # The first is past what JavaScript holds, and the second past 64 bits.
        for count in (2**53 + 1, 10**30 + 1):
            run = self.succeed("call", task(*self.answer(count)), *self.schema(GENERATED))
            self.assertEqual(run["structured"], {"count": count})
        self.assertEqual((self.sent("union-canary"), self.sent("must meet this JSON Schema")), (True, False))
        self.assert_failed(self.launch("call", task(*self.answer("three")), *self.schema()), "schema")

    @only("codex", "grok")
    def test_a_role_that_cannot_be_enforced_is_refused(self) -> None:
        self.assertEqual(self.launch("work", task(DONE), *self.role("Edit"))["error"], "unsupported_role")

    @only("claude", "grok", "opencode")
    def test_the_roles_denials_add_to_the_users_own(self) -> None:
        match self.engine.name:
            case "claude":
                self.merge("settings.json", {"permissions": {"deny": ["Bash(touch:*)"]}})
            case "grok":
                self.append("config.toml", '[permission]\ndeny = ["Bash(touch *)"]\n')
            case _:
                self.merge("opencode.json", {"permission": {"*": "ask", "bash": {"touch *": "deny"}}})
        steps = self.engine.shell("touch denied.txt"), self.engine.shell("echo made >made.txt"), DONE
        steps = self.engine.shell("true && rm README.md"), *steps
        self.succeed("work", task(*steps), *self.role("Read Bash", denied="Bash(rm:*)"), may_warn="denied")
        self.assertEqual(self.world.sh("git status --porcelain"), "?? made.txt\n")

    @only("claude", "opencode")
    def test_a_pattern_holds_whatever_the_user_allows(self) -> None:
        tools, writes = "Read, Bash(touch *), Bash(ls:*)", []
        if self.engine.name == "claude":
            self.merge("settings.json", {"permissions": {"allow": ["Bash", "Edit"], "deny": ["Bash(touch denied)"]}})
            self.world.write(".claude/settings.json", {"permissions": {"deny": ["Bash(touch projects)"]}})
            self.world.sh("git add -A && git commit -qm 'Add settings'")
            tools += ", Write(*.md)"
            writes = [self.engine.write(self.world.repo / name) for name in ("made.md", "unlisted")]
        else:
            rules = {"*": "allow", "touch denied": "deny", "touch projects": "deny"}
            self.merge("opencode.json", {"permission": {"bash": rules}})
        refused = "rm README.md", "touch a; rm README.md", "touch $(rm README.md)", "ls >b", "touch denied"
        steps = [self.engine.shell(command) for command in (*refused, "touch projects", "touch made.txt")]
        self.succeed("work", task(*steps, *writes, DONE), *self.role(tools), may_warn="denied")
        self.assertEqual(self.world.sh("git status --porcelain"), "?? made.md\n" * bool(writes) + "?? made.txt\n")
