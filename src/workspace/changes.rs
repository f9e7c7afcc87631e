//! What a work run changed: the working files when it ended, against the same files as it found them.
//!
//! Commits play no part, so it makes no difference whether the agent committed, staged or reset.

use std::borrow::Cow;
use std::time::SystemTime;

use super::survey::{repo_of, status_without, survey};
use crate::files::Stamp;
use crate::git::{self, ObjectStore, Repo, Status};
use crate::model::{Blob, Changes, RepoPath, Source, path_of};
use crate::prelude::*;
use crate::sandbox::Rules;

/// How much uncommitted content is saved before a run in place. Past it, a change is noticed but has no diff.
const SAVED_FILES: usize = 20_000;
const SAVED_BYTES: u64 = 256 << 20;

/// The working files at one moment.
#[derive(Default, Serialize, Deserialize)]
struct FileStates {
    /// A moment before any file was looked at.
    seen: Option<SystemTime>,
    head: Option<String>,
    blobs: BTreeMap<RepoPath, Blob>,
    /// The files that git's index could not vouch for, so that an untouched one is not hashed twice.
    stamps: BTreeMap<RepoPath, Stamp>,
    /// These have a stamp and no blob.
    unsaved: BTreeSet<RepoPath>,
    /// The index file, if while it stays the same `git status` tells of every change.
    #[serde(skip)]
    index: Option<Stamp>,
    /// The files that did not match that index.
    #[serde(skip)]
    doubtful: Vec<Vec<u8>>,
}

/// The workspace as the child will find it.
pub struct Baseline {
    repo: Repo,
    store: ObjectStore,
    scope: Scope,
    at_start: FileStates,
}

/// What a baseline covers.
#[derive(Serialize, Deserialize)]
pub struct Scope {
    /// Our own folders, in case they lie inside the workspace.
    pub ours: Vec<PathBuf>,
    /// Files that never count, whatever becomes of the rules that ignore them.
    pub excluded: BTreeSet<RepoPath>,
    /// The diff is all that will come back, so nothing is too bulky to save.
    pub is_worktree: bool,
}

const SAVED_BASELINE: &str = "baseline.json";

impl Baseline {
    /// `dir` is ours to keep objects in until [`Baseline::capture`] is done.
    pub fn record(workspace: &Source, dir: &Path, scope: Scope, rules: Option<Rules>) -> git::Result<Self> {
        let repo = repo_of(workspace, &dir.join("lent.git"))?.confined(rules).writing_to(dir);
        let limit =
            if scope.is_worktree { SaveLimit::UNLIMITED } else { SaveLimit { files: SAVED_FILES, bytes: SAVED_BYTES } };
        let mut baseline = Self { repo, store: ObjectStore::open(dir)?, scope, at_start: FileStates::default() };
        baseline.at_start = baseline.look(limit)?;
        // Nobody else edits a worktree, so its changes can still be told if the supervisor dies.
        if baseline.scope.is_worktree {
            let saved = serde_json::to_vec(&(&baseline.scope, &baseline.at_start)).map_err(io::Error::from)?;
            std::fs::write(dir.join(SAVED_BASELINE), saved)?;
        }
        Ok(baseline)
    }

    /// The baseline that a dead supervisor left in `dir`.
    pub fn recover(repo: Repo, dir: &Path) -> git::Result<Self> {
        let (scope, at_start) =
            serde_json::from_slice(&std::fs::read(dir.join(SAVED_BASELINE))?).map_err(io::Error::from)?;
        Ok(Self { repo: repo.writing_to(dir), store: ObjectStore::open(dir)?, scope, at_start })
    }

    /// For when another engine, with another sandbox, takes over.
    pub fn confine(&mut self, rules: Option<Rules>) {
        self.repo = self.repo.clone().confined(rules).writing_to(self.store.folder());
    }

    /// Saves both sides of every delta.
    pub fn write_pack(&self, changes: &Changes, file: File) -> git::Result<()> {
        self.store.write_pack(&self.repo, &changes.deltas, file)
    }

