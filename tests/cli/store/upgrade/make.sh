#!/bin/sh
# How format-1.tar.gz was made: make.sh BINARY, with the first release's binary and the right to create /example.
# A later binary writes another format, so never remake it with one.
set -eu

if [ "${HOME:-}" != /example/home ]; then
  here=$(cd "$(dirname "$0")" && pwd)
  mkdir /example
  trap 'rm -rf /example' EXIT
  mkdir /example/bin /example/home /example/repo /example/tmp
  cp "$1" /example/bin/delegate
  cp "$here/../../support/stand-in.sh" /example/bin/claude
  cp /example/bin/claude /example/bin/codex
  env -i HOME=/example/home PATH=/example/bin:/usr/bin:/bin TMPDIR=/example/tmp GIT_CONFIG_NOSYSTEM=1 sh "$here/make.sh"
  tar -C /example --sort=name --owner=0 --group=0 --numeric-owner -c repo linked home/.delegate/worktrees |
    gzip -9n >"$here/format-1.tar.gz"
  exit
fi

cat >/example/bin/claude.body <<'END'
prompt=$(cat)
echo '{"type":"system","subtype":"init","session_id":"s-1"}'
case $prompt in
*REVIEW*) use_tool 'git diff'; use_tool 'cat a.txt'; answer Reviewed. ;;
*KEYED*) answer Keyed. ;;
*PANEL*) answer 'From claude.' ;;
*ADD-*) name=${prompt#*ADD-}; name=${name%%.*}; echo "$name" >"$name.txt"; answer "Added $name." ;;
*SPENT*) echo 'Error: usage limit reached' >&2; exit 1 ;;
*STEP-*) answer "Did ${prompt#*STEP-}" ;;
*LINKED*) answer 'In the linked checkout.' ;;
*HANG*) echo lost >lost.txt; say 'So far.'; echo $PPID $$ >~/pids; exec sleep 300 ;;
esac
END
cat >/example/bin/codex.body <<'END'
cat >/dev/null
echo '{"type":"thread.started","thread_id":"t-1"}'
echo '{"type":"item.completed","item":{"type":"agent_message","text":"From codex."}}'
echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'
END

cd /example/repo
git config --global user.name T
git config --global user.email t@example.invalid
git init -q -b main --template=
echo one >a.txt
echo 'return "the plan"' >plan.py
cat >flow.py <<'END'
meta = {"name": "gated", "defaults": {"engine": "claude", "mode": "call", "verify": "true", "team": "parsers"}}
before = [agent("STEP-1"), agent("STEP-2")]
return [*before, workflow("plan.py", gate=True), agent("STEP-3")]
END
git add .
git commit -qm one

in_worktree() { delegate claude work --isolation worktree "$@"; }

delegate claude safe REVIEW                    # claude-1
delegate claude safe --detach --key solo KEYED # claude-2
delegate wait claude-2
delegate claude,codex safe --key panel PANEL # claude-3 and codex-1
in_worktree ADD-first.                       # claude-4
delegate resume claude-4 ADD-second.         # claude-5
in_worktree ADD-applied.                     # claude-6
delegate apply claude-6
git add applied.txt
git commit -qm applied
in_worktree ADD-salvaged. # claude-7
delegate worktree remove claude-7 --force
delegate claude call --group charts ADD-chart. # claude-8
delegate claude work --fallback codex SPENT    # claude-9

echo '{"limits": {"engines": ["claude"]}}' >/example/limits.json
if DELEGATE_CONFIG=/example/limits.json delegate codex work REFUSED; then exit 1; fi

delegate workflow run flow.py # claude-10 and claude-11
delegate workflow wait

git worktree add -q -b side ../linked
delegate --cwd ../linked claude safe LINKED # its own claude-1

# Last, since any later command might notice the loss.
in_worktree --detach HANG # claude-12
until [ -s ~/pids ] && grep -qs 'So far' .delegate/runs/*/stdout.log; do sleep 0.1; done
read -r supervisor harness <~/pids
kill -9 "$supervisor"
kill -9 "$harness" 2>/dev/null || true
