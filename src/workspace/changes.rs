//! What a work run changed: the working files when it ended, against the same files as it found them.
//!
//! Commits play no part, so it makes no difference whether the agent committed, staged or reset.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Source;
use super::files::Stamp;
use super::survey::{Surveyed, repo_of, survey};
use crate::git::{self, Blob, Delta, ObjectStore, Repo, RepoPath, path_of};

/// How much uncommitted content is saved before a run in place. Past it, a change is noticed but has no diff.
const SAVED_FILES: usize = 20_000;
const SAVED_BYTES: u64 = 256 << 20;

/// What a run changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub deltas: Vec<Delta>,
    /// Changed files of which one side could not be saved: too bulky, or unreadable.
    pub without_diff: Vec<RepoPath>,
    /// HEAD before and after.
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
}

impl Changes {
    pub fn file_count(&self) -> usize {
        self.deltas.len() + self.without_diff.len()
    }
}

/// The working files at one moment.
#[derive(Default)]
struct Snapshot {
    head: Option<String>,
    blobs: BTreeMap<Vec<u8>, Blob>,
    /// The files that git's index could not vouch for, so that an untouched one is not hashed twice.
    stamps: BTreeMap<Vec<u8>, Stamp>,
    /// Too much to save: these have a stamp and no blob.
    unsaved: BTreeSet<Vec<u8>>,
}

/// The tree as the child will find it.
pub struct Baseline {
    repo: Repo,
    store: ObjectStore,
    ours: Vec<PathBuf>,
    snapshot: Snapshot,
}

impl Baseline {
    /// `dir` is ours to keep objects in until [`Baseline::capture`] is done. Files under `ours` never count.
    pub fn record(workspace: &Source, dir: &Path, ours: Vec<PathBuf>) -> git::Result<Self> {
        let repo = repo_of(workspace, &dir.join("lent.git"))?;
        let mut baseline = Self { repo, store: ObjectStore::open(dir)?, ours, snapshot: Snapshot::default() };
        baseline.snapshot = baseline.look(Budget { files: SAVED_FILES, bytes: SAVED_BYTES })?;
        Ok(baseline)
    }

    /// Compares the tree with the baseline. If anything changed, the patch and the pack go to the files that `create` gives.
    pub fn capture(&self, create: impl FnOnce() -> std::io::Result<[File; 2]>) -> git::Result<Changes> {
        let (before, after) = (&self.snapshot, self.look(Budget::UNLIMITED)?);
        let is_unsaved = |path: &Vec<u8>| before.unsaved.contains(path) || after.unsaved.contains(path);
        let touched = |path: &&Vec<u8>| before.stamps.get(*path) != after.stamps.get(*path);
        let without_diff = before.unsaved.union(&after.unsaved).filter(touched).cloned().map(RepoPath).collect();
        let mut changes = Changes {
            deltas: Vec::new(),
            without_diff,
            base_commit: before.head.clone(),
            head_commit: after.head.clone(),
        };
        let sides = [(before, &after), (&after, before)].map(|(side, other)| {
            let differs = |(path, blob): &(&Vec<u8>, &Blob)| other.blobs.get(*path) != Some(blob) && !is_unsaved(path);
            side.blobs.iter().filter(differs).map(|(path, blob)| (path.as_slice(), blob)).collect::<Vec<_>>()
        });
        if sides.iter().all(Vec::is_empty) {
            return Ok(changes);
        }
        let [old, new] = sides;
        let trees = [self.store.write_tree(&self.repo, old)?, self.store.write_tree(&self.repo, new)?];
        changes.deltas = self.store.deltas(&self.repo, &trees)?;
        let [patch, pack] = create()?;
        self.store.write_patch(&self.repo, &trees, patch)?;
        self.store.write_pack(&self.repo, &changes.deltas, pack)?;
        Ok(changes)
    }

