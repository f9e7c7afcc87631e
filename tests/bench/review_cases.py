"""What a review adds to its runs."""

import json
from collections.abc import Iterator

from cases import LARGE, case, warm
from measure import timed
from report import Row, within
from world import World, message

FINDINGS = 1000


@case
def findings(world: World) -> Iterator[Row]:
    """Two reviewers each report the same 500 faults, in as many files, and all on the wrong line."""
    tool, repo = world.ours, world.repo(LARGE)
    files = world.git(repo, "ls-files").split()[:: LARGE // (FINDINGS // 2)]
    found = [
        {
            "severity": "high",
            "file": file,
            "line": 900,
            "quote": (repo / file).read_text().splitlines()[0],
            "title": "The count is wrong when the list is empty",
            "body": "An empty list has no first item, so the count is one too low, and the caller divides by it.",
            "repro": None,
        }
        for file in files
    ]
    answer = json.dumps({"summary": "Many.", "findings": found})
    result = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": answer})
    (world.root / "findings").write_text(f"{message(answer)}\n{result}\n")
    world.harness(f"cat '{world.root}/findings'; exit")
    timed(tool.command(repo, "review", "--engine", "claude,claude", expect='"verdict":"findings"'))
    world.harness("")
    # With no report, `wait` anchors, merges and renders the runs' findings again, and does nothing else.
    for report in tool.store(repo).glob("reviews/*/report.json"):
        report.unlink()
    gather = tool.command(repo, "wait", "review", expect=f'"id":{FINDINGS // 2},')
    ours, status = warm(world.rounds(21), gather, world.git_command(repo, "status"))
    yield within(f"Anchoring, merging and rendering {FINDINGS:,} findings", ours, "`git status`", status, 1)
