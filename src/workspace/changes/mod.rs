//! What a work run changed: the working files as they are, against the same files as it found them.
//!
//! Commits play no part, so it makes no difference whether the agent committed, staged or reset. A capture depends only
//! on the workspace and on the baseline's folder, so any process can do it again.

mod compare;
mod guard;
mod history;
mod ignored;
mod in_place;
mod leftovers;
mod look;
mod patched;
mod rewrite;
mod sieve;
mod stashed;
mod users_files;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

pub use self::compare::{Capture, Extent};
pub use self::guard::serve_guard;
use self::look::{FileStates, Look, Quota, Quotas};
use super::survey::repo_of;
use super::worktree::Uncommitted;
use crate::files::{Stamp, replace_whole};
use crate::git::{self, Files, ObjectStore, Repo};
use crate::model::{Blob, Changes, Delta, RepoPath, RunId, Source};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::threads::{both, detach};

const BEFORE_WORK_IN_PLACE: Quotas =
    Quotas { tracked: Quota::of(20_000, 256), untracked: Quota::of(20_000, 256), ignored: Quota::of(200, 8) };
const BEFORE_WORK_IN_A_WORKTREE: Quotas =
    Quotas { tracked: Quota::UNLIMITED, untracked: Quota::UNLIMITED, ignored: Quota::of(2_000, 64) };

const SAVED_BASELINE: &str = "baseline.json";
const SAVED_NOTES: &str = "notes.json";

/// The workspace as the first agent found it.
pub struct Baseline {
    repo: Repo,
    store: ObjectStore,
    scope: Scope,
    at_start: Arc<FileStates>,
    notes: Notes,
    /// In place, while a check runs: what earlier ones left.
    set_aside: Vec<RepoPath>,
    /// Writes it to disk while the agent starts.
    saving: Option<JoinHandle<git::Result<()>>>,
}

/// What a baseline covers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    /// Our own folders, in case they lie inside the workspace.
    pub ours: Vec<PathBuf>,
    /// Where no ignored file is read.
    #[serde(default)]
    pub private: Vec<PathBuf>,
    /// Files and folders that never count, whatever becomes of the rules that ignore them.
    pub excluded: BTreeSet<RepoPath>,
    /// The diff is all that will come back, so nothing is too bulky to save.
    pub is_worktree: bool,
    /// A check follows. In place, only its verdict is worth a look at every dependency.
    #[serde(default)]
    pub is_checked: bool,
    /// The run's branch, off which the user's uncommitted changes must be kept.
    #[serde(default)]
    pub branch: Option<String>,
    /// Without this, all that is uncommitted at the start is the user's.
    #[serde(default)]
    pub carried: Option<Carried>,
}

/// What a worktree began with, for a baseline that is taken after agents have worked there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Carried {
    pub base_commit: String,
    pub files: BTreeSet<RepoPath>,
}

impl Scope {
    fn excludes(&self, path: &RepoPath) -> bool {
        self.excluded.contains(path) || path.folders().any(|folder| self.excluded.contains(folder))
    }
}

/// What has been learnt since the baseline was taken.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notes {
    /// While a check runs: the files that had been changed before it.
    checked: Option<BTreeSet<RepoPath>>,
    /// The untracked files that checks wrote or deleted, as they left them.
    byproducts: BTreeMap<RepoPath, Option<Stamp>>,
    /// Those that a repeated set-up wrote, which checks need.
    #[serde(default)]
    set_up: BTreeSet<RepoPath>,
    /// Those that a check of an earlier run made, and that are therefore in this baseline.
    #[serde(default)]
    inherited: BTreeSet<RepoPath>,
    /// Where that was before this baseline.
    chain_began: Option<SystemTime>,
    /// Commits whose history is known to have nothing of the user's.
    own_commits: BTreeSet<String>,
    /// The files whose edit by the user was left in a stash, which a later turn may drop.
    #[serde(default)]
    stashed: BTreeSet<RepoPath>,
    /// HEAD when the latest resume began.
    resumed_at: Option<String>,
}

impl Notes {
    /// Whether it is for a check that an untracked file is as it is.
    fn is_byproduct(&self, path: &RepoPath, stamp: Option<Stamp>) -> bool {
        self.byproducts.get(path) == Some(&stamp)
            || self.checked.as_ref().is_some_and(|changed| !changed.contains(path))
    }
}

