"""What is measured. To add a case, write a function that yields rows and mark it with @case."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import Command, Timing, interleaved, peak_memory, timed
from report import Row, faster, memory_under, memory_within, within
from world import Tool, World, message

Case = Callable[[World], Iterator[Row]]
CASES: dict[str, Case] = {}

SAFE = ("claude", "safe", "review")
SMALL, LARGE, HUGE = 200, 30_000, 300_000


def case(function: Case) -> Case:
    CASES[function.__name__.replace("_", "-")] = function
    return function


def both(world: World, files: int) -> list[tuple[Tool, Path]]:
    return [(world.ours, world.repo(files)), (world.peer, world.repo(files, "peer"))]


def warm(rounds: int, *commands: Command) -> list[Timing]:
    """Medians, after one run of each that is not counted."""
    samplers = [partial(timed, command) for command in commands]
    interleaved(1, *samplers)
    return interleaved(rounds, *samplers)


def first_run_of(tool: Tool, repo: Path) -> Timing:
    tool.forget(repo)
    return timed(tool.command(repo, *SAFE))


@case
def dry_run(world: World) -> Iterator[Row]:
    commands = [tool.command(repo, "dry-run", *SAFE, expect="argv") for tool, repo in both(world, SMALL)]
    ours, peer = warm(world.rounds(21), *commands)
    yield faster("`dry-run`", ours, peer, 50)


@case
def memory(world: World) -> Iterator[Row]:
    flood = world.root / "flood"
    for name, line_bytes, lines, limit in [
        ("200 MB of output", 1000, 200_000, 25),
        ("one 50 MB line", 50_000_000, 1, 100),
    ]:
        line = message("x" * (line_bytes - len(message("")) - 1)) + "\n"
        with flood.open("w") as file:
            file.writelines(line for _ in range(lines))
        world.harness(f"cat '{flood}'")
        ours, peer = (tool.command(repo, *SAFE) for tool, repo in both(world, SMALL))
        # The Python tool may stop a child that prints this much. Its peak up to then still counts.
        yield memory_under(f"Peak memory, {name}", peak_memory(ours), peak_memory(replace(peer, may_fail=True)), limit)
    world.harness("")
    flood.unlink()


@case
def small(world: World) -> Iterator[Row]:
    ours, peer = warm(world.rounds(15), *(tool.command(repo, *SAFE) for tool, repo in both(world, SMALL)))
    yield faster(f"Safe run, {SMALL} files", ours, peer, 10)


@case
def first_run(world: World) -> Iterator[Row]:
    ours, peer = interleaved(world.rounds(5), *(partial(first_run_of, *pair) for pair in both(world, LARGE)))
    yield faster(f"Safe run, {LARGE:,} files, first", ours, peer, 1.7)


@case
def later_runs(world: World) -> Iterator[Row]:
    commands = [tool.command(repo, *SAFE) for tool, repo in both(world, LARGE)]
    name = f"Safe run, {LARGE:,} files, later"
    ours, peer = warm(world.rounds(5), *commands)
    yield faster(name, ours, peer, 10)
    ours, status = warm(world.rounds(21), commands[0], world.git_command(world.repo(LARGE), "status"))
    yield within(name, ours, "`git status`", status, 4)


@case
def scaling(world: World) -> Iterator[Row]:
    tool, repos = world.ours, [world.repo(HUGE), world.repo(LARGE)]
    commands = [tool.command(repo, *SAFE) for repo in repos]
    name, other, linear = f"{HUGE:,} files", f"{LARGE:,} files", HUGE / LARGE
    huge, large = interleaved(world.rounds(3), *(partial(first_run_of, tool, repo) for repo in repos))
    yield within(f"Safe run, {name}, first", huge, other, large, linear)
    huge, large = warm(world.rounds(7), *commands)
    yield within(f"Safe run, {name}, later", huge, other, large, linear)
    huge_peak, large_peak = map(peak_memory, commands)
    yield memory_within(f"Peak memory, {name}", huge_peak, other, large_peak, linear)
