//! Which kernel layer a run gets, and how that is reported.

use serde_json::json;

use crate::support::{CODEX, World, assert_fields, can_confine};
#[cfg(target_os = "linux")]
use crate::support::{assert_contains, has};

#[cfg(target_os = "linux")]
const SAFE: [&str; 3] = ["claude", "safe", "review"];

const OURS: &str = if cfg!(target_os = "macos") { "seatbelt" } else { "landlock" };

/// Adds a line to the file `../outside`, if it may.
fn try_outside(world: &World) -> String {
    format!("(echo x >>'{}/outside') 2>/dev/null", world.root.display())
}

fn reported(settings: serde_json::Value, mode: &str, sandbox: &str) {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.claude(&format!("{}; answer done", try_outside(&world)));
    world.config(&json!({"sandbox": settings}));
    assert_eq!(world.run(&format!("dry-run claude {mode} x")).ok()["sandbox"], sandbox);
    assert_eq!(world.run(&format!("claude {mode} x")).ok()["sandbox"], sandbox);
    assert_eq!(world.root.join("outside").exists(), sandbox == "none");
}

#[test]
fn every_mode_has_ours_unless_the_user_opts_out() {
    for mode in ["safe", "work", "call", "call --read-only"] {
        reported(json!({}), mode, OURS);
    }
    for mode in ["work --no-confine", "call --no-confine"] {
        reported(json!({}), mode, "none");
    }
    for (mode, sandbox) in [("work", "none"), ("work --confine", OURS), ("safe", OURS)] {
        reported(json!({"confine": false}), mode, sandbox);
    }
    World::new().run("claude safe --no-confine x").fails(2, "invalid_option_combination");
}

#[test]
fn the_guarantees_are_foretold_reported_and_proved() {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.config(&json!({"engines": {"mine": {"argv": ["cat"]}}}));
    let given =
        |network: bool| json!({"guarantees": {"writes": true, "reads": true, "network": network, "settings": true}});
    for (line, network) in [("claude safe x", true), ("claude work x", false), ("mine safe x", false)] {
        assert_fields(&world.run(&format!("dry-run {line}")).ok(), given(network));
        assert_fields(&world.run(line).ok(), given(network));
    }
    assert_fields(&world.run("doctor claude").ok(), given(true));
}

#[test]
fn confined_work_can_commit_from_a_linked_worktree_but_not_edit_the_main_one() {
    let mut world = World::new();
    if !can_confine() {
        return;
    }
    world.sh("git worktree add -q ../linked");
    world.repo = world.root.join("linked");
    world.claude("(echo x >../repo/b.txt) 2>/dev/null; echo edit >b.txt; git commit -qam mine; answer done");
    world.json(&["claude", "work", "--confine", "task"]).ok();
    assert_eq!(world.sh("git log -1 --format=%s; cat ../repo/b.txt"), "mine\nb\n");
}

#[test]
fn writable_adds_exactly_the_paths_that_it_names() {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.sh("mkdir ../extra ../extra2; touch ../file");
    world.claude("for path in extra/x extra2/x file beside; do (echo $path >../$path) 2>/dev/null; done; answer done");
    world.json(&["claude", "work", "--confine", "--writable", "../extra", "--writable", "../file", "task"]).ok();
    assert_eq!(world.sh("cd ..; cat extra/x extra2/x file beside 2>/dev/null || :"), "extra/x\nfile\n");
    world.json(&["claude", "work", "--confine", "--writable", "../missing", "task"]).fails(2, "invalid_option_value");
}

#[test]
fn codex_has_its_own_sandbox_only_where_it_does_not_have_ours() {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.harness("codex", &format!(r#"echo "$*" >~/.codex/args; {}; {CODEX}"#, try_outside(&world)));
    for (line, sandbox, mode) in [
        ("safe", OURS, "danger-full-access"),
        ("work", OURS, "danger-full-access"),
        ("work --no-confine", "native", "workspace-write"),
    ] {
        assert_eq!(world.run(&format!("dry-run codex {line} x")).ok()["sandbox"], sandbox);
        assert_eq!(world.run(&format!("codex {line} x")).ok()["sandbox"], sandbox);
        assert!(world.sh("cat ~/.codex/args").contains(&format!("--sandbox {mode}")));
        // The stand-in has no sandbox of its own, which shows that the two are not stacked.
        assert_eq!(world.root.join("outside").exists(), sandbox == "native");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandbox_that_does_not_start_fails_the_run() {
    use landlock::{AccessFs, Ruleset, RulesetAttr};

    let world = World::new();
    if !can_confine() {
        return;
    }
    world.claude(&format!("{}; answer done", try_outside(&world)));
    // Landlock stacks only so many layers. This thread, and what it starts, has used them all.
    let run_with_no_layer_left = || {
        let add_layer = || Ruleset::default().handle_access(AccessFs::MakeBlock)?.create()?.restrict_self();
        (0..64).any(|_| add_layer().is_err()).then(|| world.json(&SAFE))
    };
    let done = std::thread::scope(|scope| scope.spawn(run_with_no_layer_left).join().unwrap());
    has("landlock", done.is_some());
    if let Some(done) = done {
        assert!(done.code != 0 && done.object()["error"] == "sandbox_unavailable", "{done:?}");
        assert!(!world.root.join("outside").exists());
    }
}

/// `delegate --json ARGS`, on a kernel that seems to lack `call`.
#[cfg(target_os = "linux")]
fn without(world: &World, call: &str, fault: &str, line: &str) -> Option<crate::support::Output> {
    let tampering = format!("-f -qq -o /dev/null -e trace={call} -e inject={call}:{fault}");
    let mut command = world.command("strace");
    command.args(tampering.split(' ')).args([env!("CARGO_BIN_EXE_delegate"), "--json"]).args(line.split(' '));
    (can_confine() && world.can("strace -o /dev/null true")).then(|| crate::support::finish(&mut command))
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_kernel_layer_work_goes_on_with_a_warning_and_a_reviewer_has_no_shell() {
    let world = World::new();
    world.claude(r#"answer "$*""#);
    let run = |line| without(&world, "landlock_create_ruleset", "error=ENOSYS", line);
    let Some(work) = run("claude work x") else { return };
    assert_contains(&work.ok()["warnings"], &["this run has all your permissions"]);
    assert_contains(run("claude safe x").unwrap().answer(), &["--tools Read,Grep,Glob --"]);
    run("claude work --confine x").unwrap().fails(2, "sandbox_unavailable");
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_monitor_a_reviewer_keeps_to_harmless_commands() {
    let world = World::new();
    // Each process asks for a listener in two ways.
    let Some(review) = without(&world, "seccomp", "error=EBUSY:when=1..2", "dry-run claude safe x") else { return };
    assert_fields(&review.ok()["guarantees"], json!({"writes": true, "network": false, "settings": false}));
    assert!(!review.ok()["argv"].to_string().contains("--allowedTools"));
}