impl Baseline {
    /// `dir` is ours for as long as captures are wanted. For a worktree, this gives its uncommitted files too.
    /// `differing` are all the paths that can differ from HEAD, if that is known.
    pub fn record(
        workspace: &Source,
        dir: &Path,
        scope: Scope,
        differing: Option<&[RepoPath]>,
        rules: Option<Rules>,
    ) -> git::Result<(Self, Option<Uncommitted>)> {
        let repo = repo_in(workspace, dir, rules)?;
        let quotas = if scope.is_worktree { BEFORE_WORK_IN_A_WORKTREE } else { BEFORE_WORK_IN_PLACE };
        let (store, at_start, notes) = (ObjectStore::open(dir)?, Arc::default(), Notes::default());
        let limited = repo.clone().limited_to(differing);
        let mut baseline = Self { repo: limited, store, scope, at_start, notes, set_aside: Vec::new(), saving: None };
        let has_hiding_filters =
            || git::Result::Ok(!baseline.scope.is_worktree && repo.settings()?.has_hiding_filters());
        let (has_hiding_filters, look) = both(has_hiding_filters, || Look::at(&baseline, quotas));
        let mut look = look?;
        if has_hiding_filters? {
            look.save_unfiltered()?;
        }
        let Look { now, repos, .. } = look;
        if let Some(carried) = &mut baseline.scope.carried {
            carried.files.extend(now.ignored.iter().cloned());
        }
        (baseline.repo, baseline.at_start) = (repo, Arc::new(now));

        if baseline.scope.is_worktree || baseline.scope.is_checked {
            baseline.list_dependencies(&repos)?;
        }
        let Self { repo, store, scope, at_start, .. } = &baseline;
        let (repo, store, scope, at_start) = (repo.clone(), store.clone(), scope.clone(), Arc::clone(at_start));
        baseline.saving = Some(std::thread::Builder::new().spawn(move || {
            let saved = serde_json::to_vec(&(&scope, &*at_start)).map_err(io::Error::from)?;
            replace_whole(&store.folder().join(SAVED_BASELINE), &saved)?;
            let lasting = at_start.uncommitted.iter().filter(|_| scope.is_worktree);
            store.retain(&repo, lasting.filter_map(|path| at_start.blobs.get(path)))
        })?);
        let uncommitted = baseline.scope.is_worktree.then(|| Uncommitted::in_survey(&repos)).transpose()?;
        Ok((baseline, uncommitted))
    }

    pub fn is_saved_in(dir: &Path) -> bool {
        dir.join(SAVED_BASELINE).exists()
    }

    /// The baseline that another process left in `dir`.
    pub fn reopen(workspace: &Source, dir: &Path, rules: Option<Rules>) -> git::Result<Self> {
        let repo = repo_in(workspace, dir, rules)?;
        let (scope, at_start) = json::from_slice(&fs::read(dir.join(SAVED_BASELINE))?).map_err(io::Error::from)?;
        let notes = match fs::read(dir.join(SAVED_NOTES)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Notes::default(),
            saved => json::from_slice(&saved?).map_err(io::Error::from)?,
        };
        let (store, at_start) = (ObjectStore::open(dir)?, Arc::new(at_start));
        Ok(Self { repo, store, scope, at_start, notes, set_aside: Vec::new(), saving: None })
    }

    /// For when another engine, with another sandbox, takes over.
    pub fn confine(&mut self, rules: Option<Rules>) {
        self.repo = self.repo.clone().confined(rules).writing_to(self.store.folder());
    }

    /// Call when another run goes on from this baseline.
    pub fn resume(&mut self) -> git::Result<()> {
        (self.notes.resumed_at, self.notes.checked) = (self.repo.commit_named("HEAD")?, None);
        Ok(self.save_notes()?)
    }

    /// The run that took it, in whose record it lies.
    pub fn owner(&self) -> Option<RunId> {
        self.store.folder().parent()?.file_name()?.to_str()?.parse().ok()
    }

    /// HEAD when the latest run began.
    pub fn head_before_run(&self) -> Option<&str> {
        self.notes.resumed_at.as_deref().or(self.at_start.head.as_deref())
    }

