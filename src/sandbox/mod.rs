//! Write confinement by the kernel. Reads and the network are not restricted.

#[cfg(target_os = "linux")]
mod linux;
// Plain text and a subprocess, so it is compiled and tested everywhere.
#[cfg(any(target_os = "macos", test))]
mod macos;

#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;

use std::os::unix::fs::DirBuilderExt;
use std::process::Command;

use crate::model::{Sandbox, Spec};
use crate::prelude::*;

/// Ours, if this machine can enforce it.
pub fn available() -> Sandbox {
    os::available()
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// The run's own folders, and those that the user named.
    pub writable: Vec<PathBuf>,
    /// The harness's folders, created if need be.
    pub state: Vec<PathBuf>,
    /// These stay read-only even if they lie inside one of the harness's folders.
    pub protected: Vec<PathBuf>,
    /// The one of `writable` that is for temporary files.
    pub temp: PathBuf,
}

impl Rules {
    /// For a command that may run code which the run's agent wrote: a check, or git with its filters. It must not be
    /// a way out of `sandbox`. Where that is the harness's own, this is our nearest equal.
    pub fn after_agent(spec: &Spec, sandbox: Sandbox) -> Option<Self> {
        let mut writable = spec.reach();
        match sandbox {
            Sandbox::Landlock | Sandbox::Seatbelt => {}
            Sandbox::Native if available().is_ours() => {
                let temps = spec.scratch.temp.parent().into_iter().chain([Path::new("/tmp")]);
                writable.extend(temps.filter(|folder| folder.is_dir()).map(Path::to_owned));
            }
            Sandbox::Native | Sandbox::None => return None,
        }
        Some(Self { writable, temp: spec.scratch.temp.clone(), ..Self::default() })
    }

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
