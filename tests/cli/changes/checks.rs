//! `--verify` and `--forbid-commit`.

use crate::support::work::*;
use crate::support::{World, assert_absent, assert_contains, can_confine, column, eventually, strings, warnings};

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
fn what_the_check_rewrites_lands_and_what_it_leaves_lying_does_not() {
    let world = world_with("echo mine | tee notes old-report");
    let check = "seq 99999; echo c | tee -a n b.txt report old-report .env; rm -f notes";
    let passed = launch(&world, "echo x >n", &["--isolation", "worktree", "--verify", check]).ok();
    let tail = passed["verify"]["outputTail"].as_str().unwrap();
    assert!(tail.len() < 10_000 && tail.ends_with("99999\nc"));
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["b.txt", "n"]);
    assert_eq!(world.read("n"), "x\nc\n");
    assert_eq!(changed(&resume(&world, "")), "M b.txt, A n");
    world.run("apply claude").ok();
    assert_eq!(world.sh("cat notes old-report"), "mine\nmine\n");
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
    world.sh("git config filter.x.clean 'sh ./filter'");
    let plant = "echo 'touch ~/escaped; cat' >filter; echo '* filter=x' >.gitattributes; echo x >n";
    assert_eq!(changed(&launch(&world, plant, &[]).ok()), "A .gitattributes, A filter, A n");
    assert!(!world.home.join("escaped").exists());
}

#[test]
fn a_filter_that_hangs_cannot_outlast_the_timeout_for_long() {
    let world = World::new();
    let plant = "git config filter.x.clean 'sleep 600'; echo 'n filter=x' >.gitattributes; echo x >n";
    let ended = launch(&world, plant, &["--timeout", "3", "--no-confine"]).object();
    assert!(ended["ok"] == false && ended.to_string().contains("could not be saved"), "{ended}");
    assert_eq!(world.read("n"), "x\n");
}

/// Its claude adds a line to `n` on each turn.
fn counting_world() -> World {
    let world = World::new();
    world.agent("claude", "session s-1; echo x >>n; answer done");
    world
}

#[test]
fn a_failed_check_goes_back_to_the_agent_until_it_passes() {
    for has_session in [true, false] {
        let world = counting_world();
        world.config(&serde_json::json!({"claude": {"noSessionPersistence": !has_session}}));
        let check = "echo only $(wc -l <n) lines; touch report; [ $(wc -l <n) = 3 ]";
        let passed = world
            .json(&["claude", "work", "count sheep", "--isolation", "worktree", "--verify", check, "--retries", "5"])
            .ok();
        assert_eq!(column(&passed["attempts"], "error"), ["verify_failed", "verify_failed", "null"]);
        assert_eq!(passed["attempts"][1]["verify"]["outputTail"], "only 2 lines");
        assert_eq!(changed(&passed), "A n");
        let prompt = world.prompt("claude");
        assert!(prompt.contains("only 2 lines") && prompt.contains("count sheep") != has_session, "{prompt}");
    }
}

#[test]
fn retries_end_when_they_run_out_or_cannot_help() {
    for (agent, check, starts, words) in [
        ("echo x >>n", "false", 3, "exited with 1"),
        ("echo x >n", "false", 2, "exited with 1"),
        ("echo x >>n", "no-such-check --all", 1, "could not start"),
        ("echo x >>n", "./a.txt", 1, "could not start"),
        ("echo x >>n", "sh missing.sh", 1, "could not start"),
        ("echo x >>n", "if then", 1, "could not start"),
        ("echo x >>n", "sh -c missing-in-the-code", 3, "exited with 127"),
    ] {
        let world = World::new();
        world.agent("claude", &format!("session s-1; {agent}; answer done"));
        let failed =
            world.json(&["claude", "work", "x", "--verify", check, "--retries", "2"]).fails(1, "verify_failed");
        assert_eq!(world.starts("claude"), starts, "{check}");
        assert_contains(&failed["message"], &[words]);
    }
    World::new().run("claude work x --retries 1").fails(2, "invalid_option_combination");
}

