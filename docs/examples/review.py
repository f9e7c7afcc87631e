# Reviews each file, and keeps only the findings that at least half of the judges agree with.
#   delegate workflow run review.py --args '{"files": ["src/main.rs"], "judges": ["codex", "claude", "pi"]}'
meta = {
    "name": "review",
    "description": "Review files, then have other engines check each finding",
    "defaults": {"engine": ["codex", "claude"], "mode": "safe"},
}

import json
from pathlib import Path

FINDINGS = json.loads(Path(__file__).with_name("findings.schema.json").read_text())
VOTE = {"type": "object", "properties": {"real": {"type": "boolean"}}, "required": ["real"]}


def review(_, path, index):
    return agent(f"Find the bugs in {path}.", schema=FINDINGS, label=path, phase="review")


def confirm(report, path, index):
    # A judge works in an empty folder, so the code goes in the prompt.
    code = Path(path).read_text()

    def is_real(finding):
        question = f"Is this a real bug?\n{json.dumps(finding)}\n\n{path}:\n{code}"
        votes = [vote["real"] for vote in judges(question, VOTE, args.get("judges", ["codex", "claude"])) if vote]
        # With no votes at all, a finding is kept.
        return 2 * sum(votes) >= len(votes)

    return [finding for finding in report["findings"] if is_real(finding)]


results = pipeline(args["files"], review, confirm)
return {
    "findings": [finding for found in results if found for finding in found],
    "notReviewed": [path for path, found in zip(args["files"], results) if found is None],
}
