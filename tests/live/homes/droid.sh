# shellcheck shell=sh
state=${FACTORY_HOME_OVERRIDE:-$HOME}/.factory
mkdir -p "$state"
cat >"$state/settings.json" <<JSON
{"customModels": [
  {"model": "scripted", "id": "custom:scripted", "displayName": "scripted", "baseUrl": "$MODEL_URL/v1",
   "apiKey": "scripted", "provider": "generic-chat-completion-api", "maxOutputTokens": 8192},
  {"model": "second", "id": "custom:second", "displayName": "second", "baseUrl": "$MODEL_URL/v1",
   "apiKey": "scripted", "provider": "openai", "maxOutputTokens": 8192, "reasoningEffort": "medium"}],
 "sessionDefaultSettings": {"model": "custom:scripted"}, "cloudSessionSync": false}
JSON
