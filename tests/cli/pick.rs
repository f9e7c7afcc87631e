//! Best of N.

use serde_json::json;

use crate::support::mcp::Client;
use crate::support::work::folder;
use crate::support::{World, assert_contains, assert_fields, of_runs, words};

/// What its claude does depends on its model. The check is that `out` starts with 1.
fn world() -> World {
    let world = World::new();
    world.mark("keep");
    world.agent(
        "claude",
        r#"for word; do [ "$last" != --model ] || model=$word; last=$word; done
        case $model in
        long) seq 9 >out ;; short) seq 2 >out ;; wrong) echo 0 >out ;; idle) ;; slow) hold; seq 1 >out ;;
        judge) label=$(printf %s "$prompt" | awk '/^patch-[0-9]+:/ { label = $1 } /^\+9$/ { print label }' | tr -d :)
            answer "{\"winner\": \"$label\", \"reason\": \"$label is whole\"}"; exit ;;
        *) exit 7 ;;
        esac; answer done"#,
    );
    world
}

fn contest(models: &str, options: &str) -> Vec<String> {
    let engines = Vec::from_iter(models.split(',').map(|model| format!("claude:{model}"))).join(",");
    let line = [&engines, "work", "count", "--verify", "[ ! -e out ] || grep -qx 1 out", "--group", "g"];
    line.into_iter().chain(words(options)).map(str::to_owned).collect()
}

fn launch(world: &World, models: &str, options: &str) -> crate::support::Output {
    world.json(&Vec::from_iter(contest(models, options).iter().map(String::as_str)))
}

#[test]
fn the_smallest_that_passed_with_a_change_wins_and_the_others_can_be_dropped() {
    let world = world();
    let all = launch(&world, "long,wrong,idle,short", "--pick smallest").ok();
    assert_eq!(all["winner"], "claude-4");
    let compared = world.run("diff --group g").ok();
    assert_eq!((of_runs(&compared, "alias").len(), &compared["winner"]), (4, &all["winner"]));
    assert_contains(world.text(&words("diff --group g")).stdout, &["== claude-4 (winner) ==", "+9"]);

    let bystander = world.run("claude:long work x --isolation worktree --group g").ok();
    world.run("apply claude-5 --discard-others").fails(2, "invalid_option_combination");
    world.run("apply claude-4 --discard-others --check").ok();
    world.run("apply claude-3 --discard-others").ok();
    world.sh("echo mine >out");
    assert_ne!(world.run("apply claude-4 --discard-others").code, 0);
    assert!(folder(&all["runs"][0]).exists());
    world.sh("rm out");
    let applied = world.run("apply claude-4 --discard-others").ok();
    assert_eq!(Vec::from_iter(applied["discarded"].as_object().unwrap().keys()), ["claude-1", "claude-2", "claude-3"]);
    assert!(!folder(&all["runs"][0]).exists() && folder(&bystander).exists());
    assert_contains(&world.run("diff claude-1").ok()["patch"], &["+9"]);
}

#[test]
fn the_first_to_pass_cancels_the_rest_even_when_detached() {
    let attended = launch(&world(), "slow,long", "--pick first").ok();
    let world = world();
    launch(&world, "slow,long", "--pick first --detach").ok();
    for all in [attended, world.run("wait --group g").ok()] {
        assert_eq!(all["winner"], "claude-2");
        assert_eq!(of_runs(&all, "status"), ["cancelled", "succeeded"]);
    }
    launch(&world, "short,long", "--pick smallest --detach").ok();
    assert_eq!(world.run("wait --group g").ok()["winner"], "claude-3");
}

#[test]
fn a_judge_sees_the_passing_patches_with_no_names_and_is_asked_once_for_a_key() {
    let world = world();
    for _ in 0..2 {
        let all = launch(&world, "short,long,wrong", "--pick claude:judge --key k").ok();
        assert_fields(&all, json!({"winner": "claude-2", "winnerReason": "claude-2 is whole", "judge": "claude-4"}));
    }
    let prompt = world.prompt("claude");
    assert!(prompt.contains("count") && !prompt.contains("+0\n") && !prompt.contains("claude"), "{prompt}");
    assert_eq!(world.starts("claude"), 4);
}

#[test]
fn with_no_winner_it_fails_and_the_table_names_the_group() {
    for (models, rule) in [("wrong,idle", "first"), ("long,short", "claude:broken")] {
        let done = launch(&world(), models, &format!("--pick {rule}"));
        assert_fields(&done.object(), json!({"ok": false, "winner": null}));
        assert_eq!(done.code, 1);
    }
    let shown = world().text(&Vec::from_iter(contest("long,short", "--pick smallest").iter().map(String::as_str)));
    assert_contains(shown.stderr, &["group g\n", "claude-2 (winner)", "delegate apply claude-2 --discard-others"]);
}

#[test]
fn a_lead_agent_gets_the_winner_over_mcp() {
    let world = world();
    let task = json!({"engine": "claude:broken,claude:short", "mode": "work", "prompt": "x", "pick": "smallest"});
    let said = Client::new(&world).call("run", task);
    assert!(!said.is_error && said.text.contains(r#""winner":"claude-2""#), "{said:?}");
}

#[test]
fn it_needs_a_work_fan_out_and_a_rule_that_exists() {
    let world = world();
    world.run("claude work --pick first x").fails(2, "invalid_option_combination");
    world.run("claude,claude safe --pick first x").fails(2, "invalid_option_combination");
    world.run("claude,claude work --pick best x").fails(2, "invalid_engine");
    assert_eq!(world.starts("claude"), 0);
}
