# shellcheck shell=sh
state=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
# Settings, and not variables, so that a run which drops the user's settings cannot reach the model.
mkdir -p "$state"
cat >"$state/settings.json" <<JSON
{"env": {"ANTHROPIC_BASE_URL": "$MODEL_URL", "ANTHROPIC_API_KEY": "scripted"}}
JSON
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1
