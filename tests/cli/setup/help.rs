//! Help, slips, completions, the man page, and the descriptions for programs.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, column, field, finish, installed, list, text, words};

#[test]
fn bare_help_fits_a_screen_and_help_all_has_every_command() {
    let world = World::with_agent();
    let overview = world.text(&[]).stdout;
    assert!(overview.lines().count() <= 23 && overview.lines().all(|line| line.len() <= 80), "{overview}");
    for line in ["-h", "--help", "help"] {
        assert_eq!(world.text(&[line]).stdout, overview);
    }
    let overview = world.text(&words("help --all")).stdout;
    for name in list(&world.run("help").ok()["subcommands"]) {
        let name = text(name);
        assert!(overview.split([' ', ',', '\n']).any(|word| word == name), "{name} is not in {overview}");
    }
}

#[test]
fn every_command_has_examples_and_each_parses() {
    let world = installed();
    let commands = [list(&world.run("describe").ok()["commands"]), &[world.run("help").ok()]].concat();
    let mut examples = Vec::new();
    for command in &commands {
        assert!(!list(&command["examples"]).is_empty() && field(command, "summary") != "", "{command}");
        examples.extend(list(&command["examples"]).iter().map(text));
    }
    examples.sort();
    examples.dedup();
    // Inside a broker with no limits, every command that parses is refused.
    for example in examples {
        let line = example.replacen("delegate", "DELEGATE_BROKERED=1 delegate --json", 1);
        let error = text(&finish(world.command("/bin/sh").args(["-c", &line])).object()["error"]);
        assert_eq!(error, "escalation_refused", "{example}");
    }
}

#[test]
fn help_is_about_what_was_named_however_it_is_asked_for() {
    let world = World::with_agent();
    world.config(&json!({"engines": {"mine": {"argv": ["cat"]}}}));
    for (line, usage) in [
        ("mine --help", "delegate mine safe|work|call"),
        ("--group mine mine call x -h", "delegate mine safe|work|call"),
        ("help mine safe", "delegate mine safe|work|call"),
        ("auto safe --help", "delegate auto safe|work|call"),
        ("codex,pi:m --help", "delegate codex,pi:m safe|work|call"),
        ("help devin", "delegate devin work|call"),
        ("claude safe runs --help", "delegate claude safe|work|call"),
        ("followup --help", "delegate resume [HANDLE]"),
        ("worktree remove x --force --help", "delegate worktree remove"),
        ("--cwd runs config", "delegate config"),
    ] {
        assert_contains(world.text(&words(line)).stdout, &[&format!("Usage: {usage}"), "Examples:\n  delegate "]);
    }
    assert!(world.text(&words("help codex")).stdout.contains("--fast"));
    assert!(!world.text(&words("help claude")).stdout.contains("--fast"));
}

#[test]
fn help_under_json_is_data() {
    let world = World::with_agent();
    let help = world.run("help worktree remove").ok();
    assert_fields(&help, json!({"command": "worktree remove", "name": "remove"}));
    assert!(column(&help["options"], "name").contains(&"--keep-branch".to_owned()));
    assert_eq!(world.json(&["help", "worktree remove"]).ok(), help);
    assert_eq!(world.run("worktree remove --help").ok(), help);
}

