//! Private folders that last as long as the process that holds their lock. Those of a killed one are swept later.

use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, symlink};

use rustix::fs::MetadataExt;

use crate::files::{create_private_dir, entries, remove};
use crate::host::{Host, resolve_existing};
use crate::model::{RunId, Scratch};
use crate::prelude::*;
use crate::{lock, log};

/// A socket's path holds about 100 bytes, and harnesses bind theirs a few folders below TMPDIR.
const LONGEST_TEMP_PARENT: usize = 48;
const TEMP_PREFIX: &str = "dlg-";
const TEMP_LINK: &str = "temp";
const RUN_LINK: &str = "run";
/// In the cache.
const SECTION: &str = "runs";

/// Only names the folders. All the runs of a chain get the same, as most harnesses resume only where they began.
pub fn plan(host: &Host, first_run: &RunId) -> Scratch {
    // Inside a run, TMPDIR goes when that run does.
    let lasting = host.temp.ancestors().find(|folder| !is_our_temp(folder)).unwrap_or(&host.temp);
    let usable = lasting.to_str().is_some_and(|temp| temp.len() <= LONGEST_TEMP_PARENT) && lasting.is_dir();
    let parent = if usable { lasting.to_owned() } else { resolve_existing(Path::new("/tmp")) };
    let name: String = TEMP_PREFIX.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(8)).collect();
    Scratch { root: host.cache.join(SECTION).join(first_run.as_str()), temp: parent.join(name) }
}

pub fn create(scratch: &Scratch, run: &RunId) -> io::Result<ScratchGuard> {
    let guard = ScratchGuard::create(&scratch.root)?;
    symlink(run.as_str(), scratch.root.join(RUN_LINK))?;
    symlink(&scratch.temp, scratch.root.join(TEMP_LINK))?;
    fs::DirBuilder::new().mode(0o700).create(&scratch.temp)?;
    create_private_dir(&scratch.files())?;
    Ok(guard)
}

/// A folder for one command's own use. Not in `/tmp`, where an interrupt would leave the user's code.
pub fn for_command(host: &Host) -> io::Result<ScratchGuard> {
    // Inside a run, the cache may be out of reach, and TMPDIR is private and goes with that run.
    let parent = if is_our_temp(&host.temp) { host.temp.clone() } else { host.cache.join(SECTION) };
    ScratchGuard::create(&parent.join(RunId::generate().as_str()))
}

pub fn is_in_use(scratch: &Scratch) -> io::Result<bool> {
    Ok(scratch.root.is_dir() && lock::is_held(File::open(&scratch.root))?)
}

pub fn folders(host: &Host) -> impl Iterator<Item = fs::DirEntry> + use<> {
    entries(&host.cache.join(SECTION))
}

/// Takes over the folders of processes that died. Dropping a guard removes them.
pub fn abandoned(host: &Host) -> impl Iterator<Item = (RunId, ScratchGuard)> {
    folders(host).filter_map(|entry| {
        let root = entry.path();
        let name = fs::read_link(root.join(RUN_LINK)).map_or_else(|_| entry.file_name(), PathBuf::into_os_string);
        let (id, lock) = (name.to_str()?.parse().ok()?, File::open(&root).ok()?);
        let is_free = lock::try_acquire(&lock).unwrap_or_else(|error| {
            log::notice(&format!("cannot tell whether {} is in use, so it stays: {error}", root.display()));
            false
        });
        let is_still_there = lock.metadata().ok()?.ino() == entry.metadata().ok()?.ino();
        (is_free && is_still_there).then(|| (id, ScratchGuard { root, is_spared: false, _lock: lock }))
    })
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

impl ScratchGuard {
    fn create(root: &Path) -> io::Result<Self> {
        root.parent().map_or(Ok(()), create_private_dir)?;
        loop {
            fs::DirBuilder::new().mode(0o700).create(root)?;
            // Until it is locked, a sweep can take the folder for abandoned.
            match File::open(root).and_then(|folder| lock::acquire(folder, "another command that is tidying the cache"))
            {
                Ok(lock) if root.exists() => return Ok(Self { root: root.to_owned(), is_spared: false, _lock: lock }),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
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
