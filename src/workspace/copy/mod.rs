//! The safe copy: the source's tracked and untracked files, with a `.git` of its own.

mod inventory;
mod ledger;
mod links;
mod mirror;
mod pool;
mod review;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

use self::inventory::Inventory;
use self::ledger::Ledger;
use self::pool::Pool;
pub use self::review::Review;
use super::files::{create_private_dir, joined};
use super::survey::{Surveyed, repo_of, survey};
use super::{Scratch, Source};
use crate::config::SafeCopy;
use crate::error::{Code, Error, Result};
use crate::git::{self, GitError, Replica, RepoPath, path_of};
use crate::host::Host;
use crate::text::{count, some_of};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rules {
    pub limits: SafeCopy,
    /// Top-level names that the harness must not find.
    pub withheld: Vec<String>,
    /// Whether the kernel stops a write through a tracked symlink that leaves the copy.
    pub confined: bool,
}

/// How far the copy has come, for other threads to watch and to stop.
#[derive(Default)]
pub struct Progress {
    pub total: AtomicUsize,
    pub done: AtomicUsize,
    pub stop: AtomicBool,
}

impl Progress {
    fn check(&self) -> io::Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

pub struct Copy {
    pub review: Review,
    pub warnings: Vec<String>,
    slot: PathBuf,
    pool: Pool,
    worth_keeping: bool,
}

/// Where the copy will be.
pub fn tree_in(scratch: &Scratch) -> PathBuf {
    scratch.copy_slot().join("tree")
}

impl Copy {
    pub fn create(source: &Source, scratch: &Scratch, rules: &Rules, host: &Host, progress: &Progress) -> Result<Self> {
        Self::build(source, scratch, rules, host, progress).map_err(|failure| failure.explain(source, scratch))
    }

    fn build(
        source: &Source,
        scratch: &Scratch,
        rules: &Rules,
        host: &Host,
        progress: &Progress,
    ) -> Result<Self, Failure> {
        let top = repo_of(source, &scratch.root.join("lent.git"))?;
        let repos = survey(&top, &[&host.cache, &scratch.temp])?;
        let (slot, tree) = (scratch.copy_slot(), tree_in(scratch));
        let pool = Pool::new(host, &source.root);

        let (inventory, (replicas, patch), worth_keeping) = std::thread::scope(|scope| {
            let from_git = scope.spawn(|| read_git(&repos));
            let inventory = Inventory::take(&source.root, &repos, rules, progress)?;
            let worth_keeping =
                inventory.file_count >= rules.limits.keep_from_files && !inventory.has_aliased_folders();
            let ledger = if worth_keeping && pool.lease(&slot) { Ledger::read(&slot) } else { Ledger::default() };
            create_private_dir(&slot)?;
            if ledger.is_empty() {
                inventory.check_space(&source.root, &slot)?;
            }
            let mirrored = mirror::mirror(&source.root, &tree, &inventory, &ledger, progress)?;
            if worth_keeping {
                ledger.replace(&slot, &mirrored.receipts)?;
            }
            Ok::<_, Failure>((inventory.with_unreadable(mirrored.unreadable), joined(from_git)?, worth_keeping))
        })?;

        for (surveyed, replica) in repos.iter().zip(replicas) {
            let Some(replica) = replica else { continue };
            let root = tree.join(path_of(&surveyed.prefix));
            // A repository under a withheld name has no folder in the copy.
            if root.is_dir() {
                replica.write(&root)?;
                hide_replaced_files(&root, surveyed, &inventory)?;
            }
        }
        let review = Review::write(&source.root, &tree, &repos, &inventory, &patch)?;
        Ok(Self { review, warnings: warnings(&inventory), slot, pool, worth_keeping })
    }

    /// Keeps a large copy for the next run. Whatever is not kept goes with the scratch folder.
    pub fn release(self) {
        if self.worth_keeping {
            self.pool.keep(&self.slot);
        }
        self.pool.evict_into(self.slot.parent().unwrap_or(&self.slot));
    }
}

/// Each repository's `.git`, and one patch of their uncommitted changes to tracked files.
fn read_git(repos: &[Surveyed]) -> git::Result<(Vec<Option<Replica>>, Vec<u8>)> {
    let (mut replicas, mut patch) = (Vec::new(), Vec::new());
    for Surveyed { prefix, repo, status, .. } in repos {
        replicas.push((!repo.is_lent()).then(|| Replica::of(repo)).transpose()?);
        let room = review::PATCH_BYTES.saturating_sub(patch.len());
        patch.extend(repo.uncommitted_patch(status, path_of(prefix), room as u64)?);
    }
    Ok((replicas, patch))
}

/// Git in the copy must not report our own omissions as the user's changes.
fn hide_replaced_files(root: &Path, surveyed: &Surveyed, inventory: &Inventory) -> git::Result<()> {
    let replaced = || inventory.withheld.iter().chain(&inventory.inert_links).chain(&inventory.unreadable);
    let replaced: std::collections::HashSet<&[u8]> =
        replaced().filter_map(|path| path.0.strip_prefix(surveyed.prefix.as_slice())).collect();
    if replaced.is_empty() {
        return Ok(());
    }
    let tracked: Vec<&[u8]> =
        surveyed.tracked.iter().map(|file| file.path).filter(|path| replaced.contains(path)).collect();
    // This fails for a file in conflict, which is then shown as it is.
    match git::hide_from_status(root, tracked) {
        Err(GitError::Failed { .. }) => Ok(()),
        other => other,
    }
}

fn warnings(inventory: &Inventory) -> Vec<String> {
    let listed = |paths: &[RepoPath], noun: &str, what: &str| {
        let names: Vec<String> = paths.iter().map(ToString::to_string).collect();
        (!paths.is_empty()).then(|| format!("{} {what}: {}", count(paths.len(), noun), some_of(&names, 10)))
    };
    [
        listed(&inventory.inert_links, "symlink", "leading outside the copied files became a placeholder"),
        listed(&inventory.unreadable, "path", "could not be read and stayed out of the copy"),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has more than {0} files, the limit in safeCopy.maxFiles")]
    TooManyFiles(usize),
    #[error("its files take {} MiB, and the limit in safeCopy.maxBytes is {} MiB", .size >> 20, .limit >> 20)]
    TooManyBytes { size: u64, limit: u64 },
    #[error("its files take {} MiB, and the disk has only {} MiB of space left", .size >> 20, .free >> 20)]
    NoSpace { size: u64, free: u64 },
}

impl Failure {
    fn explain(self, source: &Source, scratch: &Scratch) -> Error {
        let elsewhere = format!(
            "Free some space for {}, or set XDG_CACHE_HOME to a folder on another disk.",
            scratch.root.display()
        );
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
