"""What a workflow adds to its calls."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from cases import SMALL, both, case
from measure import Timing, duration, interleaved, timed
from report import Row, faster
from world import ANSWER, Tool, World

CALLS = 200
SCRIPT = f"""meta = {{"name": "bench", "defaults": {{"engine": "claude", "mode": "call"}}}}
answers = pipeline(list(range({CALLS})), lambda _, item, index: agent(f"question {{item}}"))
return "%d answered" % answers.count({json.dumps(ANSWER)})
"""


def start_to_end(tool: Tool, repo: Path, script: Path) -> Timing:
    tool.forget(repo)
    run = timed(tool.command(repo, "workflow", "run", str(script), expect="wfId"))
    wait = timed(tool.command(repo, "workflow", "wait", expect="succeeded"))
    timed(tool.command(repo, "workflow", "result", expect=f'"{CALLS} answered"'))
    return Timing(run.wall + wait.wall, run.cpu + wait.cpu)


@case
def workflow(world: World) -> Iterator[Row]:
    script = world.root / "calls.py"
    script.write_text(SCRIPT)
    samplers = [partial(start_to_end, tool, repo, script) for tool, repo in both(world, SMALL + 2)]
    ours, peer = interleaved(world.rounds(3), *samplers)
    row = faster(f"Workflow, {CALLS} instant calls", ours, peer, 10)
    # The work is done by detached processes, whose CPU time is not counted, so none is shown.
    yield replace(row, ours=duration(ours.wall), other=f"Python tool: {duration(peer.wall)}")
