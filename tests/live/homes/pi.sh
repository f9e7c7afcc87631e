# shellcheck shell=sh
state=${PI_CODING_AGENT_DIR:-$HOME/.pi/agent}
mkdir -p "$state"
cat >"$state/models.json" <<JSON
{"providers": {"scripted": {"baseUrl": "$MODEL_URL/v1", "api": "openai-completions", "apiKey": "scripted",
  "models": [{"id": "scripted", "contextWindow": 1000000,
    "cost": {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0}}, {"id": "second", "reasoning": true}]}}}
JSON
cat >"$state/settings.json" <<JSON
{"defaultProvider": "scripted", "defaultModel": "scripted", "enableInstallTelemetry": false}
JSON
export PI_OFFLINE=1 PI_SKIP_VERSION_CHECK=1
