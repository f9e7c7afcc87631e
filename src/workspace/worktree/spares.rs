//! Removed worktrees, on their way to the next run or to deletion.
//!
//! Beside the worktrees, and so on their file system, a [`Slot`] moves through three folders:
//!
//! ```text
//! live/   what is known of a worktree that exists
//! idle/   the same, with the worktree's files, once it has been removed
//! trash/  whatever is only waiting to be deleted
//! ```
//!
//! Each step is one rename. So a kill leaves nothing half done, and [`Spares::tidy`] takes up whatever is left.

use std::process::Stdio;

use super::mounts::refuse_mounts;
use super::slot::Slot;
use crate::files::{create_private_dir, create_whole, entries, remove, walk};
use crate::model::RunId;
use crate::prelude::*;
use crate::threads::detach;
use crate::workspace::copy::Pool;
use crate::{lock, process};

/// The first argument of the process that tidies up after a removal.
pub const TIDY_WORD: &str = "__tidy";
pub(super) const FOLDER: &str = ".spares";
/// With fewer files, making or deleting a worktree takes no time worth saving.
pub(super) const MANY_FILES: usize = 1000;

/// Takes a worktree's folder away at once. If it is large, another process then deletes it or makes it a spare.
pub fn dispose(worktree: &Path) -> io::Result<()> {
    refuse_mounts(worktree)?;
    let Some(spares) = Spares::beside(worktree) else { return remove(worktree) };
    let slot = spares.slot_of(worktree);
    let is_large = slot.folder.exists() || walk(worktree).nth(MANY_FILES).is_some();
    if !is_large {
        // Half deleted in its place, it would look like a worktree with work in it.
        let doomed = worktree.with_added_extension("removing");
        remove(&doomed)?;
        return remove(if fs::rename(worktree, &doomed).is_ok() { &doomed } else { worktree });
    }
    if spares.take_in(worktree, &slot).is_err() {
        return remove(worktree);
    }
    spares.tidy_in_background();
    Ok(())
}

/// The whole life of the process that [`dispose`] starts.
pub fn serve_tidy(args: &[std::ffi::OsString]) -> Result<()> {
    process::leave_the_caller();
    if let Some(data_home) = args.first() {
        Spares::at(data_home.as_ref()).tidy();
    }
    Ok(())
}

/// The spares that no run has started in for this long, and all that only waits to be deleted.
pub fn idle_spares(data_home: &Path, idle: Duration) -> Vec<PathBuf> {
    let spares = Spares::at(data_home);
    let doomed = entries(&spares.trash()).map(|entry| entry.path());
    let old = spares.idle_slots().filter(|slot| slot.age().is_none_or(|age| age >= idle));
    old.map(|slot| slot.folder).chain(spares.orphans()).chain(doomed).collect()
}

/// Deletes one of [`idle_spares`].
pub fn discard_spare(data_home: &Path, spare: &Path) -> io::Result<()> {
    let spares = Spares::at(data_home);
    // Once it is moved, no run can take it.
    let doomed = spares.lock().and_then(|_held| spares.throw_away(spare));
    match doomed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        doomed => delete(&doomed?),
    }
}

#[derive(Clone)]
pub(super) struct Spares {
    data_home: PathBuf,
}

impl Spares {
    fn at(data_home: &Path) -> Self {
        Self { data_home: data_home.to_owned() }
    }

    pub fn beside(worktree: &Path) -> Option<Self> {
        worktree.ancestors().nth(2).map(Self::at)
    }

    fn folder(&self) -> PathBuf {
        self.data_home.join(FOLDER)
    }

    fn idle(&self) -> PathBuf {
        self.folder().join("idle")
    }

    fn live(&self) -> PathBuf {
        self.folder().join("live")
    }

    fn trash(&self) -> PathBuf {
        self.folder().join("trash")
    }

    /// It need not exist.
    pub fn slot_of(&self, worktree: &Path) -> Slot {
        let name = worktree.file_name().unwrap_or_default().to_string_lossy();
        Slot { folder: self.live().join(format!("{}-{name}", repository_of(worktree))) }
    }

    fn pool(&self, worktree: &Path) -> Pool {
        Pool::at(self.idle(), repository_of(worktree))
    }

