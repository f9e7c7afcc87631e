//! Anchored, reproduced, agreed and judged.

use serde_json::json;

use super::{REPRO, does, finds, world};
use crate::support::work::{SUBMODULES, tree};
use crate::support::{assert_contains, assert_fields, can_confine, column, list};

#[test]
fn a_quote_corrects_the_line_and_one_that_is_not_there_cannot_fail_the_review() {
    let world = world();
    world.write("home/secret", "canary\n");
    world.sh("ln -s ~/secret link");
    let absent = |file: &str| json!({"severity": "critical", "file": file, "quote": "canary", "title": file});
    let claims = ["add.sh", "link", "../home/secret", "no\nsuch", ""].map(absent);
    finds(&world, "claude", claims.into_iter().chain([json!({"file": "b/add.sh", "line": -40})]));
    let review = world.run("review --fail-on critical").ok();
    assert_fields(
        &review["findings"][0],
        json!({"id": 1, "file": "add.sh", "line": 2, "anchored": true, "evidence": "none"}),
    );
    assert_eq!(column(&review["findings"], "anchored")[1..], ["false"; 5]);
    let failed = world.run("review --fail-on high");
    assert_fields(&failed.object(), json!({"ok": false, "verdict": "findings"}));
    assert_eq!(failed.code, 1);
}

#[test]
fn a_repro_counts_if_it_fails_on_the_change_and_passes_on_the_base() {
    if !can_confine() {
        return;
    }
    let world = world();
    world.write("home/.ssh/id_ed25519", "canary");
    let escape = "cat ~/.ssh/id_ed25519; touch ~/escaped \"$DELEGATE_SOURCE_ROOT/escaped\"; true";
    let cases = [
        ("rm add.sh; touch left $TMPDIR/left", "not_reproduced"),
        ("test -e add.sh && test ! -e left && test ! -e $TMPDIR/left && test ! -e planted", "not_reproduced"),
        (&format!("echo wrong sum; {REPRO}"), "reproduced"),
        ("false", "not_reproduced"),
        (&format!("{REPRO} || sleep 300"), "not_reproduced"),
        (escape, "not_reproduced"),
        ("a\0b", "not_reproduced"),
        (" ", "none"),
    ];
    finds(
        &world,
        "claude",
        cases.iter().enumerate().map(|(n, (repro, _))| json!({"title": n.to_string(), "repro": repro})),
    );
    does(&world, "claude", "touch planted; echo 'echo 5' >add.sh");
    let before = tree(&world.repo);
    let review = world.run("review --idle-timeout 5").ok();
    let findings = &review["findings"];
    assert_eq!(column(findings, "evidence"), cases.map(|(_, evidence)| evidence));
    assert_eq!(findings[1]["trial"]["change"]["exitCode"], 0);
    assert_fields(&findings[2]["trial"]["change"], json!({"exitCode": 1, "output": "wrong sum"}));
    assert_contains(&findings[4]["trial"]["change"]["output"], &["ran out of time"]);
    assert!(!review.to_string().contains("canary") && !world.home.join("escaped").exists());
    assert_eq!(tree(&world.repo), before);
}

#[test]
fn edits_made_during_a_review_are_not_what_is_tried() {
    if !can_confine() {
        return;
    }
    let world = world();
    world.sh("git reset -q main");
    finds(&world, "claude", [json!({"repro": REPRO})]);
    does(&world, "claude", "ready; hold");
    let review = world.start(&["review"]);
    world.ready();
    world.sh("git checkout -q .; git gc -q --prune=now");
    world.release();
    assert_fields(&review.wait().ok()["findings"][0], json!({"anchored": true, "evidence": "reproduced"}));
}

#[test]
fn the_same_fault_is_one_finding_and_another_on_its_line_is_not() {
    let world = world();
    finds(
        &world,
        "a",
        [json!({"severity": "low"}), json!({"severity": "medium", "title": "Injection through an argument"})],
    );
    finds(&world, "b", [json!({"line": 9, "title": "The operands are subtracted", "body": "It should add."})]);
    let review = world.run("review --engine claude:a,claude:b").ok();
    let [first, second] = list(&review["findings"]) else { panic!("{review}") };
    assert_fields(first, json!({"severity": "high", "engines": ["claude:a", "claude:b"]}));
    assert_eq!(column(&first["alsoReported"], "body"), ["2 and 3 give -1."]);
    assert_fields(second, json!({"severity": "medium", "engines": ["claude:a"]}));
}

#[test]
fn a_reviewer_that_fails_leaves_the_review_incomplete() {
    let world = world();
    finds(&world, "a", [json!({})]);
    world.write("home/.claude/prose.json", "Looks good to me.");
    for (engines, findings) in [("claude,claude:prose", 0), ("claude:prose,claude:a", 1)] {
        let done = world.run(&format!("review --engine {engines}"));
        let review = done.object();
        assert_fields(&review, json!({"ok": false, "verdict": "incomplete"}));
        assert_eq!((done.code, list(&review["findings"]).len()), (1, findings));
    }
    let shown = world.text(&["review", "--engine", "claude,claude:prose", "--format", "markdown"]);
    assert!(shown.stdout.starts_with("## Review: incomplete\n") && shown.code == 1, "{shown:?}");
}

#[test]
fn what_a_judge_rejects_stays_only_in_json() {
    let world = world();
    finds(&world, "author", [json!({"title": "Imagined"}), json!({"severity": "low"})]);
    let verdict = |id, verdict| json!({"id": id, "verdict": verdict, "reason": "I looked."});
    let rules = |verdicts| world.write("home/.claude/judge.json", json!({"verdicts": verdicts}).to_string());
    rules(vec![verdict(1, "rejected"), verdict(2, "confirmed"), verdict(9, "rejected")]);
    let line = "review --engine claude:author --judge claude:judge --fail-on high";
    let review = world.run(line).ok();
    assert_eq!(review["findings"][0]["judgement"], json!({"verdict": "rejected", "reason": "I looked."}));
    assert!(world.prompt("claude").contains("Imagined") && !world.prompt("claude").contains("author"));
    let shown = world.text(&["wait", "review"]);
    assert!(!shown.stdout.contains("Imagined") && shown.stderr.contains("1 rejected by the judge"), "{shown:?}");
    rules(vec![verdict(1, "rejected")]);
    assert_eq!(world.run(line).object()["verdict"], "incomplete");
}

#[test]
fn repros_get_each_sides_submodules_and_the_changed_files_of_a_sparse_checkout() {
    if !can_confine() {
        return;
    }
    let world = world();
    world.sh(&format!(
        "{SUBMODULES}; git branch -f main; (cd sub; echo bad >s.txt; git commit -qam bad); echo bad >src/c.txt
        git rm -q b.txt; git commit -qam bump; git sparse-checkout set elsewhere"
    ));
    let claim = |title: &str, repro: &str| json!({"title": title, "repro": repro});
    let deletion = json!({"title": "c", "file": "b.txt", "quote": "b", "repro": "test -f b.txt"});
    finds(&world, "claude", [claim("a", "! grep bad sub/s.txt"), claim("b", "! grep bad src/c.txt"), deletion]);
    let findings = &world.run("review").ok()["findings"];
    assert_eq!(column(findings, "evidence"), ["reproduced"; 3]);
    assert_fields(&findings[2], json!({"anchored": true, "inDeletedFile": true}));
}
