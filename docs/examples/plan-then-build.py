# Pauses for you to read a plan, and then carries it out in a worktree.
#   delegate workflow run plan-then-build.py --args '{"task": "Add a --quiet flag"}'
#   delegate workflow wait          # shows the plan
#   delegate workflow approve ID
meta = {
    "name": "plan-then-build",
    "description": "Plan, wait for approval, then build",
    "defaults": {"engine": "auto"},
}

phase("plan")
plan = workflow("plan.py", args, gate=True)

phase("build")
steps = "\n".join(f"- {step}" for step in plan["steps"])
report = agent(f"{args['task']}\n\nFollow this plan:\n{steps}", mode="work", isolation="worktree", label="build")
return {"ok": report is not None, "report": report}
