//! `runs`, `usage` and the live lines.

use serde_json::json;

use super::elsewhere;
use crate::support::{CODEX, Terminal, World, assert_contains, assert_fields, column, words};

const PAID: &str = r#"echo new >>a.txt; say done
    echo '{"type":"result","subtype":"success","result":"done","total_cost_usd":0.25,"usage":{"input_tokens":30,"output_tokens":5}}'"#;

#[test]
fn a_listing_tells_runs_apart_in_80_columns() {
    let world = World::new();
    world.claude(PAID);
    world.json(&["work", "--verify", "true", &format!("Mend the \x1b[2J解析器 {}", "long ".repeat(40))]).ok();
    elsewhere(&world, &["work", "Port the tests"]);
    let here = world.text(&["runs"]).stdout;
    assert_contains(&here, &["claude-1", "+1 -0", "pass", "$0.25", "Mend the 解析器"]);
    let all = world.text(&words("runs --all")).stdout;
    assert_contains(&all, &["other", "Port the tests", "repo", "Mend"]);
    assert!(
        !here.contains("Port") && (here + &all).lines().all(|line| unicode_width::UnicodeWidthStr::width(line) <= 80)
    );
    assert_eq!(world.run("runs --all").ok()["runs"][1]["checkPassed"], true);
}

#[test]
fn usage_totals_every_project_and_follows_the_records() {
    let world = World::new();
    world.claude(PAID);
    world.harness("codex", CODEX);
    world.run("claude work --verify true x").ok();
    world.run("codex work --verify false x").fails(1, "verify_failed");
    let other = elsewhere(&world, &["claude", "work", "x"]);
    let total = json!({"runs": 3, "tokens": 80, "costUsd": 0.5, "runsWithoutCost": 1, "checks": 2, "checksPassed": 1});
    for (by, rows) in [("engine", 2), ("repo", 2), ("model", 2)] {
        let usage = world.run(&format!("usage --since 7d --by {by}")).ok();
        assert_fields(&usage["total"], total.clone());
        assert_eq!(column(&usage["rows"], "key").len(), rows);
    }
    assert_contains(world.text(&["usage"]).stdout, &["$0.50", "1 of 2", "1 run reported no cost"]);
    assert_eq!(world.run("usage --since 2999-01-01").ok()["total"]["runs"], 0);
    world.run("usage --since soon").fails(2, "invalid_option_value");

    // What is remembered of them is never the truth.
    world.sh(&format!("rm -r ~/.delegate/store/*/runs/{}", other["runId"]));
    assert_eq!(world.run("usage").ok()["total"]["runs"], 2);
    world.sh("for file in $(find ~ -path '*/figures/*'); do truncate -s -9 $file; done");
    assert_eq!(world.run("usage").ok()["total"]["runs"], 2);
}

#[test]
fn live_lines_leave_no_fragment() {
    let world = World::new();
    world.agent("claude", &format!("use_tool 'make {}'; hold; answer done", "very-long ".repeat(30)));
    let mut terminal = Terminal::start(&mut world.delegate(&words("claude,claude safe x")));
    terminal.shows("Bash make");
    terminal.resize(24, 50);
    world.release();
    let (code, screen) = terminal.end();
    assert!(code == Some(0) && screen.contains("claude-2  succeeded") && !screen.contains("very-long"), "{screen}");
}
