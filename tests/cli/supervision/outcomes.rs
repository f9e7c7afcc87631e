//! How events, exit status and the agent's own report add up to success or failure.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, words};

const ERROR_RESULT: &str = r#"echo '{"type":"result","subtype":"success","is_error":true,"result":"it broke"}'"#;
const BARE_RESULT: &str = r#"echo '{"type":"result","subtype":"success","is_error":false,"result":""}'"#;

#[test]
fn a_failure_has_its_kind_its_real_cause_and_a_report() {
    let world = World::new();
    for (body, exit_code, error, kind, cause) in [
        (ERROR_RESULT, 1, "harness_error", "harness_error", "it broke"),
        ("", 1, "empty_result", "empty", "without an answer"),
        (&format!("say 'Let me look.'; use_tool ls; {BARE_RESULT}"), 1, "empty_result", "empty", "without an answer"),
        ("say 'Half of it'", 1, "harness_error", "harness_error", "before the end"),
        ("answer fine; echo 'Error: disk full' >&2; exit 7", 7, "child_failed", "harness_error", "disk full"),
        ("kill -9 $$", 137, "child_failed", "harness_error", "137"),
        ("echo 'no such flag'; exit 2", 2, "child_failed", "harness_error", "no such flag"),
        ("echo 'memory usage 429 MB' >&2; exit 1", 1, "child_failed", "harness_error", "429 MB"),
        ("echo 'Error: usage limit reached' >&2", 1, "usage_limit", "usage_limit", "usage limit reached"),
        ("echo 'Not logged in' >&2; exit 4", 4, "auth_failed", "auth", "Not logged in"),
        ("answer '**Status:** blocked\nNo database.'", 1, "agent_blocked", "agent_reported", "No database."),
        ("answer 'Status: failed\nTests are red.'", 1, "agent_failed", "agent_reported", "Tests are red."),
    ] {
        world.claude(body);
        let run = world.run("claude work x").fails(exit_code, error);
        assert_fields(&run, json!({"status": "failed", "failureKind": kind}));
        assert_contains(&run["message"], &[cause]);
        assert!(world.read(run["completionReportPath"].as_str().unwrap()).contains(cause), "{run}");
    }
}

#[test]
fn the_answer_is_found_among_preambles_small_talk_and_noise() {
    let world = World::new();
    let split =
        r#"printf '{"type":"result","is_error":false,"subtype":"success","result":"\303'; sleep 0.1; printf '\251"}'"#;
    for (body, answer) in [
        ("say 'Let me look.'; use_tool ls; answer Found.", "Found."),
        ("say 'Status: completed'; use_tool 'rm x'; answer Bye.", "Status: completed\n\nBye."),
        ("say 'Status: completed'", "Status: completed"),
        ("answer 'Error: 401 Unauthorized, rate limit'", "Error: 401 Unauthorized, rate limit"),
        ("echo 'warning: rate limit is near' >&2; answer Found.", "Found."),
        (r"printf '\377\000\n'; printf '\303(' >&2; answer Found.", "Found."),
        (split, "é"),
    ] {
        world.claude(body);
        assert_eq!(world.run("claude work x").answer(), answer);
    }
}

#[test]
fn a_later_report_supersedes_an_earlier_one() {
    let world = World::new();
    world.claude("say 'Status: completed'; use_tool 'make test'; answer 'Status: failed\nIt does not build.'");
    world.run("claude work x").fails(1, "agent_failed");
}

#[test]
fn a_review_that_says_failed_still_succeeds() {
    let world = World::new();
    world.claude("answer 'Status: failed\nThe change is wrong.'");
    assert_fields(&world.run("claude safe x").ok(), json!({"failureKind": null, "promptDelivery": "delivered"}));
}

#[test]
fn silent_work_succeeds_if_it_changed_files() {
    let world = World::new();
    world.claude(&format!("use_tool edit; echo new >new.txt; {BARE_RESULT}"));
    let run = world.run("claude work x").ok();
    assert_eq!(run["resultQuality"], "no_assistant_text");
    assert_contains(&run["warnings"], &["gave no answer"]);
}

#[test]
fn quality_warns_of_thin_answers_without_failing_them() {
    let world = World::new();
    for (mode, answer, quality) in [
        ("safe", "Fine.", "suspect_short"),
        ("safe", "Verdict: fine.", "ok"),
        ("work", "Fine.", "ok"),
        ("work", "The tests run in the background.", "housekeeping_noop"),
    ] {
        world.claude(&format!("answer '{answer}'"));
        let run = world.json(&["claude", mode, "x"]).ok();
        assert_fields(&run, json!({"resultQuality": quality, "completionReportSource": "child"}));
    }
}

#[test]
fn events_of_an_unknown_format_are_counted_and_shown() {
    let world = World::new();
    world.claude(r#"echo '{"type":"renamed"}'; echo banner; answer done"#);
    let run = world.run("claude call x").ok();
    assert_contains(
        &run["warnings"][0],
        &[r#"2 lines of claude's output could not be decoded, starting with: {"type""#],
    );
}

#[test]
fn a_long_answer_loses_its_middle_in_json_only() {
    let world = World::new();
    let answer = format!("start {} end", "é".repeat(40_000));
    world.claude(&format!("answer '{answer}'"));
    let run = world.run("claude work x").ok();
    assert_fields(&run, json!({"assistantTextChars": 40_010, "assistantTextTruncated": true}));
    let cut = run["assistantText"].as_str().unwrap();
    assert!(cut.starts_with("start") && cut.ends_with("end") && cut.chars().count() <= 30_000);
    for line in ["run-output claude-1", "claude work x"] {
        assert!(world.text(&words(line)).stdout.trim_end() == answer, "{line}");
    }
}

#[test]
fn an_answer_is_checked_against_its_schema() {
    let world = World::new();
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    world.write("repo/schema.json", schema.to_string());
    let launch = |answer: &str| {
        world.claude(&format!("answer '{answer}'"));
        world.run("claude call x --output-schema schema.json")
    };
    assert_eq!(launch(r#"{"n": 3}"#).ok()["structured"], json!({"n": 3}));
    for (answer, cause) in [(r#"{"n": "3"}"#, "#/n"), ("{}", "required"), ("It is 3.", "no JSON")] {
        let run = launch(answer).fails(1, "schema_mismatch");
        assert_fields(&run, json!({"failureKind": "schema", "text": answer}));
        assert_contains(&run["message"], &[cause]);
    }
}
