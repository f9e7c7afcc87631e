# Asks for a plan, and changes nothing. plan-then-build.py nests it.
#   delegate workflow run plan.py --args '{"task": "Add a --quiet flag"}'
meta = {"name": "plan", "description": "Plan a change", "defaults": {"engine": "auto", "mode": "safe"}}

STEPS = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": {"type": "string"}, "minItems": 1}},
    "required": ["steps"],
}

plan = agent(f"Plan this change in a few steps: {args['task']}", schema=STEPS, label="plan")
if plan is None:
    raise RuntimeError("no agent gave a plan")
return plan
