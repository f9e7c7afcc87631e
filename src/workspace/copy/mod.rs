//! The safe copy: the source's tracked and untracked files, with a `.git` of its own.

mod dependencies;
mod inventory;
mod links;
mod pool;
mod receipts;
mod review;
mod revision;
mod sync;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub(super) use self::inventory::{Inventory, open_folder, split};
pub use self::links::PLACEHOLDER;
pub(super) use self::pool::Pool;
pub use self::pool::{discard_idle, idle_copies};
pub(super) use self::receipts::{Receipt, Receipts};
pub use self::review::ChangeListing;
pub use self::revision::Revision;
use self::sync::Syncer;
pub(super) use self::sync::set_mtime;
use super::survey::{Surveyed, repo_of, survey_or};
use crate::files::{create_private_dir, remove};
use crate::git::{self, GitError, Replica};
use crate::host::Host;
use crate::model::{CopyLimits, RepoPath, Scratch, Source, path_of};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::threads::both;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CopyRules {
    pub limits: CopyLimits,
    /// Top-level names that the harness must not find.
    pub withheld: Vec<String>,
    /// Whether the kernel stops a write through a symlink that leaves the copy.
    pub confined: bool,
    /// What it holds, if not the working tree.
    pub revision: Option<Revision>,
}

/// How far the copy has come, for other threads to watch and to stop.
#[derive(Default)]
pub struct CopyProgress {
    pub total: AtomicUsize,
    pub done: AtomicUsize,
    pub stop: AtomicBool,
}

impl CopyProgress {
    pub(super) fn check(&self) -> io::Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

pub struct SafeCopy {
    pub review: ChangeListing,
    pub warnings: Vec<String>,
    /// What it reads of the source: objects and dependencies.
    pub borrowed: Vec<PathBuf>,
    slot: PathBuf,
    pool: Pool,
    worth_keeping: bool,
}

/// Where the copy will be.
pub fn path_in(scratch: &Scratch) -> PathBuf {
    scratch.copy_slot().join("tree")
}

impl SafeCopy {
    pub fn create(
        source: &Source,
        scratch: &Scratch,
        rules: &CopyRules,
        host: &Host,
        progress: &CopyProgress,
        git_sandbox: impl FnOnce() -> Option<Rules>,
    ) -> Result<Self, CopyError> {
        let top = repo_of(source, &scratch.root.join("lent.git"))?.listing_ignored();
        let mut unreadable = Vec::new();
        // A damaged repository inside the source, or another user's, is no reason to refuse all the rest.
        let repos = survey_or(&top, &source.private_paths(host, scratch), |prefix, error| {
            unreadable.push(RepoPath(prefix.strip_suffix(b"/").ok_or(error)?.to_vec()));
            Ok(())
        })?;
        let (slot, copy_root) = (scratch.copy_slot(), path_in(scratch));
        let pool = Pool::new(host, &source.root);

        let copy_files = || {
            let inventory = Inventory::take(&source.root, &repos, rules, progress)?;
            let worth_keeping =
                inventory.file_count >= rules.limits.keep_from_files && !inventory.has_aliased_folders();
            let leased = worth_keeping && pool.lease(&slot);
            let (source, trusted) = (&source.root, &Receipts::default());
            let syncer = Syncer { source, copy_root: &copy_root, inventory: &inventory, trusted, progress };
            let synced = fill(&syncer, scratch, leased)?;
            if worth_keeping {
                Receipts::write(&slot, &synced.receipts)?;
            }
            let inventory = inventory.with_unreadable([unreadable, synced.unreadable].concat());
            Ok::<_, CopyError>((inventory, worth_keeping))
        };
        let (from_git, copied) = both(|| read_git(&repos), copy_files);
        let ((inventory, worth_keeping), (replicas, patch)) = (copied?, from_git?);

        let mut borrowed = Vec::new();
        for (surveyed, replica) in repos.iter().zip(replicas) {
            let root = copy_root.join(path_of(&surveyed.prefix));
            // A repository under a withheld name has no folder in the copy.
            if !root.is_dir() {
                continue;
            }
            if let Some(replica) = replica {
                replica.write(root.join(".git"))?;
                borrowed.extend(surveyed.repo.object_stores());
                hide_replaced_files(&root, surveyed, &inventory)?;
            }
            if rules.confined {
                borrowed.extend(dependencies::link(surveyed, &source.root, &copy_root)?);
            }
        }
        let mut warnings = warnings(source, &inventory);
        let review = match &rules.revision {
            Some(revision) => {
                warnings.extend(revision.check_out(&copy_root, &repos, &inventory, rules, git_sandbox())?);
                ChangeListing::default()
            }
            None => ChangeListing::write(&source.root, &copy_root, &repos, &inventory, &patch)?,
        };
        Ok(Self { review, warnings, borrowed, slot, pool, worth_keeping })
    }

    /// Makes room for another copy in the same run.
    pub fn give_way(self) -> io::Result<()> {
        let slot = self.slot.clone();
        self.release();
        remove(&slot)
    }

