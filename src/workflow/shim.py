"""Runs a workflow script, and forwards what it asks for to delegate, which is at the other end of stdin.

Only what must be Python is here: compiling the script, and the threads that run its functions.
Scheduling, the budget, the journal and gates are delegate's.
"""

from __future__ import annotations

import ast
import difflib
import itertools
import json
import linecache
import os
import queue
import re
import socket
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

MOST_LEVELS = 3  # Below the first script.
MOST_ITEMS = 4096
BODY = "<script>"
MODULE = "__workflow__"
FUNCTIONS = ("agent", "parallel", "pipeline", "judges", "workflow", "steer", "phase", "log")
# The body takes these as parameters, so that a line such as `args = args or {}` works.
GLOBALS = (*FUNCTIONS, "args", "budget", "dry_run", "is_dry_run", "capabilities")


class BudgetExceeded(RuntimeError):
    """No more calls may be made."""


class Link:
    """Requests from any thread, and each reply back to the thread that waits for it."""

    def __init__(self) -> None:
        self.socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.lines = self.socket.makefile("rb")
        self.sending = threading.Lock()
        self.ids = itertools.count()
        self.waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self.start: dict[str, Any] = json.loads(self.lines.readline())
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        try:
            for line in self.lines:
                reply = json.loads(line)
                self.waiting.pop(reply["id"]).put(reply)
        finally:
            os._exit(0)

    def ask(self, op: str, **fields: Any) -> Any:
        number = next(self.ids)
        replies: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        text = json.dumps({"id": number, "op": op, **fields}, ensure_ascii=False, allow_nan=False)
        self.waiting[number] = replies
        with self.sending:
            self.socket.sendall(text.encode(errors="replace") + b"\n")
        reply = replies.get()
        if "raise" in reply:
            raise (BudgetExceeded if reply["raise"] == "budget" else ValueError)(reply["message"])
        return reply.get("value")


@dataclass
class Scope:
    """A place in the script's structure. It names a call alike on every run, however the threads interleave."""

    path: str
    phase: str | None = None
    counter: Iterator[int] = field(default_factory=itertools.count)

    def branch(self, kind: str) -> Callable[[object], Scope]:
        path, phase = f"{self.path}/{kind}#{next(self.counter)}", self.phase
        return lambda item: Scope(f"{path}/{item}", phase)


class Budget:
    def spent(self) -> int:
        return int(link.ask("budget")["spent"])

    def remaining(self) -> float:
        remaining: int | None = link.ask("budget")["remaining"]
        return float("inf") if remaining is None else remaining

    @property
    def total(self) -> int | None:
        total: int | None = link.ask("budget")["total"]
        return total


