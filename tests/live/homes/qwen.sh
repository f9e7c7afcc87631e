# shellcheck shell=sh
mkdir -p "$HOME/.qwen"
cat >"$HOME/.qwen/settings.json" <<JSON
{"security": {"auth": {"selectedType": "openai"}}, "model": {"name": "scripted"},
 "general": {"enableAutoUpdate": false}, "privacy": {"usageStatisticsEnabled": false}}
JSON
export OPENAI_BASE_URL="$MODEL_URL/v1" OPENAI_API_KEY=scripted