    /// Compares the workspace with the baseline.
    pub fn capture(&self) -> git::Result<Changes> {
        // Git would go on to a repository further up, and tell of that one's files.
        if !self.repo.is_lent() && Repo::at(&self.repo.root).is_none() {
            return Err(io::Error::other("its .git is gone").into());
        }
        let before = &self.at_start;
        let (compared, after) = match self.look_at_changed()? {
            Some((compared, after)) => (Cow::Owned(compared), after),
            None => (Cow::Borrowed(&before.blobs), self.look(SaveLimit::UNLIMITED)?),
        };
        let counts = |path: &RepoPath| {
            !before.unsaved.contains(path) && !after.unsaved.contains(path) && !self.scope.excluded.contains(path)
        };
        let touched = |path: &&RepoPath| before.stamps.get(*path) != after.stamps.get(*path);
        let without_diff = before.unsaved.union(&after.unsaved).filter(touched).cloned().collect();
        let (old, mut new) = differences(&compared, &after.blobs);
        if old.iter().chain(&new).any(|(path, _)| path_of(&path.0).ends_with(".gitignore")) {
            let moved: BTreeSet<&str> = old.iter().map(|(_, blob)| blob.oid.as_str()).collect();
            new.retain(|(path, blob)| moved.contains(blob.oid.as_str()) || !self.was_only_ignored(path));
        }
        let [old, new] = [old, new].map(|side| {
            let counted = side.into_iter().filter(|(path, _)| counts(path));
            counted.map(|(path, blob)| (path.0.as_slice(), blob)).collect::<Vec<_>>()
        });
        let mut deltas = Vec::new();
        if !old.is_empty() || !new.is_empty() {
            let trees = [self.store.write_tree(&self.repo, old)?, self.store.write_tree(&self.repo, new)?];
            deltas = self.store.deltas(&self.repo, &trees)?;
        }
        Ok(Changes { deltas, without_diff, base_commit: before.head.clone(), head_commit: after.head })
    }

    /// The ignored files and folders that have been written since, which no diff has.
    pub fn ignored_since(&self) -> git::Result<Vec<RepoPath>> {
        let is_new = |path: &RepoPath| {
            let seen = Stamp::at(&self.repo.root.join(path)).zip(self.at_start.seen);
            !self.scope.excluded.contains(path) && seen.is_some_and(|(stamp, seen)| stamp.changed_after(seen))
        };
        Ok(self.repo.ignored()?.into_iter().filter(is_new).collect())
    }

    /// Whether a file that git now lists was there all along, so that only the ignore rules changed.
    fn was_only_ignored(&self, path: &RepoPath) -> bool {
        let FileStates { seen, blobs, .. } = &self.at_start;
        let stamp = |path: &[u8]| Stamp::at(&self.repo.root.join(path_of(path)));
        let is_old = |path: &[u8]| stamp(path).zip(*seen).is_some_and(|(stamp, seen)| stamp.is_settled(seen));
        // Moving a folder leaves the times of the files in it as they were.
        let was_there = |folder: &[u8]| {
            let inside = RepoPath([folder, b"/"].concat());
            is_old(folder)
                || blobs.range(inside.clone()..).next().is_some_and(|(file, _)| file.0.starts_with(&inside.0))
        };
        !blobs.contains_key(path) && is_old(&path.0) && path.folders().all(was_there)
    }

    fn index_stamp(&self) -> Option<Stamp> {
        Stamp::at(&self.repo.git_dir.join("index"))
    }

    /// With the index untouched, only what differs from it, then or now, can have changed.
    /// Gives just those files, as they were and as they are.
    fn look_at_changed(&self) -> git::Result<Option<(BTreeMap<RepoPath, Blob>, FileStates)>> {
        let (before, seen) = (&self.at_start, SystemTime::now());
        if before.index.is_none() || before.index != self.index_stamp() {
            return Ok(None);
        }
        let status = status_without(&self.repo, &self.scope.ours)?;
        if !status.nested.is_empty() || before.index != self.index_stamp() {
            return Ok(None);
        }
        let paths: BTreeSet<&[u8]> = differing(&status).chain(before.doubtful.iter().map(Vec::as_slice)).collect();
        let known = paths.iter().filter_map(|path| before.blobs.get_key_value(*path));
        let compared = known.map(|(path, blob)| (path.clone(), blob.clone())).collect();
        let mut now = FileStates { head: status.head.clone(), ..FileStates::default() };
        self.look_closer(&self.repo, b"", paths, seen, &mut { SaveLimit::UNLIMITED }, &mut now)?;
        Ok(Some((compared, now)))
    }

