//! Checkouts that are read-only, or shared with another user.

use serde_json::json;

use crate::support::{World, assert_fields, finish, has, of_runs, strings, warnings, words};

#[test]
fn a_read_only_checkout_is_reviewed_and_its_run_is_read_and_resumed() {
    let world = World::with_agent();
    let lines = ["claude safe review", "snapshot claude-1", "resume claude-1 more"];
    let Some(commands) = lines.iter().map(|line| world.unprivileged(&words(line))).collect::<Option<Vec<_>>>() else {
        return;
    };
    world.agent("claude", r#"answer "$(tail -n 1 a.txt)""#);
    world.sh("echo uncommitted >>a.txt; chmod -R a-w .");
    let outputs: Vec<_> = commands.into_iter().map(|mut command| finish(&mut command)).collect();
    world.sh("chmod -R u+w .");
    for output in outputs {
        assert_eq!(output.answer(), "uncommitted");
        assert!(!warnings(&output.ok()).contains(".delegate"), "{output:?}");
    }
    assert!(!world.repo.join(".delegate").exists());
}

#[test]
fn two_users_of_one_checkout_each_have_their_own_runs() {
    const AS_GUEST: &str = "--reuid=65534 --regid=65534 --clear-groups";
    for owner_is_first in [true, false] {
        let world = World::new();
        if !has("root and setpriv", world.succeeds(&format!("setpriv {AS_GUEST} true"))) {
            return;
        }
        world.claude(r#"echo work >"by-$(id -u)"; answer "$(id -u)""#);
        // The guest may have no way into the folder that this project is built in.
        world.sh(&format!(
            "git config core.sharedRepository 0666; cd ..; chmod 755 .; cp '{}' bin/delegate
            cp bin/claude stand-in; mv stand-in bin/claude; git config --global safe.directory '*'
            mkdir guest; cp home/.gitconfig guest; chown -R 65534 guest; chmod -R a+rwX repo tmp; chmod -R a+rX bin",
            env!("CARGO_BIN_EXE_delegate")
        ));
        let run_as = |user: &str, line: &str| {
            if user == "0" {
                return world.run(line).ok();
            }
            let mut command = world.command("setpriv");
            command.args(words(&format!("{AS_GUEST} delegate --json {line}"))).env("HOME", world.root.join("guest"));
            finish(&mut command).ok()
        };
        let users = if owner_is_first { ["0", "65534"] } else { ["65534", "0"] };
        for user in users {
            assert_fields(&run_as(user, "claude safe task"), json!({"alias": "claude-1", "assistantText": user}));
            assert_eq!(run_as(user, "claude work --isolation worktree task")["alias"], "claude-2");
            // Git makes these folders with the umask of whoever comes first.
            world.sh("chmod -R a+rwX .git");
        }
        for user in users {
            assert_eq!(of_runs(&run_as(user, "runs"), "alias"), ["claude-2", "claude-1"]);
            assert_eq!(strings(&run_as(user, "apply claude-2")["written"]), [format!("by-{user}")]);
        }
        assert_eq!(world.sh("git status --porcelain -uall"), "?? by-0\n?? by-65534\n");
    }
}
