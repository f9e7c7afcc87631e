//! One look at a workspace's files, which saves those that git's index cannot vouch for.

use std::time::SystemTime;

use super::{Baseline, differences, ignored};
use crate::files::Stamp;
use crate::git::{self, Files, Repo, Status, TrackedFiles};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::paths::{case_twins, is_spelled_so, stamp_within};
use crate::workspace::survey::{Surveyed, status_without, survey};

/// The working files at one moment.
#[derive(Default, Serialize, Deserialize)]
pub struct FileStates {
    /// A moment before any file was looked at.
    pub seen: Option<SystemTime>,
    pub head: Option<String>,
    pub blobs: Files,
    /// The files that git's index could not vouch for, so that an untouched one is not hashed twice.
    pub stamps: BTreeMap<RepoPath, Stamp>,
    /// These have a stamp and no blob.
    pub unsaved: BTreeSet<RepoPath>,
    #[serde(default)]
    pub submodules: BTreeMap<RepoPath, Submodule>,
    /// All that is not as HEAD has it.
    #[serde(default)]
    pub uncommitted: BTreeSet<RepoPath>,
    #[serde(default)]
    pub untracked: BTreeSet<RepoPath>,
    /// The untracked files that git ignores.
    #[serde(skip)]
    pub ignored: BTreeSet<RepoPath>,
    /// Those of the uncommitted files that only their owner may read.
    #[serde(default)]
    pub private: BTreeSet<RepoPath>,
    /// In place: the exact content of each file that has a clean filter, or `None` if there was no room for it.
    #[serde(default)]
    pub unfiltered: BTreeMap<RepoPath, Option<String>>,
    /// The files whose content was read.
    #[serde(skip)]
    pub read: Vec<RepoPath>,
    /// The ignored folders with too many files to list.
    #[serde(default)]
    pub bulky: BTreeSet<RepoPath>,
    /// The index file, if while it stays the same `git status` tells of every change.
    #[serde(skip)]
    index: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Submodule {
    /// Its HEAD or, if it is not checked out, what the index has.
    pub commit: String,
    pub is_checked_out: bool,
}

/// How many files and bytes may be saved. Past that, a change is noticed but has no diff.
#[derive(Clone, Copy)]
pub struct Quota {
    files: usize,
    bytes: u64,
}

impl Quota {
    pub const UNLIMITED: Self = Self { files: usize::MAX, bytes: u64::MAX };

    pub const fn of(files: usize, mebibytes: u64) -> Self {
        Self { files, bytes: mebibytes << 20 }
    }

    fn spend(&mut self, bytes: u64) -> bool {
        let left = self.files.checked_sub(1).zip(self.bytes.checked_sub(bytes));
        left.map(|(files, bytes)| *self = Self { files, bytes }).is_some()
    }
}

#[derive(Clone, Copy)]
pub struct Quotas {
    pub tracked: Quota,
    pub untracked: Quota,
    pub ignored: Quota,
}

pub struct Look<'a> {
    baseline: &'a Baseline,
    quotas: Quotas,
    seen: SystemTime,
    pub now: FileStates,
    /// If only some files were looked at: those, as the baseline has them.
    pub compared: Option<Files>,
    /// If only some files were looked at, it lists no tracked ones, as none of those is out of the ordinary.
    pub repos: Vec<Surveyed>,
    pub is_over_quota: bool,
}

impl<'a> Look<'a> {
    pub fn at(baseline: &'a Baseline, quotas: Quotas) -> git::Result<Self> {
        let seen = SystemTime::now();
        let now = FileStates { seen: Some(seen), ..FileStates::default() };
        let mut look = Self { baseline, quotas, seen, now, compared: None, repos: Vec::new(), is_over_quota: false };
        match look.sufficient_status()? {
            Some(status) => look.at_changed(status)?,
            None => look.at_everything()?,
        }
        Ok(look)
    }

    /// What a filter hides is in no blob of git's, and so would be lost with the file.
    pub fn save_unfiltered(&mut self) -> git::Result<()> {
        let (Baseline { repo, store, .. }, now) = (self.baseline, &mut self.now);

        let stamped = |path: RepoPath| Some((stamp_within(&repo.root, &path)?, path));
        let mut files: Vec<_> = repo.filtered(now.blobs.keys())?.into_iter().filter_map(stamped).collect();
        files.retain(|(stamp, path)| stamp.is_content() && is_readable(&repo.root.join(path), stamp));
        files.sort_by_key(|(stamp, _)| stamp.size);
        let mut saved = Vec::new();
        for (stamp, path) in &files {
            let has_room = self.quotas.tracked.spend(stamp.size);
            if has_room {
                saved.push(path);
            } else {
                now.blobs.remove(path);
                now.unsaved.insert(path.clone());
                now.unfiltered.insert(path.clone(), None);
            }
            now.private.extend(stamp.is_private().then(|| path.clone()));
            now.stamps.extend((stamp.is_settled(self.seen) || !has_room).then(|| (path.clone(), *stamp)));
        }
        let exact = store.hash_exactly(repo, &repo.root, &saved)?;
        now.unfiltered.extend(saved.into_iter().cloned().zip(exact.into_iter().map(|blob| Some(blob.oid))));
        Ok(())
    }