class Script:
    """One compiled script, whose methods are its globals."""

    def __init__(self, path: str, source: str) -> None:
        self.path = path
        linecache.cache[path] = (len(source), None, source.splitlines(True), path)
        scripts.add(path)
        if "\0" in source:
            raise SyntaxError("it has a null byte", (path, source.count("\n", 0, source.index("\0")) + 1, 1, None))
        tree = ast.parse(source, path)
        self.meta = literal_meta(tree, path)
        # These two kinds of import are legal only outside a function, and `return` only inside one.
        hoisted: list[ast.stmt] = [node for node in tree.body if must_be_top_level(node)]
        function = ast.parse(f"def body({', '.join(GLOBALS)}): pass").body[0]
        assert isinstance(function, ast.FunctionDef)
        function.name, function.body = BODY, [node for node in tree.body if node not in hoisted] or function.body
        # A name that a function declares global must be one at the top level too.
        shared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names} - {*GLOBALS}
        if shared:
            function.body[:0] = ast.parse(f"global {', '.join(shared)}").body
        self.code = compile(ast.Module([*hoisted, function], []), path, "exec", dont_inherit=True)

    def run(self, args: Any, scope: Scope, level: int) -> Any:
        self.home, self.level = scope, level
        sys.path.append(os.path.dirname(self.path))
        names = {name: getattr(self, name) for name in FUNCTIONS}
        names.update(args=args, budget=Budget(), BudgetExceeded=BudgetExceeded, __name__=MODULE, __file__=self.path)
        # Scripts look in `capabilities` before they use an extension of the Python tool's, and we have none of those.
        names.update(dry_run=link.start["dryRun"], is_dry_run=link.start["dryRun"], capabilities={})
        exec(self.code, names)
        return within(scope, lambda: names[BODY](*(names[name] for name in GLOBALS)))

    @property
    def scope(self) -> Scope:
        scope: Scope = getattr(current, "scope", None) or self.home
        return scope

    def agent(
        self,
        prompt: str,
        engine: str | list[str] | None = None,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        schema: dict[str, Any] | None = None,
        label: str | None = None,
        phase: str | None = None,
        isolation: str | None = None,
        passthrough: bool = False,
        timeout: float | None = None,
        retries: int | None = None,
        fast: bool | None = None,
        **options: Any,
    ) -> Any:
        named = {name: value for name, value in locals().items() if name not in ("self", "options")}
        given = {name: value for name, value in {**named, **options}.items() if value is not None}
        defaults = self.meta.get("defaults", {})
        call = {**defaults, "phase": self.scope.phase, **given}
        engines = call.get("engine") or "codex"
        call["engine"] = [engines] if isinstance(engines, str) else list(engines)
        call.update({name: str(call[name]) for name in ("prompt", "label", "phase") if call.get(name) is not None})
        call["passthrough"] = bool(passthrough)
        if isinstance(call.get("retries"), int):
            call["retries"] = max(call["retries"], 0)
        return link.ask("agent", scope=self.scope.path, call=call, inherited=[*{*defaults} - {*given, "phase"}])

    def parallel(self, thunks: Iterable[Callable[[], Any]]) -> list[Any]:
        listed = bounded(thunks)
        if not all(map(callable, listed)):
            raise TypeError("parallel() takes functions, such as lambda: agent(...)")
        branch = self.scope.branch("parallel")

        def attempt(index: int) -> Any:
            try:
                return within(branch(index), listed[index])
            except (Exception, SystemExit) as error:
                link.ask("note", scope=branch(index).path, kind="item_failed", text=describe(error))
                return None

        with ThreadPoolExecutor(link.start["itemThreads"]) as threads:
            return list(threads.map(attempt, range(len(listed))))

    def pipeline(self, items: Iterable[Any], *stages: Callable[[Any, Any, int], Any]) -> list[Any]:
        if not all(map(callable, stages)):
            raise TypeError("each stage of pipeline() is a function of (previous, item, index)")

        def journey(index: int, item: Any) -> Callable[[], Any]:
            def travel() -> Any:
                value = item
                for stage in stages:
                    value = stage(value, item, index)
                    if value is None:
                        break
                return value

            return travel

        return self.parallel([journey(index, item) for index, item in enumerate(bounded(items))])

    def judges(
        self,
        prompt: str,
        schema: dict[str, Any],
        engines: str | Iterable[str | dict[str, Any]] | None = None,
        *,
        effort: str | None = None,
    ) -> list[Any]:
        def vote(judge: str | dict[str, Any]) -> Callable[[], Any]:
            if isinstance(judge, str):
                # In the Python tool's scripts, any other word is a model of droid's.
                is_engine = judge.split(":")[0] in link.start["engines"]
                judge = {"engine": judge} if is_engine else {"engine": "droid", "model": judge}
            options = {"label": f"judge:{judge.get('engine', '')}", "effort": effort, **judge}
            return lambda: self.agent(prompt, **{**options, "mode": "call", "schema": schema})

        return self.parallel(map(vote, [engines] if isinstance(engines, str) else engines or ["codex"]))

    def workflow(self, name_or_path: str, args: Any = None, gate: bool | str | None = False) -> Any:
        if gate not in (None, False, True, "on-failure"):
            raise ValueError('gate must be True, False or "on-failure"')
        if self.level > MOST_LEVELS:
            raise RuntimeError(f"workflows nest at most {MOST_LEVELS} levels deep")
        name = os.fspath(name_or_path)
        scope = self.scope.branch("workflow")(name)
        # Run again, it might give another result than the one that was approved.
        if gate and (approved := link.ask("approved", scope=scope.path)):
            return approved["result"]
        found = link.ask("load", name=name, beside=self.path)
        result = Script(found["path"], found["source"]).run(args, scope, self.level + 1)
        failed = result is None or (isinstance(result, dict) and result.get("ok") is False)
        if gate is True or (gate == "on-failure" and failed):
            link.ask("gate", scope=scope.path, child=name, result=result)
        return result

    def steer(self, label: str, message: str, now: bool = False) -> bool:
        return bool(link.ask("steer", scope=self.scope.path, label=str(label), text=str(message), now=bool(now)))

    def phase(self, title: str) -> None:
        self.scope.phase = str(title)
        link.ask("note", scope=self.scope.path, kind="phase", text=str(title))

    def log(self, message: object) -> None:
        link.ask("note", scope=self.scope.path, kind="log", text=str(message))


