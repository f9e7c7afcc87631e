# shellcheck shell=sh
mkdir -p "${COPILOT_HOME:-$HOME/.copilot}"
export COPILOT_PROVIDER_BASE_URL="$MODEL_URL/v1" COPILOT_MODEL=scripted COPILOT_OFFLINE=true