    fn index_stamp(&self) -> Option<Stamp> {
        Stamp::at(&self.baseline.repo.git_dir.join("index"))
    }

    /// With the index untouched, only what differs from it, then or now, can have changed.
    fn sufficient_status(&self) -> git::Result<Option<Status>> {
        let Baseline { repo, scope, at_start, .. } = self.baseline;
        if at_start.index.is_none() || at_start.index != self.index_stamp() {
            return Ok(None);
        }
        let status = status_without(repo, &scope.ours)?;
        Ok((status.nested.is_empty() && at_start.index == self.index_stamp()).then_some(status))
    }

    fn at_changed(&mut self, status: Status) -> git::Result<()> {
        let Baseline { repo, at_start, .. } = self.baseline;
        self.now.head.clone_from(&status.head);
        let misspelt = self.list_untracked(&[(b"", &status)]);
        let mut paths: BTreeSet<RepoPath> = status.modified().map(|path| RepoPath(path.to_vec())).collect();
        paths.extend(at_start.uncommitted.iter().chain(at_start.unfiltered.keys()).chain(&self.now.untracked).cloned());
        let known = paths.iter().chain(&misspelt).filter_map(|path| at_start.blobs.get_key_value(path));
        self.compared = Some(known.map(|(path, blob)| (path.clone(), blob.clone())).collect());
        self.repos.push(Surveyed { prefix: Vec::new(), repo: repo.clone(), tracked: TrackedFiles::default(), status });
        self.read_from_disk(repo, b"", &paths - &misspelt)
    }

    fn at_everything(&mut self) -> git::Result<()> {
        let (Baseline { repo, store, scope, at_start, .. }, index) = (self.baseline, self.index_stamp());
        let repos = survey(repo, &scope.ours)?;
        store.borrow_from(repos.iter().map(|surveyed| &surveyed.repo))?;
        let indexed = repos.iter().flat_map(|surveyed| {
            let files = surveyed.tracked.iter().filter(|file| !file.is_submodule());
            files.filter_map(|file| Some((RepoPath(surveyed.full_path(file.path)), file.blob()?)))
        });
        (self.now.head, self.now.blobs) = (repos[0].status.head.clone(), indexed.collect());
        self.now.submodules = submodules_in(&repos);
        let statuses: Vec<_> = repos.iter().map(|surveyed| (surveyed.prefix.as_slice(), &surveyed.status)).collect();
        let misspelt = self.list_untracked(&statuses);

        // A file that has since been taken out of the index, or hidden among generated ones, is not thereby deleted.
        let (vanished, _) = differences(&at_start.blobs, &self.now.blobs);
        let known = vanished.into_iter().map(|(path, _)| path).chain(&at_start.unsaved);
        let mut paths: BTreeSet<RepoPath> = known.filter(|path| !self.now.blobs.contains_key(*path)).cloned().collect();
        for surveyed in &repos {
            let full = |path: &[u8]| RepoPath(surveyed.full_path(path));
            paths.extend(surveyed.status.modified().chain(surveyed.unwatched()).map(full));
            let changed = surveyed.status.changed.iter().map(|change| &change.path);
            self.now.uncommitted.extend(changed.chain(&surveyed.status.nested).map(|path| full(path)));
        }
        paths.extend(self.now.untracked.iter().cloned());
        self.now.uncommitted.extend(paths.iter().cloned());
        // Git does not tell of a change to what a filter hides.
        paths.extend(at_start.unfiltered.keys().cloned());
        for path in &misspelt {
            paths.remove(path);
            self.now.blobs.remove(path);
        }
        // Innermost first, so that each path is hashed under its own repository's rules.
        for Surveyed { repo, prefix, .. } in repos.iter().rev() {
            self.read_from_disk(repo, prefix, paths.extract_if(.., |path| path.0.starts_with(prefix)).collect())?;
        }

        if let [top] = repos.as_slice()
            && misspelt.is_empty()
            && !top.tracked.iter().any(|file| file.is_submodule() || file.is_unwatched())
        {
            // A new worktree's index has only just been written, but nobody else can have written it meanwhile.
            let unwatched_from = if scope.is_worktree { SystemTime::now() } else { self.seen };
            self.now.index = index.filter(|index| index.is_settled(unwatched_from));
        }
        self.repos = repos;
        Ok(())
    }

