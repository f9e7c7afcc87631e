//! Reads, writes, modes and variables.

use serde_json::json;

use super::{commands, said};
use crate::support::{assert_contains, finish, warnings, words};

const MODES: [&str; 5] = ["safe", "call --read-only", "call", "work", "work --isolation worktree"];
const SECRETS: [&str; 9] = [
    ".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".zsh_history", ".mozilla/profile/logins.json",
    ".codex/auth.json", ".gemini/oauth_creds.json", "elsewhere/key", ".delegate/config.work.json",
];

#[test]
fn neither_ring_reads_a_credential_or_a_record_in_any_mode() {
    let world = confined_world!("mkdir -p ~/.ssh; ln -s ~/elsewhere/key ~/.ssh/linked; echo plain >~/notes");
    SECRETS.iter().for_each(|path| _ = world.write(&format!("home/{path}"), "secret\n"));
    let script = format!("cd; cat notes {} $(find .delegate/store -name prompt*) 2>/dev/null", SECRETS.join(" "));
    for mode in MODES {
        assert_eq!(said(&world, mode, &script), "plain", "{mode}");
        world.claude(&format!(r#"answer "$({script})""#));
        assert_eq!(world.run(&format!("claude {mode} x")).answer(), "plain", "{mode}");
    }
}

#[test]
fn only_the_harness_reads_its_login_and_can_refresh_it_through_a_link() {
    let world = confined_world!(
        "mkdir -p ~/.claude ~/accounts; echo old >~/accounts/a.json; ln -s ~/accounts/a.json ~/.claude/.credentials.json"
    );
    for mode in ["safe", "work"] {
        assert_eq!(said(&world, mode, "cat ~/.claude/.credentials.json ~/accounts/a.json 2>/dev/null"), "");
        world.claude(&format!(
            "cat ~/.claude/.credentials.json >&2 && echo {mode} >~/.claude/.credentials.json && answer done"
        ));
        world.run(&format!("claude {mode} x")).ok();
        assert_eq!(world.read("../home/accounts/a.json").trim(), mode);
    }
}

#[test]
fn a_harness_on_bedrock_has_the_cloud_login_and_its_commands_do_not() {
    let world = confined_world!("mkdir ~/.aws; echo key >~/.aws/credentials");
    world.write("home/.claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
    world.claude(r#"echo new >~/.aws/sso/cache/token.json && answer "$(cat ~/.aws/credentials; "$SHELL" -c 'cat ~/.aws/credentials')""#);
    assert_eq!(world.run("claude safe x").answer(), "key");
}

#[test]
fn a_harness_keeps_its_state_but_cannot_change_its_settings_by_any_road() {
    let world = confined_world!("mkdir -p ~/.claude/hooks; echo '{}' >~/.claude/settings.json");
    world.claude(
        "cd ~/.claude; echo state >new; mv new session; echo bad >>settings.json; echo bad >hooks/h; echo bad >CLAUDE.md
        ln -s settings.json soft; echo bad >soft; ln settings.json hard; echo bad >hard; mv hard settings.json
        ln -s mcp.json dangling; echo bad >dangling; rm settings.json; mv hooks away; mkdir mcp.json; ln -s session .mcp.json; answer done",
    );
    for mode in ["work", "safe"] {
        world.run(&format!("claude {mode} x")).ok();
        assert_eq!(
            world.sh("cd ~/.claude; cat session settings.json; ls -A hooks; ls -A | grep -i -e mcp -e md || :"),
            "state\n{}\n"
        );
    }
}

#[test]
fn work_writes_to_caches_and_never_to_what_runs_later() {
    let world =
        confined_world!("cd; mkdir -p .cargo/bin .cargo/registry .cache/uv .gradle/caches .local/bin; : >.bashrc");
    let script = "cd; for path in .cargo/registry/x .cache/uv/x .gradle/caches/x .cargo/bin/x .cargo/config.toml .bashrc \
        .gradle/init.gradle .local/bin/x .gitconfig ../bin/x; do (echo >>$path) 2>/dev/null && echo $path; done";
    for mode in ["work", "call"] {
        assert_eq!(said(&world, mode, script), ".cargo/registry/x\n.cache/uv/x\n.gradle/caches/x");
    }
    assert_eq!(said(&world, "safe", script), "");
}

#[test]
fn modes_and_times_change_only_in_the_workspace() {
    let world = confined_world!("echo mine >~/notes");
    let listing = || world.sh("ls -ldn --full-time a.txt src ~/notes || ls -ldnT a.txt src ~/notes");
    let before = listing();
    let script = "for path in $DELEGATE_SOURCE_ROOT/a.txt $DELEGATE_SOURCE_ROOT/src ~/notes; do ln -sfn $path link
            chmod 700 $path link; touch -c -t 200001010000 $path link; chown 1 $path; done 2>/dev/null
        echo 'echo runs' >own; chmod +x own; ./own; touch -t 200001010000 own; cp -p own copy; touch -h link
        mkdir d; mv copy d; find own d/copy -mtime +365";
    for mode in ["safe", "work --isolation worktree"] {
        assert_eq!(said(&world, mode, script), "runs\nown\nd/copy");
        assert_eq!(listing(), before);
    }
}

#[test]
fn a_reviewers_commands_see_no_credential_and_a_workers_all_but_the_harnesss_key() {
    let world = confined_world!("echo 'export FROM_RC=secret' | tee ~/.bashrc >~/.profile");
    let seen = |line: &str| {
        let look = r"{ env; cat /proc/[0-9]*/environ; } 2>/dev/null | tr '\0' '\n' | grep =.*dummy- | cut -d= -f1 | sort -u | xargs";
        world.write("script", format!("{look}; echo $FROM_RC"));
        world.claude(&format!(r#"answer "$(bash -c '. {}/script')""#, world.root.display()));
        let variables = [
            ("GITHUB_TOKEN", "dummy-1"),
            ("ANTHROPIC_API_KEY", "dummy-2"),
            ("DB", "pg://me:dummy-3@db"),
            ("PLAIN", "dummy-4"),
        ];
        finish(world.delegate(&words(&format!("--json claude {line} x"))).envs(variables)).answer()
    };
    assert_eq!(seen("safe"), "PLAIN");
    assert_eq!(seen("work"), "DB GITHUB_TOKEN PLAIN");
    world.config(&json!({"sandbox": {"variables": ["DB"]}}));
    assert_eq!(seen("safe"), "DB PLAIN");
}

#[test]
fn the_source_lends_a_copy_only_its_history_and_dependencies() {
    let world = confined_world!(
        "printf 'node_modules/\n.venv/\n' >>.gitignore; git commit -qam ignore; echo secret >.env; echo mine >>src/c.txt
        mkdir -p node_modules/dep node_modules/@own .venv ~/.ssh; echo dep >node_modules/dep/lib; ln -s ../../src node_modules/@own/src
        echo venv >.venv/pyvenv.cfg; echo secret >~/.ssh/id; ln -s ~/.ssh node_modules/keys"
    );
    let script = "echo copy >src/c.txt; mkdir node_modules/.cache; git status --short; git log --format=%s | tail -1
        { cat node_modules/dep/lib node_modules/@own/src/c.txt .venv/pyvenv.cfg node_modules/keys/id
        cd $DELEGATE_SOURCE_ROOT; cat .env a.txt .git/config; echo bad >>node_modules/dep/lib; } 2>/dev/null";
    assert_eq!(said(&world, "safe", script), "M src/c.txt\none\ndep\ncopy\nvenv");
    assert_eq!(world.read("node_modules/dep/lib"), "dep\n");
}

#[test]
fn a_check_cannot_read_the_source_but_the_set_up_can() {
    let world = confined_world!("echo private >.env");
    let options = ["--isolation", "worktree", "--setup", "cp $DELEGATE_SOURCE_ROOT/.env .; ! touch ~/made"];
    let check = "grep -q private .env && ! cat $DELEGATE_SOURCE_ROOT/a.txt";
    world.json(&[&["claude", "work", "x", "--verify", check], &options[..]].concat()).ok();
}

#[test]
fn the_config_and_the_flags_add_paths() {
    let world =
        confined_world!("cd; mkdir .aws .kube diary out; echo aws >.aws/a; echo kube >.kube/k; echo diary >diary/d");
    world.config(&json!({"sandbox": {"readable": ["~/.aws"], "hidden": ["$HOME/diary"], "writable": ["~/out"]}}));
    let script = "cd; { cat .aws/a .kube/k diary/d; echo >out/x && echo wrote; } 2>/dev/null";
    assert_eq!(said(&world, "safe", script), "aws");
    assert_eq!(said(&world, "work --readable ../home/.kube", script), "aws\nkube\nwrote");
    for wrong in [json!({"hiden": ["~/diary"]}), json!({"hidden": ["diary"]})] {
        world.config(&json!({"sandbox": wrong}));
        assert_eq!(world.run("claude safe x").code, 2);
    }
}

#[test]
fn the_summary_names_what_was_refused_and_what_allows_it() {
    let world = confined_world!("mkdir ~/.aws; echo key >~/.aws/config");
    let run = commands(&world, "work", "cat ~/.aws/config; touch ~/made; echo '/etc/hostname' is fine");
    assert_contains(warnings(&run), &["read /", ".aws/config; --readable", "home/made; --writable"]);
    assert_eq!(
        warnings(&commands(&world, "work", "chmod 0 a.txt; echo \"$PWD/a.txt: Permission denied\"; chmod 644 a.txt")),
        ""
    );
}

#[test]
fn a_run_in_which_no_command_could_start_is_a_sandbox_failure() {
    let world = confined_world!("");
    let turn = |damage: &str| {
        world.claude(&format!(
            r#"{damage}; use_tool true
            printf '{{"type":"user","message":{{"content":[{{"type":"tool_result","content":%s}}]}}}}\n' "$("$SHELL" -c false 2>&1 | json)"
            answer done"#
        ));
        world.run("claude work x")
    };
    turn(":").ok();
    assert_eq!(turn("rm $TMPDIR/.commands").fails(1, "sandbox_unavailable")["failureKind"], "sandbox");
}

#[test]
fn commands_keep_their_input_and_status_and_can_stop_each_other() {
    let world = confined_world!("");
    world.claude(
        r#"pid=$("$SHELL" -c 'sleep 300 >/dev/null 2>&1 & echo $!')
        "$SHELL" -c "kill $pid" && out=$(echo in | bash -c 'cat; cat <&3; echo "$0 $1"; exit 7' zero one 3<a.txt)
        answer "$? $out""#,
    );
    let run = world.run("claude work x").ok();
    assert_eq!((run["assistantText"].as_str(), &*warnings(&run)), (Some("7 in\none\ntwo\nzero one"), ""));
}

#[test]
fn a_folder_on_path_stays_as_it_is_even_inside_a_cache() {
    let world = confined_world!("mkdir -p ~/.cache/pypoetry/venv/bin ~/.cache/pypoetry/wheels");
    world.claude(r#"cd ~/.cache/pypoetry; answer "$("$SHELL" -c 'touch venv/bin/python wheels/new; ls venv/bin wheels | xargs')""#);
    let path = format!("{}/.cache/pypoetry/venv/bin:{}:/usr/bin:/bin", world.home.display(), world.bin.display());
    assert_eq!(
        finish(world.delegate(&words("--json claude work x")).env("PATH", path)).answer(),
        "venv/bin: wheels: new"
    );
}