    /// Keeps a large copy for the next run. Whatever is not kept goes with the scratch folder.
    pub fn release(self) {
        if self.worth_keeping {
            self.pool.keep(&self.slot);
        }
        self.pool.evict_into(self.slot.parent().unwrap_or(&self.slot));
    }
}

/// Brings a leased copy up to date. With none, or with one that its last child left beyond repair, starts afresh.
fn fill(afresh: &Syncer, scratch: &Scratch, leased: bool) -> Result<sync::Synced, CopyError> {
    let (slot, Syncer { source, inventory, progress, .. }) = (scratch.copy_slot(), afresh);
    if leased {
        if let Ok(synced) = (Syncer { trusted: &Receipts::read(&slot), ..*afresh }).run() {
            return Ok(synced);
        }
        progress.check()?;
        progress.done.store(0, Ordering::Relaxed);
        if remove(&slot).is_err() {
            fs::rename(&slot, scratch.root.join("spoilt"))?;
        }
    }
    create_private_dir(&slot)?;
    inventory.check_space(source, &slot)?;
    Ok(afresh.run()?)
}

/// Each repository's `.git`, and one patch of their uncommitted changes to tracked files.
fn read_git(repos: &[Surveyed]) -> git::Result<(Vec<Option<Replica>>, Vec<u8>)> {
    let (mut replicas, mut patch) = (Vec::new(), Vec::new());
    for Surveyed { prefix, repo, status, .. } in repos {
        replicas.push((!repo.is_lent()).then(|| Replica::of(repo)).transpose()?);
        let room = review::PATCH_BYTES.saturating_sub(patch.len());
        patch.extend(review::tracked_patch(repo, status, prefix, room)?);
    }
    Ok((replicas, patch))
}

/// Git in the copy must not report our own omissions as the user's changes.
fn hide_replaced_files(root: &Path, surveyed: &Surveyed, inventory: &Inventory) -> git::Result<()> {
    let replaced = || inventory.withheld.iter().chain(&inventory.inert_links).chain(&inventory.unreadable);
    let replaced: HashSet<&[u8]> =
        replaced().filter_map(|path| path.0.strip_prefix(surveyed.prefix.as_slice())).collect();
    if replaced.is_empty() {
        return Ok(());
    }
    // An unreadable folder stands for all that is in it.
    let is_replaced = |path: &&[u8]| {
        let mut upwards = std::iter::successors(Some(*path), |path| Some(split(path).0).filter(|up| !up.is_empty()));
        upwards.any(|path| replaced.contains(path))
    };
    // Git cannot mark a file in conflict, which is then shown as it is.
    let in_conflict = surveyed.status.changed.iter().filter(|change| review::is_conflict(change));
    let in_conflict: HashSet<&[u8]> = in_conflict.map(|change| change.path.as_slice()).collect();
    let tracked = surveyed.tracked.iter().map(|file| file.path);
    let hidden: Vec<&[u8]> = tracked.filter(is_replaced).filter(|path| !in_conflict.contains(path)).collect();
    let Some(copy) = git::Repo::at(root).filter(|_| !hidden.is_empty()) else { return Ok(()) };
    match copy.hide_from_status(hidden) {
        // The user changed the index since it was listed. The omissions then show, which is no reason to refuse.
        Err(GitError::Failed { .. }) => Ok(()),
        other => other,
    }
}

fn warnings(source: &Source, inventory: &Inventory) -> Vec<String> {
    let started_in = &source.started_in;
    let is_missing = !inventory.folders.contains_key(started_in.as_os_str().as_encoded_bytes());
    let missing = is_missing
        .then(|| format!("the folder {} is ignored or empty, so it is not in the copy", started_in.display()));
    inventory.warnings().into_iter().chain(missing).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has more than {0} files, the limit in safeCopy.maxFiles")]
    TooManyFiles(usize),
    #[error("its files take {}, and the limit in safeCopy.maxBytes is {}", crate::numbers::bytes(*.size), crate::numbers::bytes(*.limit))]
    TooManyBytes { size: u64, limit: u64 },
    #[error("its files take {}, and the disk has only {} of space left", crate::numbers::bytes(*.size), crate::numbers::bytes(*.free))]
    NoSpace { size: u64, free: u64 },
}

impl CopyError {
    pub fn explain(self, source: &Source, scratch: &Scratch) -> Error {
        let folder = scratch.root.display();
        let elsewhere = format!("Free some space for {folder}, or set XDG_CACHE_HOME to a folder on another disk.");
        let (code, hint) = match &self {
            Self::TooManyFiles(_) | Self::TooManyBytes { .. } => (
                Code::SafeWorkspaceTooLarge,
                "Run in the project's own folder, add bulky files to .gitignore, or raise the limit in your config."
                    .to_owned(),
            ),
            Self::NoSpace { .. } => (Code::SafeWorkspaceCreateFailed, elsewhere),
            Self::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                (Code::SafeWorkspaceCreateFailed, elsewhere)
            }
            Self::Git(_) | Self::Io(_) => {
                (Code::SafeWorkspaceCreateFailed, "Check that `git status` works there.".to_owned())
            }
        };
        Error::new(code, format!("cannot copy {}: {self}", source.root.display())).hint(hint)
    }
}

/// Whether `withheld` covers this name at the top of a tree.
fn is_among(name: &[u8], withheld: &[String]) -> bool {
    let is_gits = [".git", ".gitattributes", ".gitignore", ".gitmodules"].iter().any(|own| own.as_bytes() == name);
    withheld.iter().any(|entry| match entry.as_str() {
        crate::model::DOTFILES => name.starts_with(b".") && !is_gits,
        entry => entry.as_bytes().eq_ignore_ascii_case(name),
    })
}
