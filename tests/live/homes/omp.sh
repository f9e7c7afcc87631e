# shellcheck shell=sh
state=${PI_CODING_AGENT_DIR:-$HOME/.omp/agent}
mkdir -p "$state"
cat >"$state/models.yml" <<YAML
providers:
  scripted:
    baseUrl: $MODEL_URL/v1
    api: openai-completions
    apiKey: scripted
    models:
      - {id: scripted, name: scripted, reasoning: true, contextWindow: 1000000, maxTokens: 8192,
         cost: {input: 1, output: 2, cacheRead: 0, cacheWrite: 0}}
      - {id: second, name: second, reasoning: true, contextWindow: 1000000, maxTokens: 8192}
YAML
cat >"$state/config.yml" <<YAML
modelRoles:
  default: scripted/scripted
startup:
  checkUpdate: false
disabledProviders: [ollama, llama.cpp, lm-studio]
YAML
