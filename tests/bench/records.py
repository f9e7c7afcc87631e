"""Cases for a store with many records, and for many runs at once."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cases import SAFE, SMALL, case, warm
from measure import running, timed
from report import Row, within
from world import ANSWER, World

FEW, MANY = 100, 10_000
# About what a loop of launches leaves. A busy second is the worst case, as its records are all read to be sorted.
RECORDS_PER_SECOND = 50
AT_ONCE = 100
SUPERVISOR_LIMIT_MB = 10
PATIENCE_SECONDS = 300


def with_records(world: World, count: int, place: int = 0) -> Path:
    """A repository with one real record, and copies of it under earlier ids."""
    repo = world.repo(SMALL, f"records-{count}-{place}")
    timed(world.ours.command(repo, *SAFE))
    store = world.ours.store(repo)
    (model,) = (store / "runs").glob("del_*")
    model = model.rename(store / model.name)
    template = (model / "manifest.json").read_text()
    shared = [path for path in model.iterdir() if path.name != "manifest.json"]
    start = datetime.now(UTC) - timedelta(hours=1 + place)
    for number in range(1, count + 1):
        at = start + timedelta(seconds=number / RECORDS_PER_SECOND)
        run_id, alias = f"del_{at:%Y%m%dT%H%M%SZ}_{number:06x}", f"claude-{number}"
        manifest = json.loads(template.replace(model.name, run_id))
        manifest |= {"alias": alias, "startedAt": at.isoformat()}
        record = store / "runs" / run_id
        record.mkdir()
        (record / "manifest.json").write_text(json.dumps(manifest))
        for path in shared:
            os.link(path, record / path.name)
        (store / "aliases" / alias).write_text(f"{run_id}\n")
    listing = world.ours.command(repo, "runs", "--limit", str(count + 1))
    listed = json.loads(subprocess.check_output(listing.argv, cwd=repo, env=listing.env))["runs"]
    if len(listed) != count:
        raise RuntimeError(f"`runs` lists {len(listed)} of the {count} records in {store}")
    return repo


@case
def records(world: World) -> Iterator[Row]:
    repos = [with_records(world, count) for count in (MANY, FEW)]
    for name, args, expect in [
        ("`runs`", ["runs"], "succeeded"),
        ("`snapshot` by alias", ["snapshot", "claude-50"], ANSWER),
        ("`snapshot` by engine", ["snapshot", "claude"], ANSWER),
        ("Safe run", SAFE, ANSWER),
    ]:
        many, few = warm(world.rounds(21), *(world.ours.command(repo, *args, expect=expect) for repo in repos))
        yield within(f"{name}, {MANY:,} records", many, f"{FEW} records", few, 3)


def memory_mb(pid: str, field: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


@case
def detached(world: World) -> Iterator[Row]:
    # A confined claude can write to its own folder.
    state = Path(world.ours.env["HOME"]) / ".claude"
    state.mkdir(exist_ok=True)
    repo, gate, pids = world.repo(SMALL, "detached"), state / "gate", state / "supervisors"
    pids.touch()
    os.mkfifo(gate)
    world.harness(f"exec 3<'{gate}'; echo $PPID >>'{pids}'; read -r _ <&3")
    launch = world.ours.command(repo, "--group", "all", "claude", "safe", "--detach", "review", expect="runId")
    # Each harness waits until the gate is closed, so all are alive together.
    with gate.open("rb+", buffering=0):
        with ExitStack() as launchers:
            for _ in range(AT_ONCE):
                launchers.enter_context(running(launch))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(pids.read_text().split()) < AT_ONCE and time.monotonic() < deadline:
            time.sleep(0.1)
        # The last to start must have got past its preparations too.
        time.sleep(2)
        supervisors = pids.read_text().split()
        resident, share = (max(memory_mb(pid, field) for pid in supervisors) for field in ("Rss", "Pss"))
    wait = world.ours.command(repo, "wait", "--group", "all", "--timeout", str(PATIENCE_SECONDS))
    runs = json.loads(subprocess.run(wait.argv, cwd=repo, env=wait.env, capture_output=True, check=False).stdout)[
        "runs"
    ]
    world.harness("")
    done = len({run["alias"] for run in runs if run["status"] == "succeeded"})
    name = f"{AT_ONCE} detached runs at once"
    yield Row(name, f"{done} finished and recorded", "", "", "all", done == AT_ONCE)
    # The resident size is nearly all code, which the supervisors share; the proportional size counts it once.
    size = f"{resident:.1f} MB resident, {share:.1f} MB proportional"
    target, is_met = f"under {SUPERVISOR_LIMIT_MB} MB", resident < SUPERVISOR_LIMIT_MB
    yield Row(f"{name}, largest supervisor", size, "", "", target, is_met)
