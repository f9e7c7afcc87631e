//! A run's private folders, which last exactly as long as its supervisor.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{create_private_dir, remove};
use crate::env_vars::DELEGATE_BROKERED;
use crate::host::{Host, resolve_existing};
use crate::store::RunId;

/// A socket's path holds about 100 bytes, and harnesses bind theirs a few folders below TMPDIR.
const LONGEST_TEMP_PARENT: usize = 48;
const TEMP_PREFIX: &str = "dlg-";
const TEMP_LINK: &str = "temp";
const RUN_LINK: &str = "run";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scratch {
    /// In the user's cache: a shared `/tmp` would let others plant config in the parents of a workspace.
    pub root: PathBuf,
    /// The child's TMPDIR.
    pub temp: PathBuf,
}

impl Scratch {
    /// Only names the folders. All the runs of a chain get the same, as most harnesses resume only where they began.
    pub fn plan(host: &Host, first_run: &RunId) -> Self {
        // Inside a run, TMPDIR goes when that run does. A confined run has nowhere else, and its children end with it.
        let is_confined = host.var(DELEGATE_BROKERED).is_some();
        let lasting = host.temp.ancestors().find(|folder| is_confined || !is_our_temp(folder)).unwrap_or(&host.temp);
        let usable =
            lasting.to_str().is_some_and(|temp| is_confined || temp.len() <= LONGEST_TEMP_PARENT) && lasting.is_dir();
        let parent = if usable { lasting.to_owned() } else { resolve_existing(Path::new("/tmp")) };
        let name: String = TEMP_PREFIX.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(8)).collect();
        Self { root: host.cache.join("runs").join(first_run.as_str()), temp: parent.join(name) }
    }

    /// Holds the safe copy, beside what is needed to reuse it.
    pub fn copy_slot(&self) -> PathBuf {
        self.root.join("copy")
    }

    pub fn call_dir(&self) -> PathBuf {
        self.root.join("call")
    }

    /// For the prompt file and the harness's settings.
    pub fn files(&self) -> PathBuf {
        self.root.join("files")
    }

    /// The FIFO through which `cancel` reaches the supervisor.
    pub fn control(&self) -> PathBuf {
        self.root.join("control")
    }

    pub fn create(&self, run: &RunId) -> io::Result<ScratchGuard> {
        self.root.parent().map_or(Ok(()), create_private_dir)?;
        let guard = loop {
            fs::DirBuilder::new().mode(0o700).create(&self.root)?;
            // Until it is locked, a sweep can take the folder for abandoned.
            match File::open(&self.root).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if self.root.exists() => {
                    break ScratchGuard { root: self.root.clone(), is_spared: false, _lock: lock };
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        };
        symlink(run.as_str(), self.root.join(RUN_LINK))?;
        symlink(&self.temp, self.root.join(TEMP_LINK))?;
        fs::DirBuilder::new().mode(0o700).create(&self.temp)?;
        create_private_dir(&self.files())?;
        Ok(guard)
    }

    pub fn is_in_use(&self) -> bool {
        self.root.is_dir() && File::open(&self.root).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn folders(host: &Host) -> impl Iterator<Item = fs::DirEntry> + use<> {
        fs::read_dir(host.cache.join("runs")).into_iter().flatten().flatten()
    }

    /// Takes over the folders of supervisors that died. Dropping a guard removes them.
    pub fn abandoned(host: &Host) -> impl Iterator<Item = (RunId, ScratchGuard)> {
        Self::folders(host).filter_map(|entry| {
            let name =
                fs::read_link(entry.path().join(RUN_LINK)).map_or_else(|_| entry.file_name(), PathBuf::into_os_string);
            let id = name.to_str()?.parse().ok()?;
            let lock = File::open(entry.path()).ok()?;
            lock.try_lock().ok()?;
            let still_there = lock.metadata().ok()?.ino() == entry.metadata().ok()?.ino();
            still_there.then(|| (id, ScratchGuard { root: entry.path(), is_spared: false, _lock: lock }))
        })
    }
}

fn is_our_temp(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TEMP_PREFIX))
}

pub struct ScratchGuard {
    pub root: PathBuf,
    /// Only its temp folder is removed.
    pub is_spared: bool,
    _lock: File,
}

impl Drop for ScratchGuard {
    fn drop(&mut self) {
        // What cannot be removed now is tried again by the next sweep.
        if let Some(temp) = fs::read_link(self.root.join(TEMP_LINK)).ok().filter(|temp| is_our_temp(temp)) {
            let _ = remove(&temp);
        }
        if !self.is_spared {
            let _ = remove(&self.root);
        }
    }
}
