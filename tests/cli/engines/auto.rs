//! The engine `auto`.

use serde_json::json;

use crate::support::{CODEX, World, assert_contains, finish, inner, nesting, words};

#[test]
fn the_first_installed_engine_that_can_do_it_is_chosen_and_named() {
    let world = World::new();
    world.harness("codex", CODEX);
    for (order, options, chosen) in [
        (["pi", "claude", "codex"], "", "claude"),
        (["pi", "codex", "claude"], "", "codex"),
        (["claude", "pi", "codex"], "--fast", "codex"),
        (["codex", "pi", "claude"], "--pure", "claude"),
        (["mine", "codex", "claude"], "", "mine"),
    ] {
        let engines = json!({"mine": {"argv": ["cat"]}});
        world.config(&json!({"auto": order, "pi": {"binary": "/absent/pi"}, "engines": engines}));
        assert_eq!(world.run(&format!("auto call x {options}")).ok()["engine"], chosen);
        let said = world.text(&words(&format!("auto call x {options}"))).stderr;
        assert!(said.contains(chosen), "{said}");
    }
    world.run("auto call x --agent a").fails(2, "unsupported_agent");
}

#[test]
fn with_none_installed_the_error_says_how_to_get_one() {
    let world = World::new();
    std::fs::remove_file(world.bin.join("claude")).unwrap();
    let output = finish(world.delegate(&words("--json auto safe x")).env("PATH", &world.bin));
    assert_contains(&output.fails(3, "missing_binary")["nextActions"], &["npm"]);
}

#[test]
fn a_nested_run_chooses_among_the_engines_that_its_tree_allows() {
    let world = nesting(&[r#"echo '{"auto": ["codex", "claude"]}' >~/.delegate/config.json; nest auto call x"#]);
    world.harness("codex", CODEX);
    world.config(&json!({"limits": {"engines": ["claude"]}}));
    assert_eq!(inner(&world.run("claude work level0").ok())["engine"], "claude");
}

#[test]
fn auto_names_the_latest_run_that_it_chose_an_engine_for() {
    let world = World::new();
    world.claude("answer done");
    world.run("auto safe x").ok();
    world.run("claude safe x").ok();
    assert_eq!(world.run("snapshot auto").ok()["alias"], "claude-1");
}
