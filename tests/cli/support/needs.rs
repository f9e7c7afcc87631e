//! What a test needs of this machine, and what happens if it is not there.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

use super::{World, field, finish};

/// Gives `is_there` back. If it is false, this says that the test skips something, or fails the test if NO_SKIPS
/// is `1` or is a list, with commas, that has `need`.
#[track_caller]
pub fn has(need: &str, is_there: bool) -> bool {
    if !is_there {
        let required = std::env::var("NO_SKIPS").unwrap_or_default();
        assert!(!required.split(',').any(|name| name == need || name == "1"), "NO_SKIPS is set, and this needs {need}");
        // Written directly, since the test runner hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(std::io::stderr(), "skipped all or part of {test}: it needs {need}");
    }
    is_there
}

/// Whether this machine has a kernel layer for us.
#[track_caller]
pub fn can_confine() -> bool {
    static CAN: LazyLock<bool> =
        LazyLock::new(|| field(&World::new().run("dry-run claude safe x").ok(), "sandbox") != "none");
    has("landlock", *CAN)
}

impl World {
    pub fn succeeds(&self, script: &str) -> bool {
        finish(self.command("/bin/sh").args(["-ec", script])).code == 0
    }

    /// `delegate --json ARGS`, such that permissions apply to it. For root, that takes `setpriv`.
    #[track_caller]
    pub fn unprivileged(&self, args: &[&str]) -> Option<Command> {
        const AS_ANYONE: &str = "--bounding-set=-dac_override,-dac_read_search";
        let args = [&["--json"], args].concat();
        if !self.succeeds("touch ../closed; chmod 0 ../closed; cat ../closed") {
            return Some(self.delegate(&args));
        }
        let mut command = self.command("setpriv");
        command.args([AS_ANYONE, env!("CARGO_BIN_EXE_delegate")]).args(args);
        has("setpriv", self.succeeds(&format!("setpriv {AS_ANYONE} sh -c '! cat ../closed'"))).then_some(command)
    }

    /// Whether this machine can do what `script` does, which a test needs.
    #[track_caller]
    pub fn can(&self, script: &str) -> bool {
        let need = if script.starts_with("git lfs") { "git-lfs".to_owned() } else { format!("`{script}` to work") };
        has(&need, self.succeeds(script))
    }
}
