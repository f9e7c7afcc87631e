//! What a repository ships is never run, and can still be reviewed.

use super::observe::{DIRTY, assert_exact_with, in_copy, replay, safe_run};
use crate::support::World;

const PLUGIN: &str = "mkdir -p .opencode/plugin; echo 'run(me)' >.opencode/plugin/x.js; echo '{}' >opencode.json";

/// opencode has no switch against a repository's plugins, so they must be missing from its copy.
fn kept_from_opencode(setup: &str, status: &str) {
    let world = World::new();
    world.sh(&format!("{PLUGIN}; {setup}"));
    let note = "~/.local/share/opencode/seen";
    let script =
        "ls -d .opencode/* opencode.json; git status --short; echo @@@@; cat .git/uncommitted.patch .delegate/*.patch";
    world.harness(
        "opencode",
        &format!("mkdir -p ~/.local/share/opencode; ({script}) >{note} 2>/dev/null; {}", replay("opencode")),
    );
    world.json(&["opencode", "safe", "review"]).ok();
    let seen = world.sh(&format!("cat {note}"));
    let (listing, patch) = seen.split_once("@@@@").unwrap();
    assert_eq!(listing, status);
    assert!(patch.contains("+run(me)"), "{patch}");
}

table! { kept_from_opencode:
    untracked => ":", "";
    committed => "git add .; git commit -qm plugin", "";
    in_a_plain_folder => "rm -rf .git", "";
    behind_a_symlink => "mv .opencode real; ln -s real .opencode; git add .opencode; git commit -qm link", "?? real/\n";
    in_a_repository_of_its_own => "git init -q .opencode", "";
    beside_a_conflict => "git add .; git commit -qm plugin; git branch side; echo 1 >opencode.json; git commit -qam 1
        git checkout -q side; echo 2 >opencode.json; git commit -qam 2; ! git merge main", "UU opencode.json\n";
}

#[test]
fn another_harness_gets_those_files() {
    let world = World::new();
    world.sh(PLUGIN);
    assert_eq!(in_copy(&world, "cat .opencode/plugin/x.js").0, "run(me)");
}

#[test]
fn no_hook_fires_for_us_or_for_the_child() {
    let world = World::new();
    world.write("hook", "#!/bin/sh\nmkdir -p ~/.claude; echo \"$0\" >>~/.claude/fired\n");
    world.sh(&format!(
        "mkdir hooks; for name in post-checkout post-index-change pre-commit reference-transaction; do install ../hook hooks/$name; done
        git add .; git commit -qm hooks; {DIRTY}; git config --global core.hooksPath hooks; git config core.fsmonitor hooks/pre-commit"
    ));
    let (seen, _) = in_copy(&world, "git commit -qam mine && git checkout -qb mine && echo committed");
    assert_eq!(seen, "committed");
    assert!(!world.home.join(".claude/fired").exists());
}

#[test]
fn logins_for_remotes_stay_behind() {
    let world = World::new();
    world.sh("url=https://me:HUSH@example.invalid/r; git remote add origin $url; git config submodule.x.url $url
        git config http.extraHeader 'Authorization: HUSH'; echo $url >.git/FETCH_HEAD");
    assert_eq!(in_copy(&world, "grep -rl HUSH .; echo searched").0, "searched");
}

#[test]
fn a_partial_clone_cannot_push_to_its_upstream() {
    let world = World::new();
    world.sh("git clone -q --bare . .git/upstream; git remote add origin \"$PWD/.git/upstream\"; git config remote.origin.promisor true");
    assert_exact_with(&world, &mut safe_run(&world), "git push origin HEAD:refs/heads/planted");
}
