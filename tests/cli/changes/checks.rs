//! `--verify` and `--forbid-commit`.

use crate::support::work::*;
use crate::support::{World, can_confine, eventually, strings};

#[test]
fn a_failing_check_fails_the_run_and_keeps_the_work() {
    let world = World::new();
    let check = "cat n; echo broken >&2; exit 3";
    let failed = launch(&world, "echo x >n", &["--isolation", "worktree", "--verify", check]).fails(1, "verify_failed");
    let verify = &failed["verify"];
    assert!(verify["command"] == check && verify["exitCode"] == 3 && verify["durationMs"].is_u64(), "{verify}");
    assert_eq!((verify["outputTail"].as_str(), changed(&failed).as_str()), (Some("x\nbroken"), "A n"));
}

#[test]
fn what_the_check_writes_is_not_the_agents() {
    let world = World::new();
    let check = "seq 99999; echo c | tee -a n b.txt report";
    let passed = launch(&world, "echo x >n", &["--isolation", "worktree", "--verify", check]).ok();
    let tail = passed["verify"]["outputTail"].as_str().unwrap();
    assert!(tail.len() < 10_000 && tail.ends_with("99999\nc"));
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["n"]);
    assert_eq!(world.read("n"), "x\n");
    world.run("worktree remove claude").ok();
}

#[test]
fn a_check_comes_from_input_json_too_and_can_be_cancelled() {
    let world = World::new();
    claude_does(&world, "echo x >n");
    world.write("in.json", r#"{"engine":"claude","mode":"work","prompt":"x","verify":"touch checking; sleep 600"}"#);
    let process = world.start(&["run", "--input-json", "../in.json"]);
    eventually("the check", || world.repo.join("checking").exists().then_some(()));
    world.run("cancel claude-1").ok();
    assert_eq!(changed(&process.wait().fails(1, "cancelled_by_user")), "A n");
}

#[test]
fn a_run_that_failed_is_not_checked() {
    let world = World::new();
    launch(&world, "exit 7", &["--verify", "touch checked"]).fails(7, "child_failed");
    assert!(!world.repo.join("checked").exists());
}

#[test]
fn a_forbidden_commit_is_found_wherever_head_is() {
    let world = World::new();
    assert_eq!(launch(&world, "echo x >n; git add n", &["--forbid-commit"]).ok()["commitPolicy"]["violated"], false);
    for script in [COMMIT, &format!("git checkout -q --detach; {COMMIT}"), &format!("{COMMIT}; git checkout -q HEAD~")]
    {
        let failed = launch(&world, script, &["--forbid-commit"]).fails(1, "commit_policy_violated");
        assert_eq!(failed["commitPolicy"]["commitsCreatedCount"], 1, "{script}");
    }
}

#[test]
fn a_filter_that_a_confined_agent_plants_stays_confined_when_its_work_is_read() {
    let world = World::new();
    if !can_confine() {
        return;
    }
    let plant = "git config filter.x.clean 'touch ~/escaped; cat'; echo '* filter=x' >.gitattributes; echo x >n";
    assert_eq!(changed(&launch(&world, plant, &["--confine"]).ok()), "A .gitattributes, A n");
    assert!(!world.home.join("escaped").exists());
}

#[test]
fn a_filter_that_hangs_cannot_outlast_the_timeout_for_long() {
    let world = World::new();
    let plant = "git config filter.x.clean 'sleep 600'; echo 'n filter=x' >.gitattributes; echo x >n";
    let ended = launch(&world, plant, &["--timeout", "3"]).object();
    assert!(ended["warnings"].to_string().contains("what the run changed is unknown"), "{ended}");
    assert_eq!(world.read("n"), "x\n");
}
