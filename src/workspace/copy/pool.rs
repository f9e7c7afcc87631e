//! Idle copies of large sources, kept for their next run.
//!
//! A run leases a copy by renaming it into its own scratch folder. A rename has one winner, so no lock is
//! needed, and the copy of a run that crashed is simply swept away with that folder.

use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use crate::files::{create_private_dir, entries, remove};
use crate::host::Host;
use crate::prelude::*;
use crate::text::sha256_hex;

const FOLDER: &str = "copies";
const PER_SOURCE: usize = 3;
const IN_ALL: usize = 8;
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Pool {
    dir: PathBuf,
    source_key: String,
}

impl Pool {
    pub fn new(host: &Host, source: &Path) -> Self {
        Self::at(host.cache.join(FOLDER), sha256_hex(source.as_os_str().as_bytes())[..16].to_owned())
    }

    pub fn at(dir: PathBuf, source_key: String) -> Self {
        Self { dir, source_key }
    }

    fn places(&self) -> impl Iterator<Item = PathBuf> {
        (0..PER_SOURCE).map(|number| self.dir.join(format!("{}-{number}", self.source_key)))
    }

    /// Moves an idle copy of this source to `slot`, if there is one.
    pub fn lease(&self, slot: &Path) -> bool {
        self.places().any(|place| fs::rename(place, slot).is_ok())
    }

    /// Moves `slot` to a free place, if there is one. A rename never replaces a folder that has files.
    pub fn keep(&self, slot: &Path) {
        if create_private_dir(&self.dir).is_ok() {
            self.places().any(|place| fs::rename(slot, place).is_ok());
        }
    }

    /// Moves the copies that are too old or too many into `doomed`, a folder about to be removed.
    pub fn evict_into(&self, doomed: &Path) {
        Self::evict(&self.dir, |copy| _ = fs::rename(copy, doomed.join(copy.file_name().unwrap_or_default())));
    }

    /// Has `take_away` deal with those in `dir` that are too old or too many.
    pub fn evict(dir: &Path, take_away: impl Fn(&Path)) {
        let mut copies: Vec<_> = entries(dir).map(|entry| (last_used(&entry), entry)).collect();
        copies.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
        for (rank, (used, entry)) in copies.iter().enumerate() {
            if rank >= IN_ALL || used.elapsed().is_ok_and(|age| age > MAX_AGE) {
                take_away(&entry.path());
            }
        }
    }
}

/// Each use writes new receipts into the folder, so its mtime is that of its last use.
fn last_used(copy: &fs::DirEntry) -> SystemTime {
    copy.metadata().and_then(|metadata| metadata.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// The kept copies, of any source, that have not been used for this long.
pub fn idle_copies(host: &Host, idle: Duration) -> Vec<PathBuf> {
    let copies = entries(&host.cache.join(FOLDER));
    copies.filter(|copy| last_used(copy).elapsed().unwrap_or_default() >= idle).map(|copy| copy.path()).collect()
}

/// It is renamed first, so that no run can lease it while it is being removed.
pub fn discard_idle(copy: &Path) -> io::Result<()> {
    let doomed = copy.with_added_extension("doomed");
    fs::rename(copy, &doomed).and_then(|()| remove(&doomed))
}
