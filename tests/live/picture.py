"""Prints `watch` as SVG, while real harnesses work for a scripted model. Started by `picture`."""

import contextlib
import html
import os
import re
import subprocess
import time

from case import DONE
from engines import ENGINES
from scripted_model import Json, marker
from test_review import BAD, GOOD
from world import World

COLUMNS, ROWS = 92, 18
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 12
PAPER, INK = "#1b1e24", "#d7dae0"
COLOURS = {1: "#ef7078", 2: "#98c379", 3: "#e5c07b", 4: "#61afef", 5: "#c678dd", 6: "#56b6c2"}


def capture(world: World) -> str:
    binary = os.environ["DELEGATE_BINARY"]

    def launch(repo: str, engine: str, task: str, steps: list[Json], *options: str) -> None:
        command = [binary, engine, *options, f"{task}\n\n{marker(*steps)}"]
        subprocess.run(command, cwd=world.root / repo, env=world.env, capture_output=True, check=False)

    for name in ("codex", "claude", "pi"):
        world.point_at_model(name)
    world.write("stats.py", BAD)
    world.write(
        "test_stats.py", "from stats import mean\n\nassert mean([2, 4]) == 3, mean([2, 4])\nprint('1 passed')\n"
    )
    world.sh("git add -A; git commit -qm 'Add mean'; git clone -q . ../stats; git clone -q . ../billing")
    codex, claude, pi = (ENGINES[name] for name in ("codex", "claude", "pi"))
    check = "work", "-w", "--verify", "python3 test_stats.py"
    launch("billing", "codex", "Is the migration safe?", [codex.shell("git log"), DONE], "safe")
    launch("billing", "pi", "Add a median", [pi.shell("echo 'median = None' >>stats.py"), DONE], *check)
    launch("billing", "codex", "Correct the rounding", [codex.shell(f"printf '{GOOD}' >stats.py"), DONE], *check)
    launch("billing", "pi", "Port the invoice tests", [pi.shell("/bin/sleep 60")], "work", "-w", "--detach")
    commands = "python3 test_stats.py 2>&1 | tail -1", "sed -i 's/(len(values) - 1)/len(values)/' stats.py"
    steps = [*map(claude.shell, commands), claude.shell("python3 test_stats.py"), DONE | {"sleep": 60}]
    launch("stats", "claude", "Fix the mean of a short list", steps, *check, "--name", "mean", "--detach")
    tmux = f"tmux -u -S {world.root}/tmux"
    world.sh(f"{tmux} new-session -d -x {COLUMNS} -y {ROWS} '{binary} watch'")
    time.sleep(15)
    return world.sh(f"{tmux} capture-pane -p -e -N")


def shapes(screen: str) -> list[str]:
    drawn, effects, colour = [], set[int](), INK
    for row, line in enumerate(screen.splitlines()):
        column, y = 0, MARGIN + row * CELL_HEIGHT
        for codes, text in re.findall(r"\x1b\[([0-9;]*)m|([^\x1b]+)", line):
            if codes.startswith("38;5;"):
                colour = COLOURS.get(int(codes[5:]), INK)
            elif not text:
                for code in map(int, (codes or "0").split(";")):
                    effects = effects | {code} if code else set()
                    colour = INK if code in (0, 39) else COLOURS.get(code - 30, colour)
            x, width = MARGIN + column * CELL_WIDTH, len(text) * CELL_WIDTH
            column += len(text)
            if text and 7 in effects:
                drawn.append(
                    f'<rect x="{x:.1f}" y="{y}" width="{width + 1:.1f}" height="{CELL_HEIGHT}" fill="#39404d"/>'
                )
            if text.strip():
                style = ' font-weight="bold"' * (1 in effects) + ' opacity=".6"' * (2 in effects)
                place = f'x="{x:.1f}" y="{y + 14}" textLength="{width:.1f}"'
                drawn.append(f'<text {place} fill="{colour}"{style}>{html.escape(text)}</text>')
    return drawn


if __name__ == "__main__":
    with contextlib.closing(World()) as scratch:
        body = "\n".join(shapes(capture(scratch)))
    size = f'width="{COLUMNS * CELL_WIDTH + 2 * MARGIN:.0f}" height="{ROWS * CELL_HEIGHT + 2 * MARGIN}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="14" xml:space="preserve">'
    )
    print(f'<rect {size} rx="8" fill="{PAPER}"/>\n{body}\n</svg>')