    fn look(&self, mut budget: Budget) -> git::Result<Snapshot> {
        let seen = SystemTime::now();
        let repos = survey(&self.repo, &self.ours.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
        self.store.borrow_from(repos.iter().map(|surveyed| &surveyed.repo))?;
        let indexed = repos.iter().flat_map(|surveyed| {
            let files = surveyed.tracked.iter().filter(|file| !file.is_submodule());
            files.filter_map(|file| Some((surveyed.full_path(file.path), file.blob()?)))
        });
        let mut now = Snapshot { head: repos[0].status.head.clone(), blobs: indexed.collect(), ..Snapshot::default() };
        // A file that has since been ignored, or taken out of the index, is not thereby deleted.
        let known = self.snapshot.blobs.keys().chain(&self.snapshot.unsaved);
        let mut unlisted: BTreeSet<&[u8]> =
            known.filter(|path| !now.blobs.contains_key(*path)).map(Vec::as_slice).collect();
        // Innermost first, so that each path is hashed under its own repository's rules.
        for surveyed in repos.iter().rev() {
            let strays: Vec<&[u8]> = unlisted.extract_if(.., |path| path.starts_with(&surveyed.prefix)).collect();
            let strays = strays.iter().map(|path| &path[surveyed.prefix.len()..]);
            self.look_closer(surveyed, doubtful(surveyed).chain(strays).collect(), seen, &mut budget, &mut now)?;
        }
        Ok(now)
    }

    /// Replaces what the index says of `paths` with what is on disk.
    fn look_closer(
        &self,
        surveyed: &Surveyed,
        paths: BTreeSet<&[u8]>,
        seen: SystemTime,
        budget: &mut Budget,
        now: &mut Snapshot,
    ) -> git::Result<()> {
        let before = &self.snapshot;
        let mut to_hash = Vec::new();
        let mut real_folder = PathBuf::new();
        for path in paths {
            let full = surveyed.full_path(path);
            let indexed = now.blobs.remove(&full);
            let on_disk = surveyed.repo.root.join(path_of(path));
            let Some(stamp) = Stamp::at(&on_disk).filter(Stamp::is_content) else { continue };
            // What lies behind a symlink that replaced a folder is not this file.
            let folder = on_disk.parent().unwrap_or(&on_disk);
            if folder != real_folder {
                real_folder = folder.canonicalize()?;
                if folder != real_folder {
                    continue;
                }
            }
            let untouched = before.stamps.get(&full) == Some(&stamp);
            let known = before.blobs.get(&full);
            if let Some(blob) = known.filter(|_| untouched) {
                now.blobs.insert(full.clone(), blob.clone());
            } else if untouched || !is_readable(&on_disk, &stamp) || !budget.spend(stamp.size) {
                now.unsaved.insert(full.clone());
            } else {
                to_hash.push((path, known.cloned().or(indexed)));
            }
            if stamp.is_settled(seen) || now.unsaved.contains(&full) {
                now.stamps.insert(full, stamp);
            }
        }
        let to_hash: Vec<_> = to_hash.iter().map(|(path, known)| (*path, known.as_ref())).collect();
        let hashed = self.store.hash_files(&surveyed.repo, &to_hash)?;
        now.blobs.extend(hashed.into_iter().map(|(path, blob)| (surveyed.full_path(&path), blob)));
        Ok(())
    }
}

/// The paths for which the index may not match the disk.
fn doubtful(surveyed: &Surveyed) -> impl Iterator<Item = &[u8]> {
    let Surveyed { repo, tracked, status, .. } = surveyed;
    let modified = status.changed.iter().filter(|change| change.unstaged != b'.').map(|change| change.path.as_slice());
    // An absent one is outside a sparse checkout, not deleted.
    let unwatched =
        tracked.iter().filter(|file| file.is_unwatched() && Stamp::at(&repo.root.join(path_of(file.path))).is_some());
    modified.chain(unwatched.map(|file| file.path)).chain(status.untracked.iter().map(Vec::as_slice))
}

fn is_readable(path: &Path, stamp: &Stamp) -> bool {
    stamp.kind() == rustix::fs::FileType::Symlink || rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

struct Budget {
    files: usize,
    bytes: u64,
}

impl Budget {
    const UNLIMITED: Self = Self { files: usize::MAX, bytes: u64::MAX };

    fn spend(&mut self, bytes: u64) -> bool {
        let left = self.files.checked_sub(1).zip(self.bytes.checked_sub(bytes));
        left.map(|(files, bytes)| *self = Self { files, bytes }).is_some()
    }
}
