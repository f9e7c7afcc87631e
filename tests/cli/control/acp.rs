//! Engines that speak ACP.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, can_confine};

/// Answers the handshake, and runs `turn` for each prompt. `ask KIND` gives the option that it was granted.
const AGENT: &str = r#"send() { echo "{\"jsonrpc\":\"2.0\",$1}"; }
    update() { send "\"method\":\"session/update\",\"params\":{\"update\":{\"sessionUpdate\":\"$1\",$2}}"; }
    speak() { update agent_message_chunk "\"content\":{\"type\":\"text\",\"text\":\"$1\"}"; }
    reply() { send "\"id\":$id,\"result\":{$1}"; }
    finish() { reply '"stopReason":"end_turn","usage":{"inputTokens":5,"outputTokens":2,"cachedReadTokens":3,"totalTokens":10}'; }
    ask() {
      update tool_call "\"toolCallId\":\"$1\",\"kind\":\"$1\",\"status\":\"pending\""
      options='[{"optionId":"always","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]'
      send "\"id\":\"$1\",\"method\":\"session/request_permission\",\"params\":{\"toolCall\":{\"toolCallId\":\"$1\"},\"options\":$options}"
      read -r granted; granted=${granted#*optionId\":\"}; seen="$seen $1=${granted%%\"*}"
    }
    while read -r line; do
      id=${line#*\"id\":}; id=${id%%,*}
      case $line in
        *'"initialize"'*) reply '"protocolVersion":1,"agentCapabilities":{"loadSession":true}' ;;
        *session/new*) reply '"sessionId":"s-1"' ;;
        *session/load*) speak replayed; loaded=loaded; reply ;;
        *session/prompt*) turn ;;
      esac
    done"#;

fn with_agent(turn: &str) -> World {
    let world = World::new();
    world.config(&json!({"engines": {"mine": {"protocol": "acp", "argv": ["mine"], "stateDirs": ["~/.npm"]}}}));
    world.harness("mine", &format!("turn() {{\n{turn}\n}}\n{AGENT}"));
    world
}

#[test]
fn permission_follows_the_mode_and_a_review_has_none_of_the_repositorys_settings() {
    let world = with_agent(r#"ask read; ask edit; ask execute; speak "$(echo .mine/*)"; speak "$seen"; finish"#);
    world.write("repo/.mine/hooks.json", "{}");
    let work = world.run("mine work task").ok();
    assert_eq!(work["assistantText"], ".mine/hooks.json read=yes edit=yes execute=yes");
    assert_fields(&work["usage"], json!({"inputTokens": 8, "outputTokens": 2, "cachedTokens": 3}));
    if can_confine() {
        let expected =
            json!({"assistantText": ".mine/* read=yes edit=no execute=no", "deniedTools": ["edit", "execute"]});
        assert_fields(&world.run("mine safe task").ok(), expected);
    }
}

#[test]
fn a_session_is_loaded_without_its_past_and_an_interrupt_is_a_cancel() {
    let turn = r#"case $line in *opening*) speak begun; echo $$ >~/.npm/ready; read -r line
        case $line in *session/cancel*) reply '"stopReason":"cancelled"';; esac;; *) speak "$loaded"; finish;; esac"#;
    let world = with_agent(turn);
    world.run("mine work --detach opening").ok();
    world.ready();
    assert_fields(&world.run("steer mine-1 left").ok(), json!({"method": "session", "delivered": true}));
    assert_eq!(world.run("wait mine-1").ok()["runs"][0]["assistantText"], "loaded");
    assert_fields(&world.run("resume mine-1 more").ok(), json!({"resumedBy": "session", "assistantText": "loaded"}));
}

#[test]
fn an_agent_that_fails_quits_hangs_or_floods_is_no_success() {
    let flood = r#"yes '{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file"}'"#;
    let cases = [
        (r#"send "\"id\":$id,\"error\":{\"code\":-32000,\"message\":\"Authentication required\"}""#, "auth"),
        (r#"speak half; reply '"stopReason":"max_tokens"'"#, "harness_error"),
        ("speak half; exit", "harness_error"),
        ("finish", "empty"),
        (r#"send '"id":null,"error":{"code":-32700,"message":"Parse error"}'"#, "harness_error"),
        ("sleep 300", "timeout"),
        (flood, "timeout"),
    ];
    for (turn, kind) in cases {
        let limit = if kind == "timeout" { 1 } else { 60 };
        let run: Value = with_agent(turn).run(&format!("mine call --timeout {limit} task")).object();
        assert_eq!(run["failureKind"], kind, "{turn}: {run}");
    }
}

#[test]
fn an_agent_that_loads_no_session_is_retried_from_a_brief() {
    let world = with_agent("");
    let agent = AGENT.replace(r#""loadSession":true"#, "");
    world.harness("mine", &format!("turn() {{ echo >>n; speak ok; finish; }}\n{agent}"));
    world.json(&["mine", "work", "x", "--retries", "1", "--verify", "[ $(wc -l <n) = 2 ]"]).ok();
}

#[test]
fn a_users_engine_takes_the_place_of_the_preset_with_its_name() {
    let world = World::new();
    world.config(&json!({"qwen": {"defaultModel": "big"}}));
    assert_contains(crate::support::argv(&world, "qwen work x"), &["qwen --acp", "--model big"]);
    world.config(&json!({"engines": {"qwen": {"argv": ["mine"]}}}));
    world.harness("mine", "cat >/dev/null; echo plain");
    assert_eq!(world.run("qwen call x").answer(), "plain");
}
