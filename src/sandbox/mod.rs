//! Write confinement by the kernel. Reads and the network are not restricted.

#[cfg(target_os = "linux")]
mod linux;
// Plain text and a subprocess, so it is compiled and tested everywhere.
#[cfg(any(target_os = "macos", test))]
mod macos;

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;

/// The kernel layer of a run. They do not stack, so there is exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    Landlock,
    Seatbelt,
    /// The harness's own.
    Native,
    None,
}

impl std::fmt::Display for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Sandbox {
    /// Ours, if this machine can enforce it.
    pub fn of_this_machine() -> Self {
        os::available()
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Landlock | Self::Seatbelt)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// The run's own folders, and those that the user named.
    pub writable: Vec<PathBuf>,
    /// The harness's folders, created if need be.
    pub state: Vec<PathBuf>,
    /// These stay read-only even if they lie inside one of the harness's folders.
    pub protected: Vec<PathBuf>,
}

impl Rules {
    /// A command for `program` that can write only where the rules allow, and nor can its descendants.
    pub fn command(&self, program: &Path) -> io::Result<Command> {
        let mut writable = self.writable.iter().map(fs::canonicalize).collect::<io::Result<Vec<_>>>()?;
        for dir in &self.state {
            // If it cannot be made, the harness will say so itself, or do without.
            let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
            if let Ok(dir) = dir.canonicalize() {
                grant_around(dir, &self.protected, &mut writable)?;
            }
        }
        os::command(program, &writable, &self.protected)
    }
}

/// Whether a failure to spawn a command from [`Rules::command`] was the sandbox's.
pub fn refused_to_start(error: &io::Error) -> bool {
    error.raw_os_error() == Some(NOT_ENFORCED.raw_os_error())
}

/// Only an errno gets from a forked child to its parent. `exec` never gives this one.
const NOT_ENFORCED: rustix::io::Errno = rustix::io::Errno::NOPROTOOPT;

/// Rules can only grant, so a folder with a protected one inside is granted entry by entry.
fn grant_around(dir: PathBuf, protected: &[PathBuf], writable: &mut Vec<PathBuf>) -> io::Result<()> {
    // A source that is the harness's own folder cannot be protected from it.
    if protected.contains(&dir) || !protected.iter().any(|path| path.starts_with(&dir)) {
        writable.push(dir);
        return Ok(());
    }
    for entry in fs::read_dir(&dir)? {
        let entry = entry?;
        if !protected.contains(&entry.path()) && !entry.file_type()?.is_symlink() {
            grant_around(entry.path(), protected, writable)?;
        }
    }
    Ok(())
}
