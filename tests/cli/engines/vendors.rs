//! What vendors say to real accounts, as their binaries and public reports have it.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, finish, versioned, warnings};

/// Makes `binary` a stand-in that prints these events and exits with `code`.
fn replay(world: &World, binary: &str, events: &[Value], code: u8) {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    let file = world.write(&format!("bin/{binary}.events"), &lines);
    world.harness(binary, &format!("listen >/dev/null; cat '{}'; exit {code}", file.display()));
}

/// Makes `engine` fail with `report`, in its own way.
fn fail_with(world: &World, engine: &str, report: &str) {
    let event = match engine {
        "claude" => json!({"type": "result", "subtype": "success", "is_error": true, "result": report}),
        "codex" => json!({"type": "turn.failed", "error": {"message": report}}),
        "droid" | "grok" => json!({"type": "error", "message": report}),
        "opencode" => json!({"type": "error", "error": {"name": "APIError", "data": {"message": report}}}),
        "pi" | "omp" => {
            json!({"type": "message_end", "message": {"role": "assistant", "stopReason": "error", "errorMessage": report}})
        }
        _ => {
            let lead = if engine == "kimi" { "error: failed to run prompt: " } else { "" };
            let file = world.write("bin/report", format!("{lead}{report}\n"));
            let binary = if engine == "cursor" { "cursor-agent" } else { engine };
            return world.harness(binary, &format!("cat '{}' >&2; exit 1", file.display()));
        }
    };
    replay(world, engine, &[event], 1);
}

fn claude_says(id: &str, text: &str) -> Value {
    json!({"type": "assistant", "message": {"id": id, "model": "m-1", "content": [{"type": "text", "text": text}]}})
}

/// Engine, `failureKind`, whether it has a time of reset, and the report.
const REPORTS: &str = r#"
    claude   usage_limit    -    API Error: 400 You're out of extra usage.
    claude   usage_limit    at   You've hit your session limit · resets 3pm (UTC)
    claude   usage_limit    -    Your usage allocation has been disabled by your admin
    claude   auth           -    Your organization has disabled Claude subscription access for Claude Code
    claude   auth           -    AWS credentials expired or invalid
    claude   harness_error  -    Prompt is too long
    codex    auth           -    Your access token could not be refreshed because your refresh token was revoked.
    codex    auth           -    Missing environment variable: `OPENAI_API_KEY`.
    codex    usage_limit    at   You’ve hit your usage limit. Try again at 6:30 PM.
    codex    usage_limit    -    You hit your spend cap set in your workspace.
    codex    usage_limit    -    unexpected status 402 Payment Required
    codex    harness_error  -    Selected model is at capacity. Please try a different model.
    cursor   usage_limit    -    ActionRequiredError: You're out of usage. Switch to Auto.
    cursor   usage_limit    at   ActionRequiredError: Weekly usage limit reached. It resets in 5 days.
    cursor   auth           -    Error: Authentication required. Please run 'agent login' first.
    devin    usage_limit    -    Error: Your weekly usage quota has been exhausted: {"errorKind": "resource_exhausted"}
    devin    usage_limit    at   Error: Reached overall message rate limit. Your limit will reset in 10 minutes.
    devin    usage_limit    -    Error: Monthly ACU limit reached
    droid    usage_limit    at   402 {"detail":"You've reached your 5-hour standard usage limit (resets in 1h 48min)."}
    grok     usage_limit    -    API error (status 403 Forbidden): Your team has used all available credits.
    grok     usage_limit    -    You’ve reached your free Grok Build usage limit for now.
    grok     usage_limit    -    You’ve hit the rate limit for your plan. Upgrade your account or try again later.
    grok     usage_limit    -    Grok Build usage balance exhausted
    grok     auth           -    Run `grok login` to re-authenticate.
    kimi     usage_limit    -    provider.auth_error: 403 You've reached your usage limit for this billing cycle.
    kimi     usage_limit    -    provider.api_error: 402 We're unable to verify your membership benefits.
    kimi     auth           -    auth.login_required: Run /login to go on
    opencode usage_limit    -    Free usage exceeded, subscribe to Go
    omp      usage_limit    at   429 Slow down retry-after-ms=7200000
    pi       usage_limit    at   You have hit your ChatGPT usage limit (plus plan). Try again in ~42 min.
    pi       auth           -    OAuth refresh failed for anthropic: {"error": "invalid_grant"}"#;

