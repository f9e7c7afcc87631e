//! What real harnesses printed, played back through the whole program.

use std::fs;

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, recordings, warnings, words};

/// Recording, exit code, `failureKind`, input and output tokens, and a part of the answer or of the message.
const OUTCOMES: &str = "
    claude/auto-unchecked     1  harness_error  200  40  could not check
    claude/empty              1  empty          200  40  without an answer
    claude/http401          143  auth             -   -  401
    claude/http401-final      1  auth             0   0  401
    claude/http429          143  usage_limit      -   -  429
    claude/http429-final      1  usage_limit      0   0  429
    claude/schema             0  -              100  20  {\"a\":\"b\"}
    claude/sigterm          143  harness_error  100  20  143
    claude/text               0  -              100  20  pong
    claude/tool               0  -              200  40  The file says hi.
    codex/empty               1  empty          100  20  without an answer
    codex/http401             1  auth             -   -  invalid api key
    codex/http402             1  usage_limit      -   -  Payment is due
    codex/http429             1  usage_limit      -   -  429
    codex/sigterm             1  harness_error    -   -  exit code 1
    codex/text                0  -              100  20  pong
    codex/tool                0  -              200  40  The file says hi.
    droid/denied              1  harness_error    -   -  insufficient permission
    droid/empty               1  empty          300  60  without an answer
    droid/http401             1  auth             -   -  invalid api key
    droid/http402             1  usage_limit      -   -  402 Payment is due
    droid/http429             1  empty            -   -  without an answer
    droid/http429-exhausted   1  usage_limit      -   -  429 Slow down
    droid/nologin             1  auth             -   -  Please log in
    droid/sigterm             0  -              200  40  terminated by signal
    droid/sigterm-waiting     1  empty            -   -  without an answer
    droid/text                0  -              100  20  hello
    droid/tool                0  -              200  40  saw hello-readme
    grok/denied               0  -              200  40  never
    grok/empty              143  harness_error    -   -  143
    grok/http401              1  auth             -   -  401
    grok/http402              1  usage_limit      -   -  limit: API error (status 402
    grok/http429              1  usage_limit      -   -  rate limit
    grok/sigterm            143  harness_error  100  20  143
    grok/text                 0  -              100  20  pong
    grok/tool                 0  -              200  40  The file says hi.
    kimi/empty              143  harness_error    -   -  empty response
    kimi/empty-exhausted      1  harness_error    -   -  empty response
    kimi/http401              1  auth             -   -  invalid api key
    kimi/http402              1  usage_limit      -   -  402 Payment is due
    kimi/http429            143  usage_limit      -   -  429
    kimi/http429-exhausted    1  usage_limit      -   -  429
    kimi/sigterm            143  harness_error    -   -  143
    kimi/text                 0  -                -   -  hello
    kimi/tool                 0  -                -   -  hello-readme
    omp/empty                 1  empty          400  80  without an answer
    omp/http401               1  auth             0   0  invalid api key
    omp/http429             143  cancelled        0   0  aborted
    omp/sigterm             143  harness_error  100  20  143
    omp/text                  0  -              100  20  hello
    omp/tool                  0  -              200  40  saw hello-readme
    opencode/denied           1  empty          100  20  denied the use of read
    opencode/empty            1  empty          100  20  without an answer
    opencode/http401          1  auth             -   -  invalid api key
    opencode/http429        143  harness_error    -   -  143
    opencode/sigterm        143  harness_error  100  20  143
    opencode/text             0  -              100  20  pong
    opencode/tool             0  -              200  40  The file says hi.
    pi/empty                  1  empty          100  20  without an answer
    pi/http401                1  auth             0   0  invalid api key
    pi/http429                1  usage_limit      0   0  rate limit
    pi/sigterm              143  harness_error  100  20  143
    pi/text                   0  -              100  20  hello
    pi/tool                   0  -              200  40  saw hello-readme";

#[test]
fn every_recording_has_its_outcome_cause_and_usage() {
    let world = World::new();
    let recordings = recordings();
    let rows: Vec<_> = OUTCOMES.trim().lines().map(words).collect();
    let cell = |text: &str| if text == "-" { Value::Null } else { text.parse().unwrap_or_else(|_| json!(text)) };
    for row in &rows {
        let engine = row[0].split('/').next().unwrap();
        let play = r#"listen >/dev/null; cat "$r.stdout"; [ ! -e "$r.stderr" ] || cat "$r.stderr" >&2"#;
        world.harness(engine, &format!("r='{}'; {play}; exit $(cat \"$r.exit\")", recordings.join(row[0]).display()));
        let run = world.json(&[engine, "call", "x"]).object();
        let usage = &run["usage"];
        let got = [&run["exitCode"], &run["failureKind"], &usage["inputTokens"], &usage["outputTokens"]];
        assert_eq!(got.map(Value::clone), [1, 2, 3, 4].map(|index| cell(row[index])), "{}: {run}", row[0]);
        assert_contains(run.get("message").unwrap_or(&run["text"]), &[&row[5..].join(" ")]);
        assert!(!warnings(&run).contains("decoded"), "{}: {run}", row[0]);
    }
    let files = fs::read_dir(recordings).unwrap().flat_map(|engine| fs::read_dir(engine.unwrap().path())).flatten();
    let exits = files.flatten().filter(|file| file.path().extension().is_some_and(|extension| extension == "exit"));
    assert_eq!(exits.count(), rows.len(), "each recording needs a row");
}

#[test]
fn cursors_documented_stream_gives_its_last_message_without_the_preamble() {
    let world = World::new();
    world.harness(
        "agent",
        r#"listen >/dev/null
        echo '{"type":"system","subtype":"init","session_id":"s-1"}'
        say 'Reading it.'
        echo '{"type":"tool_call","subtype":"started","tool_call":{"readToolCall":{"args":{"path":"a.txt"}}}}'
        echo '{"type":"tool_call","subtype":"completed","tool_call":{"readToolCall":{"result":{"success":{}}}}}'
        say 'It has two lines.'
        echo '{"type":"result","subtype":"success","is_error":false,"result":"Reading it.It has two lines."}'"#,
    );
    let run = world.run("cursor safe x").ok();
    assert_fields(&run, json!({"assistantText": "It has two lines.", "sessionId": "s-1"}));
    let step = &world.run("snapshot cursor").ok()["recentEvents"][0];
    assert_fields(step, json!({"kind": "tool.started", "tool": "read", "target": "a.txt"}));

    world.harness("agent", "echo 'Error: Authentication required.' >&2; exit 1");
    world.run("cursor work x").fails(1, "auth_failed");
}

#[test]
fn devins_plain_text_is_its_answer_and_its_usage_is_unknown() {
    let world = World::new();
    world.harness("devin", r#"printf '\n  one\n\n{"type":"error"}\ntwo'"#);
    let run = world.run("devin work x").ok();
    assert_eq!(run["assistantText"], "  one\n\n{\"type\":\"error\"}\ntwo");
    assert_fields(
        &run["usage"],
        json!({"inputTokens": null, "outputTokens": null, "cachedTokens": null, "costUsd": null}),
    );

    world.harness("devin", "echo");
    world.run("devin work x").fails(1, "empty_result");
}
