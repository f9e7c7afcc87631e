//! Unpacks `upgrade/format-1.tar.gz`. `upgrade/make.sh` says what each run in it is.

use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{CODEX, World, in_project};

const OLD_ROOT: &str = "/example";

/// The folder under `~/.delegate/worktrees` for the repository of a world with this root.
fn pool(root: &str) -> String {
    Sha256::digest(format!("{root}/repo/.git"))[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl World {
    /// As the first release left it, with no command run since. The user's own worktree is `../linked`.
    /// Its `claude` adds a mark to `starts`, and in a worktree writes `third.txt`.
    pub(super) fn before_upgrade() -> Self {
        let world = Self::new();
        let root = world.root.to_str().unwrap();
        let (old_pool, new_pool) = (pool(OLD_ROOT), pool(root));
        let archive = in_project("tests/cli/store/upgrade/format-1.tar.gz");
        world.sh(&format!(
            "cd ..; rm -rf repo; tar -xzopf '{}'; cd home/.delegate/worktrees; mv {old_pool} {new_pool}",
            archive.display()
        ));
        // No sealed file has the path. One that did would show as a mismatch.
        for path in world.sh(&format!("cd ..; grep -rlIF {OLD_ROOT}/ repo linked home/.delegate")).lines() {
            let path = world.root.join(path);
            fs::write(&path, world.read(&path).replace(&old_pool, &new_pool).replace(OLD_ROOT, root)).unwrap();
        }
        // Otherwise the raw logs would age out a week after the archive was made.
        world.config(&json!({"tracking": {"retention": {"enabled": false}}}));
        world.mark("starts");
        world.claude(
            "echo >>~/.claude/starts; case $PWD in */worktrees/*) echo third >third.txt;; esac
            case $prompt in *STEP-3*) answer 'Did 3';; *) answer done;; esac",
        );
        world.harness("codex", CODEX);
        world
    }
}