#[test]
fn each_vendors_limits_and_dead_logins_are_told_apart_in_whole_sentences() {
    let world = World::new();
    for row in REPORTS.trim().lines() {
        let words: Vec<&str> = row.split_whitespace().collect();
        fail_with(&world, words[0], &words[3..].join(" "));
        let run = world.json(&[words[0], "call", "x"]).object();
        assert_eq!((&run["failureKind"], run["resetsAt"].is_string()), (&json!(words[1]), words[2] == "at"), "{row}");
        assert!(!run["message"].as_str().unwrap().contains('{'), "{run}");
    }
}

#[test]
fn claudes_code_and_its_limit_event_count_for_more_than_its_wording() {
    let world = World::new();
    let failure = |code: &str| {
        let mut message = claude_says("1", "Not today.");
        message["error"] = code.into();
        let limit = json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 4_000_000_000_u32}});
        replay(
            &world,
            "claude",
            &[limit, message, json!({"type": "result", "is_error": true, "result": "Not today."})],
            1,
        );
        world.run("claude call x").object()
    };
    assert_fields(&failure("rate_limit"), json!({"failureKind": "usage_limit", "resetsAt": "2096-10-02T07:06:40Z"}));
    assert_fields(&failure("oauth_org_not_allowed"), json!({"failureKind": "auth"}));
}

#[test]
fn claudes_limit_event_explains_a_failure_in_any_words_but_the_agents_own_words_explain_none() {
    let world = World::new();
    for time in [json!(4_000_000_000.5), json!(4_000_000_000_000_u64)] {
        let limit = json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": time}});
        replay(&world, "claude", &[limit, json!({"type": "result", "is_error": true, "result": "Not now."})], 1);
        assert_eq!(world.run("claude call x").fails(1, "usage_limit")["resetsAt"], "2096-10-02T07:06:40Z");
    }
    let words = "I fixed the rate limit code.";
    let ending = json!({"type": "result", "subtype": "error_max_turns", "is_error": true, "result": words});
    replay(&world, "claude", &[claude_says("1", words), ending], 1);
    assert_contains(&world.run("claude call x").fails(1, "child_failed")["message"], &["maximum of turns"]);
}

#[test]
fn a_failure_that_only_repeats_the_agent_is_classed_by_its_status_alone() {
    let world = World::new();
    let words = "I hit the rate limit in the tests, and the usage limit too.";
    let tool = json!({"type": "assistant", "message": {"id": "1", "content": [{"type": "tool_use", "name": "Read"}]}});
    for (status, kind) in [(None, "harness_error"), (Some(500), "harness_error"), (Some(429), "usage_limit")] {
        let ending = json!({"type": "result", "is_error": true, "api_error_status": status, "result": words});
        replay(&world, "claude", &[claude_says("1", words), tool.clone(), ending], 1);
        assert_eq!(world.run("claude call x").object()["failureKind"], kind);
    }
    for (engine, binary) in [("claude", "claude"), ("cursor", "cursor-agent")] {
        for (result, kind) in [(words, "harness_error"), ("You've hit your usage limit.", "usage_limit")] {
            let ending = json!({"type": "result", "is_error": true, "result": result});
            replay(&world, binary, &[claude_says("1", words), ending], 1);
            assert_eq!(world.json(&[engine, "call", "x"]).object()["failureKind"], kind, "{engine}");
        }
    }
}

#[test]
fn devins_notice_on_stdout_is_classed_and_an_answer_about_limits_is_not() {
    let world = World::new();
    let ending_with = |text: &str, code: u8| {
        let file = world.write("bin/printed", format!("Let me look.\n{text}\n\n"));
        world.harness("devin", &format!("cat '{}'; exit {code}", file.display()));
        world.run("devin call x").object()
    };
    for (kind, text) in [
        ("usage_limit", "Your weekly usage quota has been exhausted. Visit https://example.com to buy more."),
        ("usage_limit", "Reached overall message rate limit. Your limit will reset in 10 minutes."),
        ("usage_limit", "\x1b[31mMonthly ACU limit reached\x1b[0m"),
        ("usage_limit", "You’ve reached your usage limit for this month.\n\nUpgrade to go on."),
        ("usage_limit", "Error: Quota exhausted\nPlease try again later."),
        ("auth", "Not logged in. Run `devin auth login`."),
        ("harness_error", "I added a test for when the usage limit is reached."),
        ("harness_error", "Rate limit exceeded errors are now retried."),
        ("harness_error", "Your rate limit code is fine."),
        ("harness_error", "```\nYou've hit your usage limit.\n```"),
        ("harness_error", "Usage limit reached.\nThat is the new message."),
    ] {
        assert_eq!(ending_with(text, 1)["failureKind"], kind, "{text}");
    }
    assert!(ending_with("Usage limit reached.\nTry again in an hour.", 1)["resetsAt"].is_string());
    assert_eq!(ending_with("Usage limit reached.", 0)["ok"], true);
}