    /// Each status comes with its repository's prefix. Gives the known paths that are now spelt in another case.
    fn list_untracked(&mut self, statuses: &[(&[u8], &Status)]) -> BTreeSet<RepoPath> {
        let Baseline { repo, scope, at_start, .. } = self.baseline;
        let listed = |list: fn(&Status) -> &Vec<Vec<u8>>| {
            statuses
                .iter()
                .flat_map(move |(prefix, status)| list(status).iter().map(|path| RepoPath([*prefix, path].concat())))
        };
        let ignored = listed(|status| &status.ignored).filter(|path| !at_start.bulky.contains(path));
        let ignored::Written { files, bulky } = ignored::written(&repo.root, ignored, scope);
        self.now.untracked = listed(|status| &status.untracked).chain(files.iter().cloned()).collect();
        (self.now.ignored, self.now.bulky) = (files.into_iter().collect(), bulky.into_iter().collect());

        let untracked: Vec<&[u8]> = self.now.untracked.iter().map(|path| path.0.as_slice()).collect();
        let twins = case_twins(&untracked, at_start.blobs.keys().chain(self.now.blobs.keys()));
        twins.into_iter().filter(|path| !is_spelled_so(&repo.root, path)).cloned().collect()
    }

    /// Replaces what the index says of `paths`, which lie in `repo`, with what is on disk.
    fn read_from_disk(&mut self, repo: &Repo, prefix: &[u8], paths: BTreeSet<RepoPath>) -> git::Result<()> {
        let (before, top) = (&self.baseline.at_start, &self.baseline.repo.root);
        let (mut found, mut real_folder) = (Vec::new(), PathBuf::new());
        for path in paths {
            let (indexed, on_disk) = (self.now.blobs.remove(&path), top.join(&path));
            let Some(stamp) = Stamp::at(&on_disk).filter(Stamp::is_content) else { continue };
            // What lies behind a symlink that replaced a folder is not this file.
            let folder = on_disk.parent().unwrap_or(&on_disk);
            if folder != real_folder {
                real_folder = folder.canonicalize()?;
            }
            found.extend((folder == real_folder).then_some((path, stamp, indexed)));
        }
        // So that one large file does not take the room of many.
        found.sort_by_key(|(_, stamp, _)| stamp.size);

        let mut to_hash = Vec::new();
        for (path, stamp, indexed) in found {
            self.now.private.extend(stamp.is_private().then(|| path.clone()));
            let known = before.blobs.get(&path);
            if let Some(blob) = known.filter(|_| before.stamps.get(&path) == Some(&stamp)) {
                self.now.blobs.insert(path.clone(), blob.clone());
            } else if is_readable(&top.join(&path), &stamp) && self.may_save(&path, &stamp) {
                to_hash.push((path.clone(), stamp, known.cloned().or(indexed)));
            } else {
                self.now.unsaved.insert(path.clone());
            }
            if stamp.is_settled(self.seen) || self.now.unsaved.contains(&path) {
                self.now.stamps.insert(path, stamp);
            }
        }
        let files: Vec<_> = to_hash.iter().map(|(path, _, known)| (&path.0[prefix.len()..], known.as_ref())).collect();
        let hashed = self.baseline.store.hash_files(repo, &files)?;
        self.now.blobs.extend(hashed.into_iter().map(|(path, blob)| (RepoPath([prefix, &path].concat()), blob)));
        // Git passes over a name that it will not hold, such as `.GIT`.
        for (path, stamp, _) in to_hash {
            if !self.now.blobs.contains_key(&path) && Stamp::at(&top.join(&path)).is_some() {
                self.now.stamps.insert(path.clone(), stamp);
                self.now.unsaved.insert(path);
            } else {
                self.now.read.push(path);
            }
        }
        Ok(())
    }

    fn may_save(&mut self, path: &RepoPath, stamp: &Stamp) -> bool {
        let Baseline { at_start, notes, .. } = self.baseline;
        let is_untracked = self.now.untracked.contains(path);
        if at_start.unsaved.contains(path) || (is_untracked && notes.is_byproduct(path, Some(*stamp))) {
            return false;
        }
        let quota = match (is_untracked, self.now.ignored.contains(path)) {
            (false, _) => &mut self.quotas.tracked,
            (true, false) => &mut self.quotas.untracked,
            (true, true) => &mut self.quotas.ignored,
        };
        let has_room = quota.spend(stamp.size);
        self.is_over_quota |= !has_room;
        has_room
    }
}

fn submodules_in(repos: &[Surveyed]) -> BTreeMap<RepoPath, Submodule> {
    let mut submodules = BTreeMap::new();
    for surveyed in repos {
        let gitlinks = surveyed.tracked.iter().filter(|file| file.is_submodule());
        for (path, pinned) in gitlinks.filter_map(|file| Some((surveyed.full_path(file.path), file.blob()?))) {
            let inner = repos.iter().find(|inner| inner.prefix.strip_suffix(b"/") == Some(&path));
            let head = inner.and_then(|inner| inner.status.head.clone());
            if repos[0].repo.root.join(path_of(&path)).is_dir() {
                let submodule = Submodule { is_checked_out: head.is_some(), commit: head.unwrap_or(pinned.oid) };
                submodules.insert(RepoPath(path), submodule);
            }
        }
    }
    submodules
}

fn is_readable(path: &Path, stamp: &Stamp) -> bool {
    stamp.kind() == rustix::fs::FileType::Symlink || rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}
