#!/bin/sh
# Stands in for a harness. It is linked under the harness's name, and runs the test's body from "$0.body".
# shellcheck disable=SC1090,SC2317

# codex's sandbox probe. A test makes it fail by creating "$0.no-sandbox".
if [ "${1:-}" = sandbox ]; then
  [ ! -e "$0.no-sandbox" ]
  exit
fi

# A launch asks these what they are. That is no task, so only a body that expects the question gets it.
case "${0##*/} ${1:-}" in
  "agent --version" | "droid --version" | "grok --version" | "kimi --version" | "omp --version" | "pi --version")
    case $(cat "$0.body") in *--version*) ;; *) exit ;; esac
    ;;
esac

# Stdin as a JSON string.
json() {
  LC_ALL=C awk 'BEGIN { printf "\"" } { gsub(/\\/, "&&"); gsub(/"/, "\\\""); gsub(/\t/, "\\t"); gsub(/\r/, "\\r")
    gsub(/\033/, "\\u001b"); gsub(/\007/, "\\u0007"); printf "%s%s", (NR > 1 ? "\\n" : ""), $0 } END { printf "\"" }'
}

# The next message on a two-way stdin, and on any other all that comes.
case " $* " in
  *" stream-json --output-format "* | *" --mode rpc "*)
    listen() {
      printf '%b\n' "$(sed -n '/"type":"\(user\|prompt\)"/{s/\\\\/\\0134/g; s/\\"/\\0042/g
        s/.*"\(content\|message\)":"\([^"]*\)".*/\2/p; q;}')"
    }
    ;;
  *" stream-jsonrpc "*) listen() { :; } ;;
  *) listen() { cat; } ;;
esac

# The events of claude, whose part most tests have the stand-in play.
say() { printf '{"type":"assistant","message":{"content":[{"type":"text","text":%s}]}}\n' "$(printf %s "$1" | json)"; }
use_tool() { printf '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":%s}}]}}\n' "$(printf %s "$1" | json)"; }
answer() {
  say "$1"
  printf '{"type":"result","subtype":"success","is_error":false,"result":%s}\n' "$(printf %s "$1" | json)"
}

. "$0.body"
