# shellcheck shell=sh
state=${XDG_CONFIG_HOME:-$HOME/.config}/opencode
mkdir -p "$state"
cat >"$state/opencode.json" <<JSON
{
  "\$schema": "https://opencode.ai/config.json",
  "model": "scripted/scripted",
  "autoupdate": false,
  "share": "disabled",
  "enabled_providers": ["scripted"],
  "provider": {
    "scripted": {
      "npm": "@ai-sdk/openai-compatible",
      "options": {"baseURL": "$MODEL_URL/v1", "apiKey": "scripted"},
      "models": {
        "scripted": {"cost": {"input": 1, "output": 2}},
        "second": {"variants": {"low": {"reasoningEffort": "low"}}}
      }
    }
  }
}
JSON
export OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
# It tries an npm install in each config directory; let that fail at once.
export npm_config_offline=true npm_config_fetch_retries=0
