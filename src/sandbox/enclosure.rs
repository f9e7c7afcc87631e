//! The limits of a `delegate` that a supervisor runs for a confined agent.
//!
//! It runs outside the sandbox, since it writes records and starts other sandboxes. So it must itself keep to what the
//! agent may read, and confine all that could run the agent's code.

use std::process::Command;
use std::sync::LazyLock;

use super::{Rules, Watch};
use crate::env_vars::DELEGATE_BROKERED;
use crate::model::RunId;
use crate::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
pub struct Enclosure {
    /// The run whose agent asked.
    pub run: RunId,
    /// Of that run's commands. `None` under a harness's own sandbox, on a machine that has none of ours.
    pub rules: Option<Rules>,
}

/// Whatever such a process starts of ours, as a supervisor or a workflow's driver, is in it too.
pub fn enclosure() -> Option<&'static Enclosure> {
    static ENCLOSURE: LazyLock<Option<Enclosure>> =
        LazyLock::new(|| json::from_str(&std::env::var(DELEGATE_BROKERED).ok()?).ok());
    ENCLOSURE.as_ref()
}

impl Enclosure {
    pub fn rules() -> Option<&'static Rules> {
        enclosure()?.rules.as_ref()
    }

    /// A command for a program that may run the agent's code, and must be able to write to `folders`.
    pub fn command(program: &Path, folders: &[&Path]) -> io::Result<Command> {
        let Some(mut rules) = Self::rules().cloned() else { return Ok(Command::new(program)) };
        folders.iter().for_each(|folder| rules.allow_writing(folder));
        let mut command = rules.command(program, &Watch::default())?;
        rules.set_variables(command.env_remove(DELEGATE_BROKERED));
        Ok(command)
    }

    /// Refuses a file, or a folder with all that is in it, that the agent which asked could not read itself.
    pub fn check_reading(path: &Path) -> Result<()> {
        let is_whole = |rules: &Rules| rules.may_read_all(&crate::host::resolve_existing(path));
        if !path.exists() || (Self::may_read(path) && Self::rules().is_none_or(is_whole)) {
            return Ok(());
        }
        Err(err!(EscalationRefused, "the run that this one is in may not read {}", path.display())
            .hint("Use a file in its workspace."))
    }

    /// Whether the agent that asked, if one did, could read `path` itself.
    pub fn may_read(path: &Path) -> bool {
        // Under `/proc` is this process, which has the user's variables.
        let is_open = |rules: &Rules, real: PathBuf| rules.may_read(&real) && !real.starts_with("/proc");
        Self::rules().is_none_or(|rules| path.canonicalize().is_ok_and(|real| is_open(rules, real)))
    }
}
