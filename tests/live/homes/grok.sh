# shellcheck shell=sh
state=${GROK_HOME:-$HOME/.grok}
mkdir -p "$state"
cat >"$state/config.toml" <<TOML
[cli]
auto_update = false

[features]
telemetry = false

[models]
default = "scripted"

[model.scripted]
model = "scripted"
base_url = "$MODEL_URL/v1"
api_key = "scripted"
context_window = 200000

[model.second]
model = "second"
base_url = "$MODEL_URL/v1"
api_key = "scripted"
context_window = 200000
supports_reasoning_effort = true
TOML
export XAI_API_KEY=scripted GROK_DISABLE_AUTOUPDATER=1 GROK_TELEMETRY_ENABLED=0
# Without these, start-up waits about 5 s for the vendor's model list.
export GROK_XAI_API_BASE_URL="$MODEL_URL/v1" GROK_CLI_CHAT_PROXY_BASE_URL="$MODEL_URL/v1"
