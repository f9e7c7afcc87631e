//! Gives a new worktree its tracked files: from a spare where that gives the same, and else from git.

use std::time::SystemTime;

use super::scrub::FolderLook;
use super::slot::{Notes, Scrubbed, Slot};
use super::spares::{MANY_FILES, Spares};
use super::write;
use crate::env_vars::XDG_CONFIG_HOME;
use crate::files::{create_private_dir, remove};
use crate::git::{self, Repo, Settings, StatCache};
use crate::host::Host;
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::process;
use crate::text::sha256_hex;
use crate::threads::detach;
use crate::workspace::copy::{Receipt, Receipts, split};

/// A worktree that has its tracked files.
pub struct CheckedOut {
    pub settings: Settings,
    pub slot: Slot,
    /// `git status` is known to have nothing to say.
    pub is_clean: bool,
    spares: Spares,
    notes: Notes,
    /// `None` if its files can serve no other run.
    index: Option<FirstIndex>,
}

/// The index before anything but git had touched the files.
struct FirstIndex {
    file: File,
    written: SystemTime,
    files: usize,
}

impl FirstIndex {
    fn of(worktree: &Repo, commit: &str) -> Option<Self> {
        let files = StatCache::read(&worktree.index_file(), commit).filter(|_| !worktree.is_sparse())?.files().len();
        // Git replaces an index and never writes into it, so the open file stays as it is now.
        let file = File::open(worktree.index_file()).ok()?;
        Some(Self { written: file.metadata().ok()?.modified().ok()?, file, files })
    }
}

/// `worktree` is registered, empty, and at `commit`.
pub fn check_out(worktree: &Repo, commit: &str, host: &Host) -> git::Result<CheckedOut> {
    let spares = Spares::beside(&worktree.root).ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
    let (slot, settings) = (spares.slot_of(&worktree.root), worktree.settings()?);
    let notes = Notes {
        commit: commit.to_owned(),
        settings: digest(worktree, &settings, host),
        folders: FolderLook::at(&worktree.root)?,
        dependencies: Vec::new(),
    };
    let mut spare = None;
    if spares.lease(&worktree.root) {
        // A shell or a server that is still in there would find itself in this run's files.
        if process::any_works_in(&slot.folder) {
            spares.throw_away(&slot.folder)?;
        } else {
            spare = slot.scrub().ok().filter(|spare| fits(worktree, &spare.notes, &notes));
            slot.reopen()?;
        }
    }
    let is_reused = match spare {
        Some(spare) => {
            let pointer = fs::read(worktree.root.join(".git"))?;
            let taken = take_over(worktree, &slot, &spare, commit, &settings);
            if let Err(cause) = &taken {
                tracing::debug!(%cause, "the spare is of no use");
                make_empty(worktree, &pointer, &spares)?;
            }
            taken.is_ok()
        }
        None => false,
    };
    let is_clean = !is_reused && write::write_all(worktree, commit)?;
    let index = FirstIndex::of(worktree, commit);
    Ok(CheckedOut { settings, slot, is_clean, spares, notes, index })
}

impl CheckedOut {
    /// Keeps what a later run needs in order to reuse a large worktree. That only saves time, so it may fail.
    pub fn note_for_reuse(self, dependencies: Vec<RepoPath>, receipts: &[Receipt]) {
        let Self { slot, spares, notes, index, .. } = self;
        let note = |mut index: FirstIndex| {
            spares.create().and_then(|()| create_private_dir(&slot.folder))?;
            let mut copy = File::create(slot.index())?;
            io::copy(&mut index.file, &mut copy)?;
            copy.set_modified(index.written)?;
            Receipts::write(&slot.folder, receipts)?;
            slot.complete(&Notes { dependencies, ..notes })
        };
        let is_noted = index.filter(|index| index.files + receipts.len() >= MANY_FILES).map(note);
        let unused = match is_noted {
            Some(Ok(())) => vec![slot.files(), slot.shelf(), slot.waste()],
            _ => vec![slot.folder],
        };
        unused.iter().for_each(|folder| _ = spares.throw_away(folder));
        // While the agent works. Whatever the run's end cuts short waits for the next time.
        let _ = detach(move || spares.tidy());
    }
}

/// Of what decides how files are checked out, other than the commit.
fn digest(worktree: &Repo, settings: &Settings, host: &Host) -> String {
    let users = match settings.path("core.attributesfile") {
        Some(file) => host.expand_home(&file.to_string_lossy()),
        None => host.dir(XDG_CONFIG_HOME, ".config").join("git/attributes"),
    };
    let files = [users, "/etc/gitattributes".into(), worktree.common_dir.join("info/attributes")];
    let attributes = files.map(|file| host.read_settings(&worktree.root.join(file)));
    sha256_hex(format!("{:?}", (Vec::from_iter(settings.of_checkout()), attributes, worktree.is_sparse())).as_bytes())
}

/// Whether the files that two checkouts share come out the same in both.
fn fits(worktree: &Repo, old: &Notes, new: &Notes) -> bool {
    (&old.settings, old.folders) == (&new.settings, new.folders)
        && (old.commit == new.commit || matches!(worktree.attributes_differ(&old.commit, &new.commit), Ok(false)))
}

fn take_over(worktree: &Repo, slot: &Slot, spare: &Scrubbed, commit: &str, settings: &Settings) -> git::Result<()> {
    let pointer = worktree.root.join(".git");
    fs::rename(&pointer, slot.files().join(".git"))?;
    fs::rename(slot.files(), &worktree.root)?;
    fs::write(worktree.index_file(), fs::read(slot.index())?)?;
    // A filter may give something else this time, as when LFS content has been fetched since.
    let mut stale = if settings.has_filters() { worktree.smudged_files()? } else { Vec::new() };
    // A rule such as `node_modules: package-lock.json` must find these as new as in a fresh checkout.
    stale.extend(spare.index.files().map(|file| file.path).filter(|path| lists_dependencies(path)).map(<[u8]>::to_vec));
    stale.iter().try_for_each(|path| remove(&worktree.root.join(path_of(path))))?;
    if spare.notes.commit != commit {
        worktree.check_out_head()?;
    } else {
        let missing = spare.index.files().filter(|file| !spare.present[file.number]).map(|file| file.path);
        let missing: BTreeSet<&[u8]> = missing.chain(stale.iter().map(Vec::as_slice)).collect();
        worktree.check_out_missing(&Vec::from_iter(missing))?;
    }
    Ok(write::settle(worktree, commit)?)
}

/// Takes a worktree back to how git registered it, from any step of [`take_over`]. `pointer` is its `.git`.
fn make_empty(worktree: &Repo, pointer: &[u8], spares: &Spares) -> io::Result<()> {
    spares.throw_away(&worktree.root).map(drop).or_else(|_| remove(&worktree.root))?;
    fs::create_dir(&worktree.root)?;
    fs::write(worktree.root.join(".git"), pointer)?;
    remove(&worktree.index_file()).and_then(|()| remove(&worktree.index_file().with_added_extension("lock")))
}

fn lists_dependencies(path: &[u8]) -> bool {
    let name = split(path).1;
    let endings: [&[u8]; 8] =
        [b".lock", b"-lock.json", b"-lock.yaml", b"package.json", b"pyproject.toml", b"Gemfile", b"go.mod", b"go.sum"];
    endings.iter().any(|ending| name.ends_with(ending))
        || (name.starts_with(b"requirements") && name.ends_with(b".txt"))
}