    fn look(&self, mut limit: SaveLimit) -> git::Result<FileStates> {
        let (seen, index) = (SystemTime::now(), self.index_stamp());
        let repos = survey(&self.repo, &self.scope.ours)?;
        self.store.borrow_from(repos.iter().map(|surveyed| &surveyed.repo))?;
        let indexed = repos.iter().flat_map(|surveyed| {
            let files = surveyed.tracked.iter().filter(|file| !file.is_submodule());
            files.filter_map(|file| Some((RepoPath(surveyed.full_path(file.path)), file.blob()?)))
        });
        let head = repos[0].status.head.clone();
        let mut now = FileStates { seen: Some(seen), head, blobs: indexed.collect(), ..FileStates::default() };
        // A file that has since been ignored, or taken out of the index, is not thereby deleted.
        let (vanished, _) = differences(&self.at_start.blobs, &now.blobs);
        let known = vanished.into_iter().map(|(path, _)| path).chain(&self.at_start.unsaved);
        let mut unlisted: BTreeSet<Vec<u8>> =
            known.filter(|path| !now.blobs.contains_key(*path)).map(|path| path.0.clone()).collect();
        // Innermost first, so that each path is hashed under its own repository's rules.
        for surveyed in repos.iter().rev() {
            let strays: Vec<Vec<u8>> = unlisted.extract_if(.., |path| path.starts_with(&surveyed.prefix)).collect();
            let strays = strays.iter().map(|path| &path[surveyed.prefix.len()..]);
            let paths = differing(&surveyed.status).chain(surveyed.unwatched()).chain(strays).collect();
            self.look_closer(&surveyed.repo, &surveyed.prefix, paths, seen, &mut limit, &mut now)?;
        }
        if let [top] = repos.as_slice()
            && !top.tracked.iter().any(|file| file.is_submodule() || file.is_unwatched())
        {
            now.index = index.filter(|index| index.is_settled(seen));
            now.doubtful = differing(&top.status).map(<[u8]>::to_vec).collect();
        }
        Ok(now)
    }

    /// Replaces what the index says of `paths` with what is on disk.
    fn look_closer(
        &self,
        repo: &Repo,
        prefix: &[u8],
        paths: BTreeSet<&[u8]>,
        seen: SystemTime,
        limit: &mut SaveLimit,
        now: &mut FileStates,
    ) -> git::Result<()> {
        let before = &self.at_start;
        let full_path = |path: &[u8]| RepoPath([prefix, path].concat());
        let mut to_hash = Vec::new();
        let mut real_folder = PathBuf::new();
        for path in paths {
            let full = full_path(path);
            let indexed = now.blobs.remove(&full);
            let on_disk = repo.root.join(path_of(path));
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
            } else if untouched || !is_readable(&on_disk, &stamp) || !limit.spend(stamp.size) {
                now.unsaved.insert(full.clone());
            } else {
                to_hash.push((path, known.cloned().or(indexed)));
            }
            if stamp.is_settled(seen) || now.unsaved.contains(&full) {
                now.stamps.insert(full, stamp);
            }
        }
        let to_hash: Vec<_> = to_hash.iter().map(|(path, known)| (*path, known.as_ref())).collect();
        let hashed = self.store.hash_files(repo, &to_hash)?;
        now.blobs.extend(hashed.into_iter().map(|(path, blob)| (full_path(&path), blob)));
        // Git passes over a name that it will not hold, such as `.GIT`.
        for full in to_hash.iter().map(|(path, _)| full_path(path)) {
            if let Some(stamp) = Stamp::at(&self.repo.root.join(&full)).filter(|_| !now.blobs.contains_key(&full)) {
                now.stamps.insert(full.clone(), stamp);
                now.unsaved.insert(full);
            }
        }
        Ok(())
    }
}

type Side<'a> = Vec<(&'a RepoPath, &'a Blob)>;

/// The entries of each map that the other lacks or has otherwise, in one pass over both.
fn differences<'a>(old: &'a BTreeMap<RepoPath, Blob>, new: &'a BTreeMap<RepoPath, Blob>) -> (Side<'a>, Side<'a>) {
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

/// The paths for which the index does not match the disk.
fn differing(status: &Status) -> impl Iterator<Item = &[u8]> {
    status.modified().chain(status.untracked.iter().map(Vec::as_slice))
}

fn is_readable(path: &Path, stamp: &Stamp) -> bool {
    stamp.kind() == rustix::fs::FileType::Symlink || rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

struct SaveLimit {
    files: usize,
    bytes: u64,
}

impl SaveLimit {
    const UNLIMITED: Self = Self { files: usize::MAX, bytes: u64::MAX };

    fn spend(&mut self, bytes: u64) -> bool {
        let left = self.files.checked_sub(1).zip(self.bytes.checked_sub(bytes));
        left.map(|(files, bytes)| *self = Self { files, bytes }).is_some()
    }
}