    /// Whatever is in these folders gets deleted, so none may lead elsewhere.
    fn refuse_links(&self) -> io::Result<()> {
        match [self.folder(), self.live(), self.idle(), self.trash()].iter().find(|folder| folder.is_symlink()) {
            Some(link) => Err(io::Error::other(format!("{} is a symlink", link.display()))),
            None => Ok(()),
        }
    }

    pub fn create(&self) -> io::Result<()> {
        self.refuse_links()?;
        [self.live(), self.trash()].iter().try_for_each(|folder| create_private_dir(folder))?;
        // The worktrees' folder may lie in a repository.
        create_whole(&self.folder().join(".gitignore"), b"*\n").map(drop)
    }

    /// Keeps a slot from moving while it is scrubbed. It is never held while anything large is deleted.
    fn lock(&self) -> io::Result<File> {
        self.refuse_links()?;
        lock::acquire(File::open(self.folder())?, "another command that is tidying removed worktrees")
    }

    /// Makes a spare of the same repository the slot of `worktree`, whose folder must exist by now.
    pub fn lease(&self, worktree: &Path) -> bool {
        let Ok(_held) = self.lock() else { return false };
        let slot = self.slot_of(worktree);
        let is_leased = self.pool(worktree).lease(&slot.folder);
        if is_leased && refuse_foreign(&slot).is_err() {
            let _ = self.throw_away(&slot.folder);
            return false;
        }
        is_leased
    }

    fn take_in(&self, worktree: &Path, slot: &Slot) -> io::Result<()> {
        self.create()?;
        let _held = self.lock()?;
        if slot.is_complete() && fs::rename(worktree, slot.files()).is_ok() {
            // If the pool is full, the slot stays behind as an orphan.
            self.pool(worktree).keep(&slot.folder);
        } else if worktree.exists() {
            self.throw_away(worktree)?;
        }
        Ok(())
    }

    /// Gives where it now is.
    pub fn throw_away(&self, path: &Path) -> io::Result<PathBuf> {
        let doomed = self.trash().join(RunId::generate().as_str());
        fs::rename(path, &doomed).map(|()| doomed)
    }

    fn idle_slots(&self) -> impl Iterator<Item = Slot> {
        entries(&self.idle()).map(|spare| Slot { folder: spare.path() })
    }

    /// The slots whose worktrees are gone.
    fn orphans(&self) -> impl Iterator<Item = PathBuf> {
        let is_orphan = |slot: &fs::DirEntry| {
            let worktree = slot.file_name().to_string_lossy().replacen('-', "/", 1);
            matches!(self.data_home.join(worktree).try_exists(), Ok(false))
        };
        entries(&self.live()).filter(is_orphan).map(|slot| slot.path())
    }

    /// Leaves only spares, scrubbed. What fails here is tried again the next time, and `clean` reports it.
    pub fn tidy(&self) {
        let Ok(held) = self.lock() else { return };
        Pool::evict(&self.idle(), |spare| _ = self.throw_away(spare));
        self.orphans().for_each(|orphan| _ = self.throw_away(&orphan));
        for spare in self.idle_slots().filter(|spare| !spare.is_scrubbed()) {
            let scrubbed = refuse_foreign(&spare).and_then(|()| spare.scrub());
            let _ = self.throw_away(&if scrubbed.is_ok() { spare.waste() } else { spare.folder });
        }
        drop(held);
        entries(&self.trash()).for_each(|doomed| _ = delete(&doomed.path()));
    }

    fn tidy_in_background(&self) {
        let started = process::own_command(TIDY_WORD).and_then(|mut command| {
            command.arg(&self.data_home).current_dir("/");
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        match started {
            Ok(mut child) => drop(detach(move || child.wait())),
            Err(_) => self.tidy(),
        }
    }
}

/// The name of the folder that has all the worktrees of one repository.
fn repository_of(worktree: &Path) -> String {
    worktree.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}

/// A spare must be ours through and through.
fn refuse_foreign(spare: &Slot) -> io::Result<()> {
    if spare.folder.is_symlink() { Err(io::ErrorKind::NotADirectory.into()) } else { refuse_mounts(&spare.folder) }
}

fn delete(doomed: &Path) -> io::Result<()> {
    refuse_mounts(doomed).and_then(|()| remove(doomed))
}