def within(scope: Scope, function: Callable[[], Any]) -> Any:
    outer, current.scope = getattr(current, "scope", None), scope
    try:
        return function()
    finally:
        current.scope = outer


def bounded(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, (str, bytes)):
        raise TypeError("parallel() and pipeline() take a list, not a string")
    listed = list(itertools.islice(items, MOST_ITEMS + 1))
    if len(listed) > MOST_ITEMS:
        raise ValueError(f"parallel() and pipeline() take at most {MOST_ITEMS} items")
    return listed


def must_be_top_level(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")


def literal_meta(tree: ast.Module, path: str) -> dict[str, Any]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and any(
            isinstance(name, ast.Name) and name.id == "meta" for name in node.targets
        ):
            try:
                meta = json.loads(json.dumps(ast.literal_eval(node.value), allow_nan=False))
            except (ValueError, TypeError):
                meta = None
            if not isinstance(meta, dict) or not isinstance(meta.get("defaults", {}), dict):
                raise SyntaxError(
                    "meta must be a dict of plain literals, and so must its defaults", (path, node.lineno, 1, None)
                )
            if problem := stray_key(meta):
                raise SyntaxError(problem, (path, node.lineno, 1, None))
            return meta
    return {}


def stray_key(meta: dict[str, Any]) -> str | None:
    """A misspelt default would be ignored in silence."""
    if link.start["defaultKeys"] is None:
        return None
    if "defaults" not in meta and (slips := difflib.get_close_matches("defaults", meta, cutoff=0.8)):
        return f"meta has {slips[0]!r}; did you mean 'defaults'?"
    known = [re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key) for key in link.start["defaultKeys"]]
    if outside := [key for key in meta if key in known and key != "label"]:
        return f"meta has {outside[0]!r}, which belongs in its 'defaults'"
    for key in meta.get("defaults", {}):
        if key not in known and key not in link.start["defaultKeys"]:
            meant = difflib.get_close_matches(key, known, n=1)
            return f"defaults has {key!r}; " + (f"did you mean {meant[0]!r}?" if meant else "no option has that name")
    return None


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in scripts]


def describe(error: BaseException) -> str:
    """The error, with the line of the script that it came from."""
    if isinstance(error, SyntaxError) and error.filename in scripts:
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    places = [f"{frame.filename}, line {frame.lineno}: " for frame in own_frames(error)]
    return f"{places[-1] if places else ''}{type(error).__name__}: {error}"


def main() -> None:
    try:
        script = Script(link.start["path"], link.start["source"])
        result = script.meta if link.start["checkOnly"] else script.run(link.start["args"], Scope("root"), 1)
        try:
            link.ask("return", value=result)
        except (TypeError, ValueError) as error:
            link.ask("fail", message=f"{script.path} returned something that is not JSON: {error}", traceback="")
    except BaseException as error:
        link.ask("fail", message=describe(error), traceback="".join(traceback.format_list(own_frames(error))))


# `dataclass` looks up the module of each class.
sys.modules[MODULE] = types.ModuleType(MODULE)
current = threading.local()
scripts: set[str] = set()
link = Link()
main()
