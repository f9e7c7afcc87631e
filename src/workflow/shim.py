"""Runs a workflow script, and forwards what it asks for to delegate, which is at the other end of stdin.

Only what must be Python is here: compiling the script, and the threads that run its functions.
Scheduling, the budget, the journal and gates are delegate's.
"""

from __future__ import annotations

import ast
import itertools
import json
import linecache
import os
import queue
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator

MOST_LEVELS = 3
MOST_ITEMS = 4096
BODY = "<script>"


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
        tree = ast.parse(source, path)
        self.meta = literal_meta(tree, path)
        # These two kinds of import are legal only outside a function, and `return` only inside one.
        hoisted: list[ast.stmt] = [node for node in tree.body if must_be_top_level(node)]
        function = ast.parse("def body(): pass").body[0]
        assert isinstance(function, ast.FunctionDef)
        function.name, function.body = BODY, [node for node in tree.body if node not in hoisted] or function.body
        self.code = compile(ast.Module([*hoisted, function], []), path, "exec", dont_inherit=True)

    def run(self, args: Any, scope: Scope, level: int, inherited: dict[str, Any]) -> Any:
        self.home, self.level = scope, level
        self.defaults = {**inherited, **self.meta.get("defaults", {})}
        names = {name: getattr(self, name) for name in ("agent", "parallel", "pipeline", "judges", "workflow", "phase", "log")}
        names.update(args=args, budget=Budget(), BudgetExceeded=BudgetExceeded, __name__="__workflow__", __file__=self.path)
        names.update(dry_run=link.start["dryRun"], is_dry_run=link.start["dryRun"])
        exec(self.code, names)
        return within(scope, names[BODY])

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
    ) -> Any:
        given = {name: value for name, value in locals().items() if name != "self" and value is not None}
        call = {**self.defaults, "phase": self.scope.phase, **given}
        engines = call.get("engine") or "codex"
        call["engine"] = [engines] if isinstance(engines, str) else list(engines)
        return link.ask("agent", scope=self.scope.path, call=call)

    def parallel(self, thunks: Iterable[Callable[[], Any]]) -> list[Any]:
        listed = bounded(thunks)
        if not all(map(callable, listed)):
            raise TypeError("parallel() takes functions, such as lambda: agent(...)")
        branch = self.scope.branch("parallel")

        def attempt(index: int) -> Any:
            try:
                return within(branch(index), listed[index])
            except Exception as error:
                link.ask("note", scope=branch(index).path, kind="item_failed", text=describe(error))
                return None

        with ThreadPoolExecutor(link.start["itemThreads"]) as threads:
            return list(threads.map(attempt, range(len(listed))))

    def pipeline(self, items: Iterable[Any], *stages: Callable[[Any, Any, int], Any]) -> list[Any]:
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

    def judges(self, prompt: str, schema: dict[str, Any], engines: Iterable[str | dict[str, Any]] = ("codex",)) -> list[Any]:
        def vote(judge: str | dict[str, Any]) -> Callable[[], Any]:
            options = {"engine": judge} if isinstance(judge, str) else judge
            return lambda: self.agent(prompt, **{"label": f"judge:{options['engine']}", **options, "mode": "call", "schema": schema})

        return self.parallel([vote(judge) for judge in engines])

    def workflow(self, name_or_path: str, args: Any = None, gate: bool | str | None = False) -> Any:
        if gate not in (None, False, True, "on-failure"):
            raise ValueError('gate must be True, False or "on-failure"')
        if self.level >= MOST_LEVELS:
            raise ValueError(f"workflows nest at most {MOST_LEVELS} levels deep")
        name = os.fspath(name_or_path)
        scope, found = self.scope.branch("workflow")(name), link.ask("load", name=name, beside=self.path)
        child = Script(found["path"], found["source"])
        try:
            result = child.run(args, scope, self.level + 1, self.defaults)
        except Exception as error:
            if gate != "on-failure":
                raise
            link.ask("note", scope=scope.path, kind="item_failed", text=describe(error))
            result = None
        failed = result is None or (isinstance(result, dict) and result.get("ok") is False)
        if gate is True or (gate == "on-failure" and failed):
            link.ask("gate", scope=scope.path, child=name, result=result)
        return result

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
    listed = list(itertools.islice(items, MOST_ITEMS + 1))
    if len(listed) > MOST_ITEMS:
        raise ValueError(f"parallel() and pipeline() take at most {MOST_ITEMS} items")
    return listed


def must_be_top_level(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")


def literal_meta(tree: ast.Module, path: str) -> dict[str, Any]:
    for node in tree.body:
        if isinstance(node, ast.Assign) and any(isinstance(name, ast.Name) and name.id == "meta" for name in node.targets):
            try:
                meta = json.loads(json.dumps(ast.literal_eval(node.value), allow_nan=False))
            except (ValueError, TypeError):
                meta = None
            if not isinstance(meta, dict) or not isinstance(meta.get("defaults", {}), dict):
                raise SyntaxError("meta must be a dict of plain literals, and so must its defaults", (path, node.lineno, 1, None))
            return meta
    return {}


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
        result = script.meta if link.start["checkOnly"] else script.run(link.start["args"], Scope("root"), 1, {})
        try:
            link.ask("return", value=result)
        except (TypeError, ValueError) as error:
            link.ask("fail", message=f"{script.path} returned something that is not JSON: {error}", traceback="")
    except BaseException as error:
        link.ask("fail", message=describe(error), traceback="".join(traceback.format_list(own_frames(error))))


current = threading.local()
scripts: set[str] = set()
link = Link()
main()
