//! Command lines that are refused before anything starts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, finish, words};

const REFUSALS: &str = r"
    unknown_subcommand             clade safe x
    unknown_option                 claude safe look --modle m
    unknown_option                 --nope runs
    unknown_help_topic             help nothing
    unknown_config_action          config erase
    unknown_profile                --auth-profile nobody claude safe x
    unknown_handle                 snapshot claude-7
    unknown_handle                 run-output ../../a.txt
    unknown_handle                 wait claude
    unknown_handle                 cancel del_20200101T000000Z_abcdef
    unexpected_argument            runs extra
    missing_engine                 dry-run
    missing_mode                   claude
    missing_droid_args             droid
    missing_prompt                 claude safe
    missing_prompt_file            claude safe --prompt-file
    missing_model                  claude safe x --model
    invalid_model                  claude safe x --model=
    missing_cwd                    runs --cwd
    missing_isolation_value        claude safe x --isolation
    missing_handle                 snapshot
    missing_handle                 wait
    missing_tail                   run-output claude --tail
    invalid_engine                 dry-run nobody safe x
    invalid_mode                   claude review x
    invalid_model                  claude safe x --model=--yolo
    invalid_alias                  droid nobody safe x
    invalid_cwd                    --cwd a.txt claude safe x
    invalid_isolation              --isolation total claude safe x
    invalid_group                  --group a/b runs
    invalid_harness                runs --harness nobody
    invalid_timeout                claude safe x --timeout 0
    invalid_timeout                claude safe x --timeout -3
    invalid_timeout                claude safe x --timeout 1.5
    invalid_timeout                claude safe x --timeout 99999999999999999999
    invalid_timeout                wait claude --timeout -3
    invalid_option_value           runs --limit 0
    invalid_option_value           runs --limit -1
    invalid_option_value           run-output claude --tail -5
    invalid_run_args               run
    invalid_option_combination     runs --active --stale
    invalid_option_combination     run-output claude --raw --tail 3
    invalid_option_combination     codex safe x --fast --no-fast
    invalid_option_combination     claude work x --read-only
    invalid_option_combination     claude call x --isolation none
    invalid_option_combination     claude call x --progress
    invalid_option_combination     --cwd src claude call x
    invalid_option_combination     --pass-through claude work x
    ambiguous_prompt_source        claude safe x --prompt-file a.txt
    ambiguous_prompt_source        claude safe - and -
    ambiguous_snapshot_target      snapshot claude-1 --latest claude
    ambiguous_run_output_target    run-output claude-1 --latest claude
    prompt_file_not_found          claude safe --prompt-file absent
    prompt_file_not_found          claude safe --prompt-file src
    input_json_not_found           run --input-json absent
    output_schema_not_found        codex safe x --output-schema absent
    invalid_output_schema          codex safe x --output-schema a.txt
    unsupported_mode               devin safe x
    unsupported_fast               claude safe x --fast
    unsupported_agent              claude safe x --agent plan
    invalid_output_schema          pi call x --output-schema a.txt
    unsupported_pure_call          codex call x --pure
    unsupported_reasoning_effort   kimi safe x --reasoning-effort high
    unsupported_reasoning_effort   claude safe x --reasoning-effort heroic
    pure_conflicts_group           --group g claude call x --pure
    pure_conflicts_read_only       claude call x --pure --read-only
    model_conflict                 droid quick safe x --model m
    slash_passthrough_unsupported  kimi safe /review
    no_matching_runs               snapshot --latest claude
    no_matching_runs               wait --group nobody
    windows_path                   --cwd C:\Users\me runs
    windows_path                   claude safe --prompt-file D:/task.md
    windows_path                   run --input-json \\server\share\run.json";

#[test]
fn each_refusal_has_its_code_and_a_next_step_and_starts_nothing() {
    let world = World::new();
    world.claude("touch ~/started");
    let mut wrong = Vec::new();
    for row in REFUSALS.trim().lines().map(words) {
        let output = world.json(&row[1..]);
        let refusal = output.object();
        if output.code != 2 || refusal["error"] != row[0] || !refusal["nextActions"][0].is_string() {
            wrong.push(format!("{row:?}: {refusal}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(!world.home.join("started").exists());
    world.assert_nothing_recorded();
}

#[test]
fn a_slip_is_answered_on_stderr_with_what_was_meant() {
    let world = World::new();
    for (line, code, hint) in [
        ("cluade safe x", "unknown_subcommand: ", "Did you mean claude?"),
        ("claude saef x", "invalid_mode: ", "Did you mean safe?"),
        ("claude safe x --modle m", "unknown_option: ", "Did you mean --model?"),
        ("claude safe explain ls -la", "unknown_option: ", "put -- before the prompt"),
        ("claude safe explain --force", "unknown_option: ", "put -- before the prompt"),
        ("claude safe explain --mode", "unknown_option: ", "put -- before the prompt"),
        ("--group runs claude safe x --nope", "unknown_option: ", "delegate help claude"),
        ("--model m claude safe x", "unknown_option: ", "Put --model after"),
        (r"--cwd C:\code runs", "windows_path: ", r#"wslpath -u "C:\\code""#),
    ] {
        let output = world.text(&words(line));
        assert!(output.code == 2 && output.stdout.is_empty(), "{output:?}");
        assert!(output.stderr.starts_with(code) && output.stderr.contains(hint), "{line}: {output:?}");
    }
}

#[test]
fn help_and_version_succeed_and_are_one_object_under_json() {
    let world = World::new();
    for line in ["", "-h", "help", "help codex safe", "claude safe look --help", "config init --help"] {
        let output = world.text(&words(line));
        assert!(output.code == 0 && output.stdout.contains("Usage:"), "{line}: {output:?}");
        world.run(line).ok();
    }
    assert_eq!(world.text(&["--version"]).stdout.trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn an_argument_that_is_not_utf8_is_refused() {
    let world = World::new();
    finish(world.delegate(&words("--json claude safe")).arg(OsStr::from_bytes(b"caf\xe9"))).fails(2, "invalid_prompt");
}

#[test]
fn a_missing_harness_exits_3_and_names_its_config_key() {
    let world = World::new();
    for binary in ["not-installed", world.repo.join("a.txt").to_str().unwrap()] {
        world.config(&json!({"pi": {"binary": binary}}));
        let refusal = world.run("pi safe x").fails(3, "missing_binary");
        assert_fields(&refusal, json!({"binary": binary, "configKey": "pi.binary", "promptDelivery": "refused"}));
    }
}

#[test]
fn a_harness_that_cannot_be_executed_never_got_the_prompt() {
    let world = World::new();
    let script = world.write("bin/pi", "#!/no/such/interpreter\n");
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    let run = world.run("pi work x").fails(2, "child_launch_failed");
    assert_fields(&run, json!({"status": "failed", "promptDelivery": "refused", "completionReportWritten": true}));
}

#[test]
fn windows_git_under_wsl_is_named_as_the_cause() {
    let world = World::new();
    world.harness("git.exe", "exit 1");
    std::fs::copy(world.bin.join("git.exe"), world.root.join("git.exe")).unwrap();
    std::fs::remove_file(world.bin.join("git")).unwrap();
    symlink(world.root.join("git.exe"), world.bin.join("git")).unwrap();
    let output = finish(world.delegate(&words("--json claude safe x")).env("WSL_DISTRO_NAME", "Ubuntu"));
    assert_contains(&output.fails(2, "windows_git_in_wsl")["nextActions"], &["inside WSL"]);
}
