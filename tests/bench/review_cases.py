"""What a review adds to its runs."""

import json
import time
from collections.abc import Iterator

from cases import LARGE, case, warm
from measure import timed
from report import Row, within
from world import World, message

FINDINGS = 1000


@case
def findings(world: World) -> Iterator[Row]:
    """Two reviewers each report the same 500 faults, in as many changed files, and all on the wrong line."""
    tool, repo = world.ours, world.repo(LARGE)
    files = world.git(repo, "ls-files").split()[1 :: LARGE // (FINDINGS // 2)]
    # With nothing to paste, the change is in one part, and so each reviewer answers once.
    attributes = repo / ".git/info/attributes"
    attributes.write_text("* linguist-generated\n")
    for file in files:
        with (repo / file).open("a") as edited:
            edited.write("a fault\n")
    found = [
        {
            "severity": "high",
            "file": file,
            "line": 900,
            "quote": "a fault",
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
    # Other cases use the repository too. Git rehashes a file that is no older than the index.
    attributes.unlink()
    world.git(repo, "checkout", "--", *files)
    time.sleep(1.1)
    world.git(repo, "status")
    # With no report, `wait` anchors, merges and renders the runs' findings again, and does nothing else.
    for report in tool.store(repo).glob("reviews/*/report.json"):
        report.unlink()
    gather = tool.command(repo, "wait", "review", expect=f'"id":{FINDINGS // 2},')
    ours, status = warm(world.rounds(21), gather, world.git_command(repo, "status"))
    yield within(f"Anchoring, merging and rendering {FINDINGS:,} findings", ours, "`git status`", status, 1)
