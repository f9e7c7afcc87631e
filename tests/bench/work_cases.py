"""What bringing work back costs."""

from collections.abc import Iterator

from cases import LARGE, SMALL, both, case, warm
from measure import Timing, timed
from report import Row, faster, within
from world import World

WORKTREES = 50


@case
def capture(world: World) -> Iterator[Row]:
    repo = world.repo(LARGE)
    world.harness("echo more >>new.txt")
    # A call is the same launch with nothing to capture.
    work, call = (world.ours.command(repo, "claude", mode, "edit") for mode in ("work", "call"))
    work, call, status = warm(world.rounds(21), work, call, world.git_command(repo, "status"))
    world.harness("")
    added = Timing(work.wall - call.wall, work.cpu - call.cpu)
    yield within(f"Change capture in place, {LARGE:,} files", added, "`git status`", status, 3)


@case
def worktree_list(world: World) -> Iterator[Row]:
    # The Python tool removes a worktree in which nothing changed.
    world.harness("echo work >work.txt")
    commands = []
    # Repositories of their own, so that no other case meets these runs.
    for tool, repo in both(world, SMALL + 1):
        for _ in range(WORKTREES):
            timed(tool.command(repo, "--isolation", "worktree", "claude", "work", "edit"))
        listing = ("worktree", "list", "--limit", str(WORKTREES))
        commands.append(tool.command(repo, *listing, expect=f'"claude-{WORKTREES}"'))
    world.harness("")
    ours, peer = warm(world.rounds(7), *commands)
    yield faster(f"`worktree list`, {WORKTREES} worktrees", ours, peer, 5)
