"""The base of every live case. Its test methods run once a harness, each in a world of its own."""

import json
import os
import re
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from engines import ENGINES, Engine
from scripted_model import Json, marker
from world import World

PATIENCE = 90
REPORT = "Status: completed\n\n" + "I read the change, ran what could be run, and found nothing more to do. " * 4
DONE = {"text": REPORT}
# A step that repeats the last tool result, so that a case can see what the model saw.
ECHO = {"text": REPORT + "\n\n{tool_output}"}
# A command that outlasts any case.
SLEEP = "/bin/sleep 300"
# The warnings of a run that tried what it may not.
REFUSED = "denied|the sandbox did not let"
ORDINARY_USER = Path(__file__).resolve().parent / "ordinary-user"

Method = TypeVar("Method", bound=Callable[..., None])


def only(*engines: str) -> Callable[[Method], Method]:
    def restrict(method: Method) -> Method:
        vars(method)["engines"] = engines
        return method

    return restrict


def all_but(*engines: str) -> Callable[[Method], Method]:
    return only(*(name for name in ENGINES if name not in engines))


def together_with(*engines: str) -> Callable[[Method], Method]:
    """The other harnesses that a case runs."""

    def note(method: Method) -> Method:
        vars(method)["partners"] = engines
        return method

    return note


def task(*steps: Json, opening: str = "Do the task.") -> str:
    """A prompt that has the model take these steps."""
    return f"{opening} {marker(*steps)}"


class LiveCase(unittest.TestCase):
    def __init__(self, method: str, engine: Engine) -> None:
        super().__init__(method)
        self.engine = engine
        self.harnesses: list[str] = [engine.name, *getattr(getattr(self, method), "partners", ())]
        # A command that delegate is started through.
        self.wrapper: list[str] = []

    def id(self) -> str:
        return f"{self.engine.name} {type(self).__name__.lower()}.{self._testMethodName.removeprefix('test_')}"

    def setUp(self) -> None:
        self.binary = os.environ["DELEGATE_BINARY"]
        self.world = World()
        self.addCleanup(self.world.close)
        for name in self.harnesses:
            self.world.point_at_model(name)
        self.state = self.world.home / self.engine.state

    def configure(self, **settings: object) -> None:
        """Sets this engine's section of delegate's config."""
        self.configure_all({self.engine.name: settings})

    def configure_all(self, config: Json) -> None:
        self.world.write(self.world.home / ".delegate/config.json", config)

    def merge(self, name: str, settings: Json) -> None:
        """Adds to one of the harness's own settings files, as does `append`."""
        self.world.write(self.state / name, json.loads((self.state / name).read_text()) | settings)

    def append(self, name: str, text: str) -> None:
        self.world.write(self.state / name, (self.state / name).read_text() + text)

    def trust_every_folder(self) -> None:
        trusted = [self.world.root, self.world.home, self.world.repo]
        match self.engine.name:
            case "codex":
                self.append(
                    "config.toml", "".join(f'[projects."{path}"]\ntrust_level = "trusted"\n' for path in trusted)
                )
            case "grok":
                entries = (f'[folders."{path}"]\ntrusted = true\ndecided_at = 1700000000\n' for path in trusted)
                self.world.write(self.state / "trusted_folders.toml", "".join(entries))
            case "pi":
                self.world.write(self.state / "trust.json", {str(path): True for path in trusted})

    def start(self, *args: str) -> subprocess.Popen[str]:
        self.world.model.requests.clear()
        return subprocess.Popen(
            [*self.wrapper, self.binary, *args],
            cwd=self.world.repo,
            env=self.world.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def envelope(self, process: subprocess.Popen[str]) -> Json:
        stdout, stderr = process.communicate(timeout=PATIENCE)
        self.assertTrue(stdout, stderr)
        envelope: Json = json.loads(stdout)
        self.assertEqual(envelope["ok"], process.returncode == 0, envelope)
        return envelope

    def delegate(self, *args: str) -> Json:
        return self.envelope(self.start("--json", *args))

    def launch(self, mode: str, prompt: str, *options: str) -> Json:
        """The envelope of a run, however it ended. It must have left no process."""
        envelope = self.delegate(self.engine.name, mode, *options, "--", prompt)
        self.assert_nothing_runs()
        return envelope

    def succeed(self, mode: str, prompt: str, *options: str, may_warn: str | None = None) -> Json:
        """The envelope of a run that must succeed, with no warning but those that match `may_warn`."""
        return self.healthy(self.launch(mode, prompt, *options), may_warn)

    def resume(self, run: Json, prompt: str, *options: str, may_warn: str | None = None) -> Json:
        """As `succeed`, going on from `run`."""
        envelope = self.delegate("resume", run["alias"], *options, "--", prompt)
        self.assert_nothing_runs()
        return self.healthy(envelope, may_warn)

    def healthy(self, envelope: Json, may_warn: str | None = None) -> Json:
        self.assertTrue(envelope["ok"], account(envelope))
        warnings = envelope.get("warnings", [])
        self.assertEqual([text for text in warnings if not (may_warn and re.search(may_warn, text))], [])
        return envelope

    def commit(self, repo: object) -> list[Json]:
        """The steps that commit made.txt."""
        # droid refuses a commit unless it is a command of its own, with the repository spelt out.
        commands = "echo made >made.txt && git add made.txt && sleep 0.2", f"git -C {repo} commit -qm 'Add a file'"
        return [self.engine.shell(command) for command in commands]

    def assert_failed(self, envelope: Json, kind: str) -> None:
        self.assertEqual(envelope.get("failureKind"), kind, account(envelope))

    def is_sleeping(self) -> bool:
        return f"{SLEEP} " in self.world.processes().values()

    def assert_nothing_runs(self) -> None:
        self.wait_for(lambda: not self.world.processes(), 3)
        self.assertEqual(self.world.processes(), {})

    def wait_for(self, condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return bool(condition())

    def request(self) -> Json:
        """The last launch's last request for its task. Side requests, such as for a title, offer no tools."""
        scripted = [request for request in self.world.model.requests if "@@script:" in json.dumps(request)]
        self.assertTrue(scripted, "the prompt never reached the model")
        return max(reversed(scripted), key=lambda request: len(request.get("tools") or []))

    def sent(self, text: str) -> bool:
        return json.dumps(text)[1:-1] in json.dumps(self.request())

    def sent_by_any(self, text: str) -> bool:
        """For a launch in which several harnesses ran."""
        return json.dumps(text)[1:-1] in json.dumps(self.world.model.requests)

    def tools(self) -> set[str]:
        """The tools that the model was offered."""
        return {tool.get("function", tool).get("name") or tool["type"] for tool in self.request().get("tools") or []}

    def searches_the_web(self) -> bool:
        return any(tool.get("external_web_access") for tool in self.request()["tools"])


def account(envelope: Json) -> str:
    return json.dumps({key: envelope.get(key) for key in ("message", "warnings", "stderrTail", "assistantText")})