#[test]
fn verify_checks_the_worktree_as_it_is_now_and_that_is_what_lands() {
    let world = counting_world();
    let failed = world
        .json(&["claude", "work", "x", "--isolation", "worktree", "--verify", "grep hand n"])
        .fails(1, "verify_failed");
    assert_contains(&world.run("apply claude --check").ok()["warnings"], &["failed its check"]);
    world.run("verify claude").fails(1, "verify_failed");
    world.sh(&format!("echo hand >>{}/n", failed["executionCwd"]));
    assert_eq!(world.run("verify claude").ok()["alias"], "verify-2");
    world.json(&["verify", "claude-1", "echo tidy >>b.txt; touch report"]).ok();
    assert_eq!(world.starts("claude"), 1);
    assert_absent(&world.run("apply claude").ok(), &["warnings"]);
    assert_eq!(world.sh("cat n b.txt; ls report 2>/dev/null || :"), "x\nhand\nb\ntidy\n");

    let resumed = world.run("resume claude more").ok();
    assert_eq!(
        (resumed["resumedBy"].as_str(), resumed["verify"]["command"].as_str()),
        (Some("session"), Some("grep hand n"))
    );
    world.run("claude work x").ok();
    world.run("verify claude").fails(2, "missing_check");
}

#[test]
fn a_subfolder_has_the_check_and_gives_its_instructions() {
    let mut world = counting_world();
    world.sh("mkdir -p src/deep; echo 'Use tabs.' >src/AGENTS.md; echo secret >../key.md; ln -s ../../../key.md src/deep/CLAUDE.md");
    world.repo.push("src/deep");
    let made = world.run("claude work x --isolation worktree --verify pwd").ok();
    world.repo = world.root.join("repo");
    assert!(world.prompt("claude").contains("Use tabs.") && !world.prompt("claude").contains("secret"));
    for run in [made, world.run("resume claude more").ok(), world.run("verify claude").ok()] {
        assert_eq!(run["verify"]["outputTail"].as_str(), folder(&run).join("src/deep").to_str());
    }
}

#[test]
fn a_check_that_the_agent_has_weakened_is_pointed_out() {
    let state = r#"mkdir tests; echo : | tee check.sh tests/a.py tests/b.py; echo '{"scripts": {"test": "t"}}' >package.json
        git add -A; git commit -qm tests"#;
    for (script, check, wanted) in [
        ("echo true >check.sh", "sh check.sh", "the agent changed the check's own script: check.sh"),
        (": >tests/a.py", "true", "the agent deleted test files: tests/a.py"),
        ("echo true >check.sh", "sh -c 'sh check.sh'", "the agent changed the check's own script: check.sh"),
        ("rm tests/a.py", "true", "the agent deleted test files: tests/a.py"),
        (
            r#"echo '{"scripts": {}}' >package.json"#,
            "true || npm test",
            "the agent changed the check's own script: package.json",
        ),
        (
            r#"echo '{"scripts": {"test": "t"}, "version": "2"}' >package.json; mv tests/a.py tests/c.py"#,
            "true || npm test",
            "",
        ),
    ] {
        assert_eq!(warnings(&launch(&world_with(state), script, &["--verify", check]).ok()), wanted);
    }
}

#[test]
fn a_failed_check_prints_a_short_tail() {
    let printed = World::new().text(&["claude", "work", "x", "--verify", "seq 500; false"]).stderr;
    assert!(printed.contains("\n500\n") && printed.lines().count() < 25, "{printed}");
}

#[test]
fn a_check_that_takes_the_work_away_does_not_destroy_it() {
    let world = World::new();
    let made = launch(
        &world,
        "echo x | tee n b.txt",
        &["--isolation", "worktree", "--verify", "git clean -qfd; git checkout -q ."],
    )
    .ok();
    let warning = warnings(&made);
    assert_eq!(
        world.sh(&format!("git apply '{}'; cat n b.txt", warning.split_once("which are in ").unwrap().1)),
        "x\nx\n"
    );
}