    /// The next capture takes what the check does to tracked files and to those in `changes`, and nothing else.
    /// It fails if what earlier checks left is still there.
    pub fn begin_check(&mut self, changes: &Changes) -> git::Result<()> {
        self.notes.checked = Some(changes.paths().cloned().collect());
        // Unsaved, it still holds for as long as we live.
        let _ = self.save_notes();
        self.clear_leftovers(changes)
    }

    pub fn is_checking(&self) -> bool {
        self.notes.checked.is_some()
    }

    /// Call once a set-up has been captured as a check is, so that its files stay.
    pub fn keep_byproducts(&mut self) -> io::Result<()> {
        self.notes.set_up.extend(self.notes.byproducts.keys().cloned());
        self.save_notes()
    }

    /// The files in which the user had uncommitted changes, if those must stay off a branch.
    fn carried(&self) -> &BTreeSet<RepoPath> {
        self.scope.carried.as_ref().map_or(&self.at_start.uncommitted, |carried| &carried.files)
    }

    /// The commit that those changes are to.
    fn base_commit(&self) -> Option<&str> {
        self.scope.carried.as_ref().map(|carried| carried.base_commit.as_str()).or(self.at_start.head.as_deref())
    }

    fn save_notes(&self) -> io::Result<()> {
        replace_whole(&self.store.folder().join(SAVED_NOTES), &serde_json::to_vec(&self.notes)?)
    }

    /// Saves both sides of every delta as `file`, in one step.
    pub fn write_pack(&self, changes: &Changes, file: &Path) -> git::Result<()> {
        let draft = tempfile::NamedTempFile::new_in(self.store.folder())?;
        let unfiltered = changes.unfiltered.values().chain(changes.unfiltered_before.values());
        let others = changes.copied.values().chain(changes.begun_without_edit.values().flatten());
        let more = Vec::from_iter(unfiltered.chain(others.map(|blob| &blob.oid)));
        self.store.write_pack(&self.repo, &changes.deltas, &more, draft.reopen()?)?;
        Ok(draft.persist(file).map(drop).map_err(io::Error::from)?)
    }

    /// Of some deltas of a capture.
    pub fn patch(&self, deltas: &[&Delta]) -> git::Result<Vec<u8>> {
        let old = deltas.iter().filter_map(|delta| Some((delta.old_path().0.as_slice(), delta.before.as_ref()?)));
        let new = deltas.iter().filter_map(|delta| Some((delta.path.0.as_slice(), delta.after.as_ref()?)));
        self.store
            .patch(&self.repo, &[self.store.write_tree(&self.repo, old)?, self.store.write_tree(&self.repo, new)?])
    }

    /// One side of a delta of a capture, if it is text.
    pub fn text_of(&self, blob: Option<&Blob>) -> Option<Vec<u8>> {
        self.store.text_of(&self.repo, blob).ok()?
    }
}

impl Drop for Baseline {
    fn drop(&mut self) {
        // If it was not saved, a resume takes a new one.
        if let Some(Ok(Err(cause))) = self.saving.take().map(JoinHandle::join) {
            tracing::warn!(%cause, "the baseline was not saved");
        }
        // Freeing the entry of every file takes milliseconds, which the result need not wait for.
        let files = std::mem::take(&mut self.at_start);
        let _ = detach(move || drop(files));
    }
}

fn repo_in(workspace: &Source, dir: &Path, rules: Option<Rules>) -> git::Result<Repo> {
    Ok(repo_of(workspace, &dir.join("lent.git"))?.confined(rules).writing_to(dir).thorough())
}

type Side<'a> = Vec<(&'a RepoPath, &'a Blob)>;

/// The entries of each map that the other lacks or has otherwise, in one pass over both.
fn differences<'a>(old: &'a Files, new: &'a Files) -> (Side<'a>, Side<'a>) {
    let (mut only_old, mut only_new) = (Vec::new(), Vec::new());
    let mut new = new.iter().peekable();
    for entry in old {
        only_new.extend(std::iter::from_fn(|| new.next_if(|(path, _)| *path < entry.0)));
        if new.next_if_eq(&entry).is_none() {
            only_old.push(entry);
        }
    }
    only_new.extend(new);
    (only_old, only_new)
}
