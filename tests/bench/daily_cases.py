"""Cases for the commands that span projects, and for steering."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cases import SAFE, SMALL, case, warm
from measure import Command, Timing, duration, interleaved, running, timed
from records import MANY, with_records
from report import Row, faster
from world import World

REPOS = 50
STEER_LIMIT_SECONDS = 0.1


def first_frame(command: Command) -> Timing:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    shown, started = b"", time.perf_counter()
    with subprocess.Popen(command.argv, cwd=command.cwd, env=command.env, stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        # The keys are the last thing in a frame.
        while b"quit" not in shown:
            shown += os.read(ours, 65536)
        wall = time.perf_counter() - started
        os.write(ours, b"q")
        _, _, usage = os.wait4(process.pid, 0)
        process.returncode = 0
    os.close(ours)
    if command.expect.encode() not in shown:
        raise SystemExit(f"watch showed no run: {shown!r}")
    return Timing(wall, usage.ru_utime + usage.ru_stime)


@case
def everywhere(world: World) -> Iterator[Row]:
    # These commands would count the other cases' records too.
    root = world.root / "everywhere"
    root.mkdir()
    world = World(root, world.ours.program, world.peer.program, world.rounds(15))
    repo, *_ = [with_records(world, MANY // REPOS, place) for place in range(REPOS)]
    dry_run = world.peer.command(world.repo(SMALL, "peer"), "dry-run", *SAFE, expect="argv")
    name = f"{MANY:,} records in {REPOS} repositories"
    usage = world.ours.command(repo, "usage", expect=f'"runs":{MANY},')
    yield Row(f"`usage`, {name}, first", str(timed(usage)), "", "", "none", True)
    for title, command in [
        ("runs --all", world.ours.command(repo, "runs", "--all", expect="succeeded")),
        ("usage", usage),
    ]:
        ours, peer = warm(world.rounds(15), command, dry_run)
        yield faster(f"`{title}`, {name}, beside `dry-run`", ours, peer, 3)
    watch = replace(usage, argv=[usage.argv[0], "watch"], expect="succeeded")
    ours, peer = interleaved(world.rounds(15), partial(first_frame, watch), partial(timed, dry_run))
    yield faster(f"The first frame of `watch`, {name}, beside `dry-run`", ours, peer, 3)


@case
def steer(world: World) -> Iterator[Row]:
    """From the start of the command until the harness has read the message."""
    repo, heard = world.repo(SMALL, "steer"), world.root / "heard"
    os.mkfifo(heard)
    confirm = """printf '%s\\n' "$line" | sed 's/^{/{"isReplay":true,/'"""
    world.harness(f"exec 3>'{heard}'; echo >&3; while read -r line; do echo >&3; {confirm}; done")
    timed(world.ours.command(repo, "claude", "work", "--no-confine", "--detach", "edit", expect="runId"))
    with contextlib.ExitStack() as stack:
        stack.callback(timed, world.ours.command(repo, "cancel", expect="cancelled"))
        lines = stack.enter_context(heard.open("rb", buffering=0))
        lines.read(1)

        def sample() -> Timing:
            started = time.perf_counter()
            with running(world.ours.command(repo, "steer", "claude", "left", expect="in_turn")):
                lines.read(1)
                return Timing(time.perf_counter() - started, 0)

        (ours,) = interleaved(world.rounds(21), sample)
    world.harness("")
    limit = f"under {duration(STEER_LIMIT_SECONDS)}"
    yield Row("A steer reaches the harness", duration(ours.wall), "", "", limit, ours.wall < STEER_LIMIT_SECONDS)