#[test]
fn a_check_in_place_vouches_only_for_the_runs_own_work() {
    let world = World::new();
    launch(&world, "echo broken >b.txt", &["--verify", "test -e mended"]).fails(1, "verify_failed");
    world.sh("touch mended");
    world.run("verify claude").ok();
    assert_contains(&world.run("apply claude --branch b").ok()["warnings"], &["failed its check"]);
    world.run("undo claude").ok();
    world.run("verify claude").fails(2, "changes_unavailable");
}

#[test]
fn what_one_check_leaves_does_not_help_the_next() {
    for (check, places) in [
        ("test -f gen || { touch gen; false; }", &[&[][..], &WORKTREE][..]),
        ("test -d new || { mkdir -p new/deep; touch new/deep/.env; false; }", &[&[], &WORKTREE]),
        ("grep -q more notes || { echo more >>notes; false; }", &[&WORKTREE]),
        ("test ! -e notes || { rm notes; false; }", &[&WORKTREE]),
    ] {
        for place in places {
            let world = counting_world();
            world.sh("echo mine >notes");
            let line = [&["claude", "work", "x", "--retries", "1", "--verify", check], *place].concat();
            assert_eq!(changed(&world.json(&line).fails(1, "verify_failed")), "A n", "{check}");
            for line in ["verify claude", "verify claude", "resume claude more"] {
                world.run(line).fails(1, "verify_failed");
            }
        }
    }
}

#[test]
fn a_later_check_still_has_builds_set_ups_and_what_the_agent_took_over() {
    let world = World::new();
    let first = "mkdir target node_modules; touch target/o node_modules/m edited added reports/r";
    launch(&world, "", &["--isolation", "worktree", "--setup", "mkdir reports", "--verify", first]).ok();
    claude_does(&world, "echo x >edited; git add added");
    let second = "ls target/o node_modules/m edited added prepared reports && ! ls reports/r";
    world.json(&["verify", "claude", "touch edited added"]).ok();
    let resumed = world.json(&["resume", "claude", "more", "--verify", "true"]).ok();
    assert_eq!(changed(&resumed), "A added, A edited");
    world.json(&["resume", "claude", "more", "--setup", "touch prepared", "--verify", second]).ok();
    world.run("verify claude").ok();
}

#[test]
fn in_place_a_file_that_appeared_during_a_check_is_not_lost_to_the_next() {
    let world = World::new();
    launch(&world, "echo x >n", &["--verify", "mkdir d; echo mine >d/notes"]).ok();
    world.json(&["verify", "claude", "test ! -e d/notes"]).ok();
    assert_eq!(world.read("d/notes"), "mine\n");
}

#[test]
fn after_a_verify_the_work_keeps_its_agents_name() {
    let world = World::new();
    in_worktree(&world, "echo x >n");
    assert_contains(&world.run("verify claude true").ok()["nextActions"], &["apply claude-1"]);
    for line in ["diff claude", "apply claude", "apply verify-1 --branch b", "undo claude"] {
        let done = world.run(line).ok();
        assert!(done["alias"] == "claude-1" && !done["message"].to_string().contains("verify"), "{done}");
    }
}

#[test]
fn a_check_that_could_not_start_is_no_verdict_on_the_work() {
    let world = world_with("");
    launch(&world, "echo n >n", &["-w", "--verify", "true"]).ok();
    world.run("verify claude no-such-command").fails(1, "verify_failed");
    assert_eq!(warnings(&world.run("apply claude").ok()), "");

    launch(&world, "echo m >m", &["-w", "--verify", "no-such-command"]).fails(1, "verify_failed");
    assert_contains(warnings(&world.run("apply claude-2").ok()), &["was not checked"]);
}
