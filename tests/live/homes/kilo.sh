# shellcheck shell=sh
state=${XDG_CONFIG_HOME:-$HOME/.config}/kilo
mkdir -p "$state"
cat >"$state/kilo.json" <<JSON
{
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
export KILO_DISABLE_AUTOUPDATE=1 KILO_DISABLE_MODELS_FETCH=1 KILO_DISABLE_LSP_DOWNLOAD=1
# It tries an npm install in each config directory; let that fail at once.
export npm_config_offline=true npm_config_fetch_retries=0
