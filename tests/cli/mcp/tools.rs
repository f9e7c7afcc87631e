//! The MCP server's tools, and how its runs and its calls end.

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::support::mcp::{Client, Said, task};
use crate::support::{World, assert_contains, assert_fields, column, eventually, list, screen};

#[test]
fn it_lists_its_tools_and_the_engines() {
    let world = World::with_agent();
    let mut client = Client::new(&world);
    let id = client.ask("tools/list", json!({}));
    let tools = client.response(id)["result"]["tools"].take();
    let names = [
        "run", "review", "wait", "result", "resume", "steer", "cancel", "diff", "apply", "undo", "verify", "runs",
        "engines",
    ];
    assert_eq!(column(&tools, "name"), names);
    assert!(list(&tools).iter().all(|tool| jsonschema::meta::is_valid(&tool["inputSchema"])));
    assert!(jsonschema::is_valid(&tools[0]["inputSchema"], &task("work", json!({"detach": true, "key": "k"}))));
    assert_contains(client.call("engines", json!({})).text, &[r#""alias":"claude","available":true"#]);
    assert_eq!(client.call("runs", json!({})).text, "none");
}

#[test]
fn work_is_run_read_resumed_and_applied() {
    let world = World::with_agent();
    world.agent("claude", "session s-1; case $prompt in *'- more'*) echo 2 >two;; *) echo 1 >one;; esac; answer done");
    let mut client = Client::new(&world);
    let request = task("work", json!({"isolation": "worktree", "verify": "test -e one", "key": "k", "confine": null}));
    let run = client.call("run", request.clone());
    assert_fields(&run.ok(), json!({"alias": "claude-1", "status": "succeeded", "verify": "passed"}));
    assert!(run.text.starts_with("done\n") && run.text.len() < 400, "{run:?}");
    assert_eq!(client.call("run", request).ok()["alias"], "claude-1");
    assert!(client.call("result", json!({"handle": "claude-1"})).text.starts_with("done\n"));

    assert_eq!(client.call("resume", json!({"handle": "claude-1", "prompt": "- more"})).ok()["alias"], "claude-2");
    assert_contains(client.call("diff", json!({"handle": "claude-2"})).text, &["+++ b/one", "+++ b/two"]);
    let stat = client.call("diff", json!({"handle": "claude-2", "stat": true})).ok();
    assert_eq!(column(&stat["files"], "path"), ["one", "two"]);

    world.write("repo/two", "mine\n");
    let refused = client.call("apply", json!({"handle": "claude-2"})).fails("apply_conflict");
    assert_eq!(column(&refused["conflicts"], "path"), ["two"]);
    client.call("apply", json!({"handle": "claude-2", "paths": ["one"], "check": true})).ok();
    assert!(!world.repo.join("one").exists());
    client.call("apply", json!({"handle": "claude-2", "paths": ["one"]})).ok();
    assert_eq!(world.read("one") + &world.read("two"), "1\nmine\n");
    assert_eq!(client.call("runs", json!({"limit": 5})).text.lines().count(), 2);
}

#[test]
fn a_run_is_steered_and_a_cap_is_checked() {
    let world = World::new();
    world
        .agent("claude", r#"ready; read -r line; printf '%s\n' "$line" | sed 's/^{/{"isReplay":true,/'; answer heard"#);
    let mut client = Client::new(&world);
    client.call("run", task("work", json!({"detach": true, "maxTokens": 1000}))).ok();
    world.ready();
    assert_eq!(client.call("steer", json!({"handle": "claude-1", "message": "left"})).ok()["method"], "in_turn");
    assert!(client.call("wait", json!({"handle": "claude-1"})).text.starts_with("heard"));
    client.call("run", task("work", json!({"engine": "cursor", "maxCost": 1}))).fails("unsupported_cap");
}

#[test]
fn each_kind_of_answer_comes_first() {
    let world = World::with_agent();
    let mut client = Client::with(&world, "--wait 600 --cwd src");
    assert_eq!(client.call("run", task("call", json!({"engine": "auto,claude"}))).text.matches("done\n").count(), 2);
    assert!(client.call("run", task("call", json!({"pure": true}))).text.starts_with("done\n"));
    let failed = client.call("run", task("work", json!({"verify": "echo nope; false"}))).fails("verify_failed");
    assert_fields(&failed["verify"], json!({"outputTail": "nope"}));
    client.call("result", json!({"handle": "claude"})).fails("verify_failed");

    world.agent("claude", r#"answer 'So: {"n": 1}'"#);
    let structured = client.call("run", task("call", json!({"outputSchema": {"type": "object"}})));
    assert!(structured.text.starts_with("{\"n\":1}\n"), "{structured:?}");
    world.agent("claude", r#"answer "$(seq 9000)""#);
    let long = client.call("run", task("safe", json!({}))).ok();
    assert_contains(world.read(long["wholeAnswerAt"].as_str().unwrap()), &["\n4500\n"]);
}

#[test]
fn a_long_run_sends_progress_while_other_calls_are_served() {
    let world = World::with_agent();
    world.agent("claude", "use_tool 'make test'; hold; answer done");
    let mut client = Client::new(&world);
    let id = client.begin("run", task("work", json!({})));
    let progress = client.receive(|message| message["params"]["message"].to_string().contains("make test"));
    assert_fields(&progress, json!({"method": "notifications/progress"}));
    assert_fields(&progress["params"], json!({"progressToken": "token"}));
    assert_eq!(client.call("runs", json!({"active": true})).ok()["alias"], "claude-1");
    world.release();
    assert_eq!(Said::of(&client.response(id)).ok()["status"], "succeeded");
}

#[test]
fn a_cancelled_call_gets_no_answer_and_its_run_goes_on() {
    let world = World::with_agent();
    world.agent("claude", "hold; answer done");
    let mut client = Client::new(&world);
    let id = client.begin("run", task("work", json!({})));
    client.receive(|message| message["method"] == "notifications/progress");
    client
        .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}).to_string());
    let wait = client.begin("wait", json!({"handle": "claude-1"}));
    world.release();
    let next = client.receive(|message| message.get("id").is_some());
    assert_eq!((&next["id"], &Said::of(&next).ok()["status"]), (&json!(wait), &json!("succeeded")));
}

#[test]
fn each_version_of_the_protocol_is_spoken() {
    let world = World::with_agent();
    let mut client = Client::new(&world);
    let mut ask = |method: &str, mut params: Value, version: Option<&str>| {
        if let Some(version) = version {
            let capabilities = json!({"roots": {}});
            params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": capabilities});
        }
        let id = client.ask(method, params);
        client.response(id)
    };
    for (asked, agreed) in [("2024-11-05", "2024-11-05"), ("2026-07-28", "2025-11-25"), ("2099-01-01", "2025-11-25")] {
        assert_eq!(ask("initialize", json!({"protocolVersion": asked}), None)["result"]["protocolVersion"], agreed);
    }
    let new = Some("2026-07-28");
    assert_contains(&ask("server/discover", json!({}), new)["result"]["supportedVersions"], &["2026-07-28"]);
    assert_fields(&ask("tools/list", json!({}), new)["result"], json!({"resultType": "complete", "ttlMs": 0}));
    assert_eq!(ask("tools/list", json!({}), Some("2099-01-01"))["error"]["code"], -32022);
    let question = ask("tools/call", json!({"name": "runs"}), new)["result"].take();
    assert_fields(
        &question,
        json!({"resultType": "input_required", "inputRequests": {"roots": {"method": "roots/list"}}}),
    );
    let again =
        json!({"name": "runs", "requestState": question["requestState"], "inputResponses": {"roots": {"roots": []}}});
    assert_fields(&ask("tools/call", again, new)["result"], json!({"resultType": "complete", "isError": false}));
}

#[test]
fn a_long_run_gives_its_handle_back_and_outlives_the_server() {
    let world = World::with_agent();
    world.agent("claude", "hold; answer done");
    let mut client = Client::with(&world, "--wait 1");
    assert_contains(&client.call("run", task("work", json!({}))).ok()["next"], &["wait"]);
    kill_process_group(Pid::from_child(&client.server), Signal::KILL).unwrap();

    let mut client = Client::new(&world);
    assert_contains(&client.call("wait", json!({"handle": "claude-1", "timeout": 1})).ok()["next"], &["wait"]);
    client.call("run", task("work", json!({"detach": true}))).ok();
    assert_eq!(client.call("cancel", json!({"handle": "claude-2"})).ok()["status"], "cancelled");
    world.release();
    assert!(client.call("wait", json!({"handles": ["claude-1"]})).text.starts_with("done\n"));

    drop(client.server.stdin.take());
    assert!(eventually("the server to end", || client.server.try_wait().unwrap()).success());
}

#[test]
fn a_pure_call_has_a_handle_too() {
    let world = World::with_agent();
    world.write("home/.claude/keep", "");
    world.claude("until [ -e ~/.claude/go ] || [ ! -d ~ ]; do sleep 0.02; done; answer done");
    let started = Client::with(&world, "--wait 0").call("run", task("call", json!({"pure": true}))).ok();
    assert_eq!(started["alias"], "claude-1");
    world.write("home/.claude/go", "");
    assert!(
        Client::new(&world).call("wait", json!({"handle": "claude-1", "timeout": 600.0})).text.starts_with("done\n")
    );
}

#[test]
fn no_reply_outgrows_a_clients_limit() {
    let world = World::with_agent();
    world.agent("claude", r#"for n in $(seq 1500); do seq 20 >a-file-with-a-long-name-$n; done; answer "$(seq 9000)""#);
    let mut client = Client::new(&world);
    client.call("run", task("work", json!({"isolation": "worktree"}))).ok();
    world.agent("claude", r#"answer "$(seq 9000)""#);
    for (tool, arguments, told) in [
        ("run", task("call", json!({"engine": "claude,claude,claude"})), "wholeAnswerAt"),
        ("diff", json!({"handle": "claude-1"}), "this patch is cut"),
        ("diff", json!({"handle": "claude-1", "stat": true}), "filesOmitted"),
        ("apply", json!({"handle": "claude-1", "check": true}), "Omitted"),
        ("run", task("call", json!({"x".repeat(200_000): 1})), "unknown_input_key"),
    ] {
        let reply = client.call(tool, arguments).text;
        assert!(reply.len() <= 60_000 && reply.contains(told), "{tool}: {} bytes, wanting {told}", reply.len());
    }
}

#[test]
fn the_clients_roots_give_the_default_folder() {
    let world = World::with_agent();
    world.agent("claude", "echo x >>made; answer done");
    world.write("an app/keep", "");
    let [app, repo, gone] =
        ["an%20app", "repo", "gone"].map(|name| json!({"uri": format!("file://{}/{name}", world.root.display())}));
    let mut client = Client::offering(&world, "--wait 600", json!({"roots": {"listChanged": true}}));
    // The server starts in the repository.
    for (roots, made) in [(json!([gone, app]), "../an app/made"), (json!([app, repo]), "made")] {
        let id = client.begin("run", task("work", json!({})));
        let question = client.receive(|message| message["method"] == "roots/list");
        client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": roots}}).to_string());
        Said::of(&client.response(id)).ok();
        assert_eq!(world.read(made), "x\n");
    }
}

#[test]
fn a_silent_client_is_waited_for_once_and_relative_paths_start_there() {
    let world = World::with_agent();
    world.agent("claude", "answer '[1]'");
    world.write("app/s.json", r#"{"type": "array"}"#);
    world.write("app/role.md", "Be picky.");
    let mut client = Client::offering(&world, "--wait 600", json!({"roots": {}}));
    assert_eq!(client.call("runs", json!({})).text, "none");
    let started = std::time::Instant::now();
    assert_eq!(client.call("runs", json!({})).text, "none");
    assert!(started.elapsed().as_secs() < 4);
    // An answer, however late, makes it worth waiting for again.
    client.begin("runs", json!({}));
    let question = client.receive(|message| message["method"] == "roots/list");
    client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}}).to_string());
    let ping = client.ask("ping", json!({}));
    client.response(ping);
    for (tool, arguments) in [
        ("run", task("call", json!({"outputSchema": "s.json", "role": "role.md"}))),
        ("resume", json!({"handle": "claude-1"})),
        ("result", json!({"handle": "claude-2", "cwd": "."})),
    ] {
        let id = client.begin(tool, arguments);
        let question = client.receive(|message| message["method"] == "roots/list");
        let roots = json!([{"uri": format!("file://{}/app", world.root.display())}]);
        client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": roots}}).to_string());
        Said::of(&client.response(id)).ok();
    }
    assert!(world.aliases().is_empty());
}

#[test]
fn an_unknown_method_is_not_repeated_whole() {
    let world = World::new();
    let mut client = Client::new(&world);
    let id = client.ask(&"x".repeat(100_000), json!({}));
    let response = client.response(id);
    assert!(response["error"]["code"] == -32601 && response.to_string().len() < 1000);
}

#[test]
fn a_number_is_whole_with_or_without_its_point_and_a_fraction_is_refused_plainly() {
    let world = World::with_agent();
    world.run("runs --limit 1.0").ok();
    let mut client = Client::new(&world);
    for (tool, arguments) in [("run", task("safe", json!({"timeout": 120.5}))), ("wait", json!({"timeout": 120.5}))] {
        assert_contains(client.call(tool, arguments).text, &["120.5", "expected a whole number"]);
    }
}

#[test]
fn malformed_input_is_refused_and_the_server_goes_on() {
    let world = World::with_agent();
    let mut client = Client::new(&world);
    for line in [&b"not json"[..], b"", b"{}", b"[1]", b"\xff\xfe", b"{\"jsonrpc\":\"2.0\",\"id\":", &[b'['; 100_000]] {
        client.send(line);
    }
    for (method, params) in [
        ("no/such", json!({})),
        ("tools/call", json!({"name": "nothing"})),
        ("tools/call", json!({"name": "run", "arguments": [1]})),
    ] {
        let id = client.ask(method, params);
        assert!(client.response(id)["error"]["code"].is_i64());
    }
    client.send(r#"{"jsonrpc":"2.0","id":999,"method":"no/such","params":{"prompt":"hi \ud83d"}}"#);
    assert!(client.response(999)["error"]["code"].is_i64());
    for (tool, arguments, error) in [
        ("apply", json!({"handle": "claude-1", "paths": []}), "invalid_input_json"),
        ("run", json!({}), "invalid_engine"),
        ("run", task("review", json!({})), "invalid_mode"),
        ("run", task("safe", json!({"detach": "yes"})), "invalid_input_json"),
        ("run", task("safe", json!({"cwd": "absent"})), "invalid_cwd"),
        ("run", task("safe", json!({"engine": "codex"})), "missing_binary"),
        ("wait", json!({}), "missing_handle"),
        ("wait", json!({"handle": "claude-1", "timeout": u64::MAX}), "unknown_handle"),
        ("result", json!({"handle": 1}), "invalid_input_json"),
        ("cancel", json!({"handle": "--group=g"}), "unknown_handle"),
        ("diff", json!({"handle": "a\0b"}), "unknown_handle"),
        ("runs", json!({"limit": 0}), "invalid_option_value"),
        ("engines", json!({"all": true}), "invalid_input_json"),
    ] {
        client.call(tool, arguments).fails(error);
    }
    let slip = client.call("run", task("safe", json!({"timout": 5}))).fails("unknown_input_key");
    assert_contains(&slip["nextActions"], &["timeout"]);
    assert_eq!(world.starts("claude"), 0);
    client.call("run", task("call", json!({}))).ok();
}

#[test]
fn a_person_who_starts_it_is_told_what_it_is_for() {
    let world = World::with_agent();
    assert_contains(screen(&world, "mcp", &[], "no cue"), &["mcp add delegate"]);
    assert_eq!(world.text(&["mcp"]).code, 2);
}
