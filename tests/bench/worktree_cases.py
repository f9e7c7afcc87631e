"""What a worktree costs to make, to make again, and to remove."""

import itertools
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cases import LARGE, case
from measure import Timing, interleaved, timed
from report import Row, within
from world import World

RUN = ("--isolation", "worktree", "claude", "work", "edit")
REMOVE = ("worktree", "remove", "claude", "--discard-uncommitted")


def settle(world: World) -> None:
    """Waits for what a removal left to do in the background, and for the disk."""
    spares = Path(world.ours.env["HOME"]) / ".delegate/worktrees/.spares"
    while any(spares.glob("trash/*")) or any(not (spare / "scrubbed").exists() for spare in spares.glob("idle/*")):
        time.sleep(0.02)
    os.sync()


@case
def first_worktree(world: World) -> Iterator[Row]:
    # A repository of its own, so that no other case meets these runs or leaves a spare.
    repo, numbers = world.repo(LARGE, "first-worktree"), itertools.count()
    world.harness("echo work >work.txt")

    # Neither is removed: ext4 passes over recently freed inodes, which would slow the next one severalfold.
    def ours() -> Timing:
        os.sync()
        return timed(world.ours.command(repo, *RUN))

    def plain() -> Timing:
        os.sync()
        return timed(world.git_command(repo, "worktree", "add", str(world.root / f"plain-{next(numbers)}")))

    run, add = interleaved(world.rounds(7), ours, plain)
    world.harness("")
    yield within(f"Worktree run, {LARGE:,} files, first", run, "`git worktree add`", add, 1)


@case
def later_worktrees(world: World) -> Iterator[Row]:
    repo = world.repo(LARGE, "later-worktrees")
    world.harness("echo work >work.txt")

    def ours(*args: str, expect: str) -> Timing:
        settle(world)
        return timed(world.ours.command(repo, *args, expect=expect))

    def status() -> Timing:
        settle(world)
        return timed(world.git_command(repo, "status"))

    samplers = partial(ours, *RUN, expect="work.txt"), partial(ours, *REMOVE, expect='"pathRemoved":true'), status
    interleaved(1, *samplers)
    run, remove, one_status = interleaved(world.rounds(11), *samplers)
    world.harness("")
    yield within(f"Worktree run, {LARGE:,} files, later", run, "`git status`", one_status, 8)
    yield within(f"`worktree remove`, {LARGE:,} files", remove, "`git status`", one_status, 5)
