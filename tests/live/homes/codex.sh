# shellcheck shell=sh
state=${CODEX_HOME:-$HOME/.codex}
mkdir -p "$state"
cat >"$state/config.toml" <<TOML
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "$MODEL_URL/v1"
wire_api = "responses"
env_key = "SCRIPTED_API_KEY"
TOML
export SCRIPTED_API_KEY=scripted