#[test]
fn a_slip_gets_what_was_meant_and_no_wild_guess() {
    let world = World::with_agent();
    world.config(&json!({"engines": {"gemini": {"argv": ["cat"]}}}));
    for (line, code, hint) in [
        ("doctr", "unknown_subcommand", "Did you mean doctor?"),
        ("Codex safe x", "unknown_subcommand", "Did you mean codex?"),
        ("gemni call x", "unknown_subcommand", "Did you mean gemini?"),
        ("atuo safe x", "unknown_subcommand", "Did you mean auto?"),
        ("explain this", "unknown_subcommand", "delegate safe"),
        ("wokr x", "unknown_subcommand", "Did you mean work?"),
        ("kill", "unknown_subcommand", "Did you mean cancel? Stop"),
        ("stop", "unknown_subcommand", "Did you mean cancel?"),
        ("ls", "unknown_subcommand", "Did you mean runs? List"),
        ("status", "unknown_subcommand", "Did you mean ps?"),
        ("show x", "unknown_subcommand", "Did you mean snapshot?"),
        ("__engines", "unknown_subcommand", "delegate help"),
        ("skill instal", "unknown_subcommand", "Did you mean install?"),
        ("config erase", "unknown_config_action", "set, get"),
        ("worktree", "missing_worktree_action", "delegate help worktree"),
        ("worktree remove --froce", "unknown_option", "delegate help worktree remove"),
        ("--model m gemini call x", "unknown_option", "Put --model after the engine"),
        ("help config chek", "unknown_help_topic", "Did you mean check?"),
        ("models --live", "missing_engine", "delegate help models"),
        ("doctor cluade", "invalid_engine", "Did you mean claude?"),
        ("completions zhs", "invalid_option_value", "delegate help completions"),
    ] {
        assert_contains(&world.run(line).fails(2, code)["nextActions"], &[hint]);
    }
    world.json(&["Look, then fix: the parser"]).fails(2, "unknown_subcommand");
}

#[test]
fn text_that_starts_with_a_dash_is_no_option() {
    let world = World::with_agent();
    world.config(&json!({"engines": {"mine": {"argv": ["cat"]}}}));
    for prompt in ["- fix this", "-h is odd", "--json is broken", "---\ntitle: x", "--a b=c"] {
        assert_eq!(
            world.json(&["mine", "call", "so", prompt, "--timeout", "80", "too"]).answer(),
            format!("so {prompt} too")
        );
    }
    world.json(&["claude", "work", "- one", "--key", "- k", "--verify=test -e a.txt"]).ok();
    world.json(&["resume", "claude", "- two"]).ok();
    assert_contains(world.prompt("claude"), &["- two"]);
    world.json(&["claude", "work", "x", "--verfy=make test"]).fails(2, "unknown_option");
    world.json(&["runs", "- x"]).fails(2, "unknown_option");
}

#[test]
fn completions_offer_the_commands_and_auto() {
    let world = installed();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert_contains(world.text(&["completions", shell]).stdout, &["auto", "worktree", "reasoning-effort"]);
    }
    let script = r#"eval "$(delegate completions bash)"
        offer() { COMP_WORDS=(delegate "$@"); COMP_CWORD=$#; _delegate delegate "${!#}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}"; }
        offer claude wo; offer au; offer worktree rem; offer auto safe --det; offer _"#;
    let offered = finish(world.command("bash").args(["-c", script]));
    assert_eq!(offered.stdout, "work\nauto\nremove\n--detach\n\n", "{offered:?}");
}

#[test]
fn the_man_page_has_each_command_and_one_engine_for_all() {
    let page = World::with_agent().text(&["man"]).stdout;
    assert_contains(
        &page,
        &[".TH delegate 1", ".SS \"delegate auto\"", ".SS \"delegate config check\"", r"\-\-verify"],
    );
    assert!(!page.contains(".SS \"delegate codex\""));
}

#[test]
fn describe_and_agent_help_are_whole_and_small() {
    let world = World::with_agent();
    world.config(&json!({"engines": {"mine": {"argv": ["cat"]}}}));
    let (summary, guide) = (world.run("describe --summary"), world.text(&["agent-help"]).stdout);
    assert!(summary.stdout.len() < 6000 && guide.len() < 8000, "{summary:?} {guide}");
    let summary = summary.ok();
    assert!(list(&summary["engines"]).contains(&json!("mine")));
    for option in list(&summary["launchOptions"]).iter().chain(list(&summary["globalOptions"])) {
        assert_contains(&guide, &[&text(option)]);
    }
    assert_contains(&guide, &["--fast", "--pure", "worktree remove [HANDLE", "124"]);
    assert!(column(&world.run("describe").ok()["commands"], "command").contains(&"workflow run".to_owned()));
}
