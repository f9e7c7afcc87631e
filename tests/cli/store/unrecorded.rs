//! Runs that leave no record: calls, and `--pass-through`.

use serde_json::json;

use crate::support::{World, assert_absent, assert_fields, of_runs, words};

#[test]
fn a_call_starts_in_an_empty_folder_and_is_recorded_only_in_a_group() {
    let world = World::new();
    world.claude(r#"answer "[$(ls -A)]""#);
    let run = world.run("claude call x").ok();
    assert_fields(&run, json!({"text": "[]", "textChars": 2, "status": "succeeded"}));
    assert_absent(&run, &["alias"]);
    world.assert_nothing_recorded();
    world.run("--group g claude call x").ok();
    assert_eq!(of_runs(&world.json(&["runs"]).ok(), "mode"), ["call"]);
}

#[test]
fn a_calls_files_are_kept_even_if_it_fails_and_its_answer_points_at_them() {
    let world = World::new();
    for exit_code in [0, 5] {
        world.claude(&format!(
            "mkdir out; echo chart >out/c.svg; mkfifo pipe; answer \"$PWD/out/c.svg\"; exit {exit_code}"
        ));
        let run = world.run("claude call x").object();
        assert_fields(&run, json!({"exitCode": exit_code, "preservedArtifacts": [run["text"]]}));
        let kept = run["text"].as_str().unwrap();
        assert!(kept.starts_with(world.repo.join(".delegate/artifacts").to_str().unwrap()), "{run}");
        assert_eq!(world.read(kept), "chart\n");
    }
    assert_eq!(world.sh("git status --porcelain -uall"), "");
}

#[test]
fn pass_through_gives_the_harnesss_own_output_and_exit_code() {
    let world = World::new();
    for exit_code in [0, 6] {
        world.claude(&format!(r"printf '\033[1mplain'; echo aside >&2; exit {exit_code}"));
        let output = world.text(&words("--pass-through claude safe x"));
        assert_eq!((output.code, output.stdout.as_str()), (exit_code, "\x1b[1mplain"));
        assert!(output.stderr.starts_with("aside\n"), "{output:?}");
    }
    world.assert_nothing_recorded();
    assert_eq!(world.text(&words("--pass-through claude safe x --timeout 9")).code, 2);
}
