//! What one process, and all that it starts, may read, write and reach.

use std::ffi::OsStr;
use std::process::Command;

use super::variables::Withheld;
use super::{Watch, os};
use crate::env_vars::TEMP_DIRS;
use crate::host::resolve_existing;
use crate::prelude::*;

/// Every path is as the kernel spells it, with no symlink.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// Nothing inside one of these can be hidden, as new files beside it would be hidden too.
    pub writable: Vec<PathBuf>,
    /// The harness's folders and the tools' caches. They are writable but for what is `protected`.
    pub state: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    /// Settings in the harness's folders, which need not exist.
    pub guarded: Vec<PathBuf>,
    /// Of `hidden` and `readable`, the one nearest to a file decides. All else can be read.
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub network: Network,
    pub withheld: Withheld,
    pub ring: Ring,
    /// The one of `writable` that is for temporary files.
    pub temp: PathBuf,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    Open,
    /// It reaches only these Unix sockets, those in its writable folders, and what it listens on itself.
    Closed { sockets: Vec<PathBuf> },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Ring {
    #[default]
    Commands,
    Harness,
    /// The harness of a read-only run, which must not be tricked into running the agent's code itself.
    Reviewer {
        /// The name of its executable, if the model can tell it which shell to start.
        picks_shell: Option<String>,
    },
    /// Our own, which may meet a filter that the agent wrote.
    Git,
}

impl Rules {
    /// A command for `program` that is held to the rules, as are its descendants.
    pub fn command(&self, program: impl AsRef<OsStr>, watch: &Watch) -> io::Result<Command> {
        os::command(program.as_ref(), self, watch)
    }

    /// Call once the command has all its other variables.
    pub fn set_variables(&self, command: &mut Command) {
        self.withheld.apply(command);
        // A run that is over has none, and its work must still be read.
        if self.temp.exists() {
            command.envs(TEMP_DIRS.map(|name| (name, &self.temp)));
        }
    }

    pub fn allow_writing(&mut self, folder: &Path) {
        self.writable.push(resolve_existing(folder));
    }

    pub fn may_write(&self, path: &Path) -> bool {
        let is_protected = |folder: &Path| {
            self.protected.iter().any(|inner| inner != folder && inner.starts_with(folder) && path.starts_with(inner))
        };
        let is_state = self.state.iter().any(|folder| path.starts_with(folder) && !is_protected(folder));
        (is_state || holds(&self.writable, path)) && !holds(&self.guarded, path)
    }

    pub fn may_read(&self, path: &Path) -> bool {
        let nearest = |folder: &PathBuf| path.starts_with(folder).then(|| folder.as_os_str().len());
        let shown = self.readable.iter().chain(&self.state).filter_map(nearest).max();
        holds(&self.writable, path) || self.hidden.iter().filter_map(nearest).max() <= shown
    }

    /// Whether all that is in `folder` can be read.
    pub fn may_read_all(&self, folder: &Path) -> bool {
        let mut inside = self.hidden.iter().filter(|path| path.starts_with(folder));
        self.may_read(folder) && inside.all(|path| self.may_read(path))
    }
}

pub(super) fn holds(folders: &[PathBuf], path: &Path) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(list: &str) -> Vec<PathBuf> {
        list.split(' ').map(PathBuf::from).collect()
    }

    #[test]
    fn the_nearest_rule_decides_what_is_read_but_a_writable_folder_hides_nothing() {
        let rules = Rules {
            writable: paths("/w"),
            hidden: paths("/h /h/r/key /w/key /same"),
            readable: paths("/h/r /same"),
            ..Rules::default()
        };
        let readable = |list| paths(list).iter().map(|path| rules.may_read(path)).collect::<Vec<_>>();
        assert_eq!(readable("/other /hh /h/r/x /w/key /same/x"), [true; 5]);
        assert_eq!(readable("/h /h/x /h/r/key"), [false; 3]);
        assert!(!rules.may_read_all(Path::new("/h/r")) && rules.may_read_all(Path::new("/w")));
    }

    #[test]
    fn a_state_folder_is_written_around_its_settings_and_the_source() {
        let rules =
            Rules { state: paths("/s"), protected: paths("/s/repo /"), guarded: paths("/s/hooks"), ..Rules::default() };
        assert!(rules.may_write(Path::new("/s/session")));
        assert!(!paths("/s/repo/a /s/hooks/new /t").iter().any(|path| rules.may_write(path)));
    }
}