#[test]
fn a_limit_that_extra_usage_covers_does_not_date_another() {
    let world = World::new();
    let limit = json!({"status": "rejected", "resetsAt": 4_000_000_000_u32, "isUsingOverage": true});
    let busy = json!({"type": "result", "is_error": true, "api_error_status": 429, "result": "Busy."});
    replay(&world, "claude", &[json!({"type": "rate_limit_event", "rate_limit_info": limit}), busy], 1);
    assert!(world.run("claude call x").fails(1, "usage_limit")["resetsAt"].is_null());
}

#[test]
fn a_harness_that_would_sleep_through_a_long_limit_is_stopped() {
    let world = World::new();
    let retry = json!({"type": "system", "subtype": "api_retry", "error_status": 429, "error": "rate_limit", "retry_delay_ms": 3_600_000});
    world.claude(&format!("echo '{retry}'; exec sleep 300"));
    assert!(world.run("claude call x").fails(1, "usage_limit")["resetsAt"].is_string());
}

#[test]
fn a_message_in_parts_is_whole_and_an_error_after_the_turn_is_a_warning() {
    let world = World::new();
    let tokens = |input| json!({"inputTokens": input, "outputTokens": 5, "cacheReadInputTokens": 500, "cacheCreationInputTokens": 9000});
    let good = json!({"type": "result", "result": "First part.", "total_cost_usd": 0.5, "usage": {"input_tokens": 10},
        "modelUsage": {"m-1": tokens(10), "of-a-sub-agent": tokens(20)}});
    let late = json!({"type": "result", "subtype": "error_during_execution", "num_turns": 0, "total_cost_usd": 0,
        "usage": {"input_tokens": 0}, "modelUsage": {}, "errors": ["Only prompt commands are supported"]});
    let said = [claude_says("1", "Looking."), claude_says("2", "First part."), claude_says("2", "Second part.")];
    replay(&world, "claude", &[&said[..], &[good, late]].concat(), 1);
    let run = world.run("claude call x").ok();
    assert_fields(&run, json!({"text": "First part.\nSecond part.", "modelUsed": "m-1"}));
    let usage = json!({"inputTokens": 19_030, "outputTokens": 10, "cachedTokens": 1000, "cacheWriteTokens": 18_000, "costUsd": 0.5});
    assert_fields(&run["usage"], usage);
    assert_contains(warnings(&run), &["Only prompt commands"]);
}

#[test]
fn an_error_that_opencode_recovered_from_is_a_warning_though_it_exits_1() {
    let world = World::new();
    let tokens = json!({"input": 1, "output": 2, "reasoning": 4, "cache": {"read": 10, "write": 100}});
    let events = [
        json!({"type": "error", "error": {"name": "ContextOverflowError"}}),
        json!({"type": "text", "part": {"text": "done"}}),
        json!({"type": "step_finish", "part": {"reason": "stop", "tokens": tokens}}),
    ];
    replay(&world, "opencode", &events, 1);
    let run = world.run("opencode call x").ok();
    assert_contains(warnings(&run), &["ContextOverflowError"]);
    assert_fields(&run["usage"], json!({"inputTokens": 111, "outputTokens": 6}));
}

#[test]
fn cursors_and_groks_other_events_are_known() {
    let world = World::new();
    let denied = json!({"shellToolCall": {"result": {"isBackground": false, "permissionDenied": {"command": "rm x"}}}});
    let events = [
        json!({"type": "system", "subtype": "init", "model": "Composer"}),
        json!({"type": "tool_call", "subtype": "completed", "tool_call": denied}),
        claude_says("", "It is"),
        json!({"type": "connection", "subtype": "reconnecting"}),
        json!({"type": "retry", "subtype": "starting", "attempt": 1}),
        claude_says("", "It is wh"),
        json!({"type": "interaction_query", "subtype": "response", "result": {"rejected": {}}}),
        claude_says("", "ole."),
        json!({"type": "result", "usage": {"inputTokens": 1, "cacheReadTokens": 10, "cacheWriteTokens": 100}}),
    ];
    replay(&world, "cursor-agent", &events, 0);
    let run = world.run("cursor call x").ok();
    assert_fields(&run, json!({"text": "It is whole.", "deniedTools": ["shell"], "modelUsed": "Composer"}));
    assert_eq!((&run["usage"]["inputTokens"], warnings(&run).contains("decoded")), (&json!(111), false));

    let compaction = ["started", "failed", "completed"].map(|stage| json!({"type": format!("auto_compact_{stage}")}));
    let turn = [
        json!({"type": "tool_call", "toolCallId": "1", "toolName": "spawn_subagent"}),
        json!({"type": "text", "data": "from the sub-agent"}),
        json!({"type": "tool_call_update", "toolCallId": "1", "status": "completed"}),
        json!({"type": "text", "data": "done"}),
        json!({"type": "end"}),
    ];
    replay(&world, "grok", &[&compaction[..], &turn].concat(), 0);
    let run = world.run("grok call x").ok();
    assert_eq!((&run["text"], warnings(&run).contains("decoded")), (&json!("done"), false));
}

