//! Which kernel layer a run gets, how it is reported, and `--confine`.

use super::observe::{SAFE, replay};
use crate::support::{World, can_confine, has};

const OURS: &str = if cfg!(target_os = "macos") { "seatbelt" } else { "landlock" };

/// Adds a line to the file `../outside`, if it may.
fn try_outside(world: &World) -> String {
    format!("(echo x >>'{}/outside') 2>/dev/null", world.root.display())
}

fn reported(args: &[&str], sandbox: &str) {
    let world = World::new();
    if !can_confine() {
        return;
    }
    world.claude(&format!("{}; answer done", try_outside(&world)));
    assert_eq!(world.json(&[&["dry-run"], args].concat()).ok()["sandbox"], sandbox);
    assert_eq!(world.json(args).ok()["sandbox"], sandbox);
    assert_eq!(world.root.join("outside").exists(), sandbox == "none");
}

table! { reported:
    safe => &SAFE, OURS;
    work => &["claude", "work", "task"], "none";
    confined_work => &["claude", "work", "--confine", "task"], OURS;
    call => &["claude", "call", "task"], "none";
    confined_call => &["claude", "call", "--confine", "task"], OURS;
    read_only_call => &["claude", "call", "--read-only", "task"], OURS;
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

/// codex's own sandbox is turned off only under ours.
fn codex(probe_passes: bool, sandbox: &str, mode: &str) {
    let world = World::new();
    if !probe_passes {
        world.write("bin/codex.no-sandbox", "");
    }
    let note = r#"mkdir -p ~/.codex; echo "$*" >~/.codex/args"#;
    world.harness("codex", &format!("cat >/dev/null; {note}; {}; {}", try_outside(&world), replay("codex")));
    // Before the launch, so that no earlier probe is remembered.
    let foretold = world.json(&["dry-run", "codex", "safe", "review"]);
    let done = world.json(&["codex", "safe", "review"]);
    if !probe_passes && !can_confine() {
        assert_eq!(done.object()["error"], "sandbox_unavailable");
        return;
    }
    assert_eq!(done.ok()["sandbox"], sandbox);
    assert_eq!(foretold.ok()["sandbox"], sandbox);
    assert!(world.sh("cat ~/.codex/args").contains(&format!("--sandbox {mode}")));
    // The stand-in has no sandbox of its own, which shows that the two are not stacked.
    assert_eq!(world.root.join("outside").exists(), probe_passes);
}

table! { codex:
    codex_keeps_its_own_where_that_starts => true, "native", "read-only";
    codex_gets_ours_where_its_own_does_not => false, OURS, "danger-full-access";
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
