# shellcheck shell=sh
state=${KIMI_CODE_HOME:-$HOME/.kimi-code}
mkdir -p "$state"
cat >"$state/config.toml" <<TOML
default_model = "scripted"
telemetry = false

[providers.scripted]
type = "openai"
base_url = "$MODEL_URL/v1"
api_key = "scripted"

[models.scripted]
provider = "scripted"
model = "scripted"
max_context_size = 1000000
capabilities = ["thinking", "tool_use"]

[models.second]
provider = "scripted"
model = "second"
max_context_size = 1000000
capabilities = ["tool_use"]
TOML
export KIMI_DISABLE_TELEMETRY=1