#[test]
fn another_program_of_the_same_name_is_sent_no_prompt() {
    let world = World::new();
    versioned(&world, "agent", "grok 1.0.41 (0000000)", r#"[ -z "$(cat)" ] || touch ~/prompted"#);
    assert_contains(
        &world.run("cursor work x").fails(3, "missing_binary")["message"],
        &["not Cursor Agent", "grok 1.0.41"],
    );
    assert_contains(world.run("doctor cursor").object().to_string(), &["not Cursor Agent"]);
    world.config(&json!({"auto": ["cursor", "claude"], "cursor": {"argvPrefix": ["agent"]}}));
    assert_eq!(world.run("auto call x").ok()["engine"], "claude");

    replay(&world, "cursor-agent", &[json!({"type": "result", "result": "from cursor"})], 0);
    assert_eq!(world.run("cursor call x").ok()["text"], "from cursor");
    assert!(!world.home.join("prompted").exists());
}

#[test]
fn kimis_usage_model_and_session_come_from_its_files_even_after_a_failure() {
    let world = World::new();
    let line = |kind: &str, time: u64| json!({"type": kind, "time": time, "model": "k3", "usage": {"inputOther": 1, "inputCacheRead": 10}});
    let (past, future) = (1, 9_000_000_000_000);
    let lines = [
        json!({"created_at": future}),
        line("usage.record", past),
        line("llm.request", future),
        line("usage.record", future),
    ];
    let folder = world.home.join(".kimi-code/sessions/s");
    for agent in ["main", "agent-0"] {
        world.write(
            &format!("home/.kimi-code/sessions/s/agents/{agent}/wire.jsonl"),
            lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
    }
    let index = format!(r#"{{"sessionId":"s-1","sessionDir":"{}","workDir":"%s"}}"#, folder.display());
    let hostile = format!("mkdir {0}/agents/x; mkfifo {0}/agents/x/wire.jsonl", folder.display());
    world.harness("kimi", &format!(r#"printf '{index}' "$PWD" >~/.kimi-code/session_index.jsonl; {hostile}; exit 1"#));
    let run = world.run("kimi work x").fails(1, "child_failed");
    assert_fields(&run, json!({"sessionId": "s-1", "modelUsed": "k3"}));
    assert_fields(&run["usage"], json!({"inputTokens": 22, "cachedTokens": 20}));
}

#[test]
fn droids_log_explains_a_turn_that_was_ended_while_it_retried_in_silence() {
    for (session, time, kind) in [
        ("25906fe8-b625-4f28-aee6-760639ee7980", "2126-12-31T11:20:00Z", "usage_limit"),
        ("25906fe8-b625-4f28-aee6-760639ee7980", "2026-12-31T11:00:00Z", "empty"),
        ("another", "2126-12-31T11:20:00Z", "empty"),
    ] {
        let world = World::new();
        let context = json!({"statusCode": 429, "tags": {"sessionId": session}});
        world.write(
            "home/.factory/logs/droid-log-single.log",
            format!("[{time}] WARN: [LLM] LLM error | Context: {context}\n"),
        );
        world.agent("droid", "play droid/http429");
        assert_eq!(world.run("droid call x").object()["failureKind"], kind);
    }
}

#[test]
fn opencode_is_not_run_without_a_config_that_may_name_the_users_provider() {
    let world = World::new();
    world.agent("opencode", "play opencode/text");
    let launch = |mode| {
        let config = r#"{"model": "mine/private" /* ours */}"#;
        finish(world.delegate(&["--json", "opencode", mode, "x"]).env("OPENCODE_CONFIG_CONTENT", config))
    };
    launch("safe").fails(2, "invalid_config");
    launch("work").ok();
}
