//! A capture: what differs between the baseline and a new look, and which of that is the run's doing.

use std::time::SystemTime;

use super::look::{FileStates, Look, Quota, Quotas};
use super::{Baseline, differences};
use crate::files::Stamp;
use crate::git::{self, Files, Repo};
use crate::model::{Blob, Changes, Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::threads::both;
use crate::workspace::generated::kind_of;
use crate::workspace::survey::Surveyed;
use crate::workspace::transfers::{Fate, Search};
use crate::workspace::worktree::Uncommitted;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Every tracked file, and as many others as are saved in a moment.
    Quick,
    Whole,
}

pub struct Capture {
    pub changes: Changes,
    /// A [`Extent::Whole`] one would save more.
    pub is_partial: bool,
    /// The files that changed after the run had ended. In place, what the run did to them cannot be told.
    pub changed_later: Vec<RepoPath>,
    /// The files that checks left, which are no work.
    pub byproducts: Vec<RepoPath>,
    pub(super) repos: Vec<Surveyed>,
    /// Its survey is out of date.
    pub(super) has_moved_refs: bool,
}

impl Capture {
    /// The files that an index has in conflict.
    pub fn unmerged(&self) -> BTreeSet<RepoPath> {
        let in_conflict = |surveyed: &Surveyed| {
            Vec::from_iter(
                surveyed
                    .tracked
                    .iter()
                    .filter(|file| file.is_in_conflict())
                    .map(|file| RepoPath(surveyed.full_path(file.path))),
            )
        };
        self.repos.iter().flat_map(in_conflict).collect()
    }

    /// For a worktree.
    pub fn uncommitted(&self) -> git::Result<Uncommitted> {
        match self.repos.first().filter(|_| self.has_moved_refs) {
            Some(top) => Uncommitted::of(&top.repo, &top.repo.root),
            None => Uncommitted::in_survey(&self.repos),
        }
    }
}

impl Baseline {
    /// Compares the workspace with the baseline. `ended` is for a run that has been over since then.
    pub fn capture(&mut self, extent: Extent, ended: Option<SystemTime>) -> git::Result<Capture> {
        // Git would go on to a repository further up, and tell of that one's files.
        if !self.repo.is_lent() && Repo::at(&self.repo.root).is_none() {
            return Err(io::Error::other("its .git is gone").into());
        }
        let (untracked, ignored) = match extent {
            Extent::Quick => (Quota::of(2_000, 32), Quota::of(2_000, 32)),
            Extent::Whole => (Quota::UNLIMITED, Quota::of(20_000, 256)),
        };
        let look = || Look::at(self, Quotas { tracked: Quota::UNLIMITED, untracked, ignored });
        let (settings, look) = both(|| self.repo.settings(), look);
        let Look { now, compared, repos, is_over_quota, .. } = look?;
        let before = &*std::sync::Arc::clone(&self.at_start);
        let expected = self.with_submodules_as_pinned(&now)?;
        let (old, mut new) = differences(compared.as_ref().or(expected.as_ref()).unwrap_or(&before.blobs), &now.blobs);
        if old.iter().chain(&new).any(|(path, _)| path.as_ref().ends_with(".gitignore")) {
            let moved: BTreeSet<&str> = old.iter().map(|(_, blob)| blob.oid.as_str()).collect();
            new.retain(|(path, blob)| moved.contains(blob.oid.as_str()) || !self.was_only_ignored(path));
        }
        let unsaved = &before.unsaved | &now.unsaved;
        let is_touched = |path: &&RepoPath| before.stamps.get(*path) != now.stamps.get(*path);
        let differing = old.iter().chain(&new).map(|(path, _)| *path).filter(|path| !unsaved.contains(*path));
        let mut changed: BTreeSet<&RepoPath> =
            differing.chain(unsaved.iter().filter(is_touched)).chain(&now.bulky).collect();
        changed.retain(|path| !self.scope.excludes(path));

        let is_partial = is_over_quota && extent == Extent::Quick;
        let mut byproducts = self.take_byproducts(&mut changed, &now, !is_partial)?;
        let is_later = |path: &&RepoPath| ended.is_some_and(|ended| self.last_change(path).changed_after(ended));
        let changed_later: Vec<RepoPath> = changed.iter().copied().filter(is_later).cloned().collect();

        let has_no_diff = |path: &&RepoPath| {
            unsaved.contains(*path) || now.bulky.contains(*path) || (!self.scope.is_worktree && is_later(path))
        };
        let without_diff = changed.extract_if(.., has_no_diff).cloned().collect();
        let [old, new] = [old, new].map(|side| {
            side.into_iter().filter(|(path, _)| changed.contains(path)).map(|(path, blob)| (path.0.as_slice(), blob))
        });
        let mut deltas = self.store.compare(&self.repo, old, new)?;
        let is_ignored = |path: &&RepoPath| now.ignored.contains(*path);
        let unfiltered =
            if settings?.has_hiding_filters() { self.unfiltered(&mut deltas, &now)? } else { BTreeMap::new() };
        // Git would commit these as they were, as when only their line ends have changed.
        let is_same = |path: &&RepoPath| {
            !before.uncommitted.contains(*path)
                && before.blobs.get(*path) == now.blobs.get(*path)
                && !unfiltered.contains_key(*path)
        };
        byproducts.extend(now.read.iter().filter(is_same).cloned());
        let exact_before = |path: &RepoPath| Some((path.clone(), before.unfiltered.get(path)?.clone()?));

        let changes = Changes {
            unfiltered_before: deltas.iter().map(Delta::old_path).filter_map(exact_before).collect(),
            leftovers: self.leftovers_in_place(),
            ignored: changed.iter().copied().filter(is_ignored).cloned().collect(),
            private: changed
                .iter()
                .copied()
                .filter(|path| before.private.contains(*path) || now.private.contains(*path))
                .cloned()
                .collect(),
            copied: self.copied(&deltas, &changed)?,
            unfiltered,
            submodules: submodule_deltas(before, &now),
            deltas,
            without_diff,
            base_commit: before.head.clone(),
            head_commit: now.head.clone(),
            ..Changes::default()
        };

        Ok(Capture { changes, is_partial, changed_later, byproducts, repos, has_moved_refs: false })
    }

    /// See [`Changes::copied`].
    fn copied(&self, deltas: &[Delta], changed: &BTreeSet<&RepoPath>) -> git::Result<Files> {
        let untouched = self.carried().iter().filter(|path| !changed.contains(path));
        let originals: Files =
            untouched.filter_map(|path| Some((path.clone(), self.at_start.blobs.get(path)?.clone()))).collect();
        if originals.is_empty() || deltas.is_empty() {
            return Ok(Files::new());
        }
        let base = self.base_commit();
        // The agent may have pruned the base, which must not keep its work from being saved.
        let public = base
            .and_then(|base| self.store.files_among(&self.repo, base, &Vec::from_iter(originals.keys())).ok())
            .unwrap_or_default();
        let search =
            Search { originals: &originals, public: &public, base, written: deltas, fate: &|_| Ok(Fate::Untouched) };
        let found = search.run(&self.repo, &self.store)?;
        Ok(found.into_iter().map(|it| (it.from.clone(), originals[it.from].clone())).collect())
    }

    /// The ignored files and folders that have been written since the baseline, for a worktree.
    pub fn ignored_since(&self, capture: &Capture) -> Vec<RepoPath> {
        let is_new =
            |path: &RepoPath| self.at_start.seen.is_some_and(|seen| self.last_change(path).changed_after(seen));
        let is_cache = |path: &RepoPath| {
            path.as_ref().file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
        };
        ignored_in(&capture.repos)
            .filter(|path| !self.scope.excludes(path) && !is_cache(path) && is_new(path))
            .collect()
    }

    /// The files that were brought along and never count, but that somebody has edited all the same.
    pub fn edited_exclusions(&self) -> Vec<RepoPath> {
        let is_edited = |path: &&RepoPath| {
            let stamp = Stamp::at(&self.repo.root.join(path)).filter(Stamp::is_content);
            let is_generated = |step: &Path| kind_of(&self.repo.root.join(step)).is_some();
            stamp.zip(self.at_start.seen).is_some_and(|(stamp, seen)| stamp.changed_after(seen))
                && !path.as_ref().ancestors().filter(|step| step.file_name().is_some()).any(is_generated)
        };
        self.scope.excluded.iter().filter(is_edited).cloned().collect()
    }

    /// Takes out of `changed` the untracked files that are as a check left them, and gives those.
    fn take_byproducts(
        &mut self,
        changed: &mut BTreeSet<&RepoPath>,
        now: &FileStates,
        is_last_look: bool,
    ) -> io::Result<Vec<RepoPath>> {
        let is_untracked = |path: &RepoPath| {
            [&now.untracked, &now.bulky, &self.at_start.untracked].iter().any(|set| set.contains(path))
        };
        let stamp = |path: &RepoPath| Stamp::at(&self.repo.root.join(path));
        let taken = changed.extract_if(.., |path| is_untracked(path) && self.notes.is_byproduct(path, stamp(path)));
        let byproducts: BTreeMap<_, _> = taken.map(|path| (path.clone(), stamp(path))).collect();
        let paths = byproducts.keys().cloned().collect();
        if is_last_look && self.notes.checked.take().is_some() {
            self.notes.byproducts = byproducts;
            self.save_notes()?;
        }
        Ok(paths)
    }

    /// Of the file or, if that is gone, of the folder that lost it.
    fn last_change(&self, path: &RepoPath) -> Stamp {
        self.repo.root.join(path).ancestors().find_map(Stamp::at).unwrap_or_default()
    }

    /// Whether a file that git now lists was there all along, so that only the ignore rules changed.
    fn was_only_ignored(&self, path: &RepoPath) -> bool {
        let FileStates { seen, blobs, .. } = &*self.at_start;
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

    /// Checking a submodule out, or emptying its folder, changes nothing. If either was done, this gives the
    /// baseline's files as they would be after that alone.
    fn with_submodules_as_pinned(&self, now: &FileStates) -> git::Result<Option<Files>> {
        let mut expected = None;
        for (folder, then) in &self.at_start.submodules {
            let Some(submodule) = now.submodules.get(folder).filter(|now| now.is_checked_out != then.is_checked_out)
            else {
                continue;
            };
            let files = expected.get_or_insert_with(|| self.at_start.blobs.clone());
            if !submodule.is_checked_out {
                files.retain(|path, _| !path.is_within(folder));
                continue;
            }
            let mut pending = vec![(folder.clone(), then.commit.clone())];
            while let Some((folder, commit)) = pending.pop() {
                for (path, blob) in self.store.files_of(&self.repo, &commit)? {
                    let path = folder.join(&path.0);
                    if !blob.is_gitlink() {
                        files.insert(path, blob);
                    } else if now.submodules.get(&path).is_some_and(|inner| inner.is_checked_out) {
                        pending.push((path, blob.oid));
                    }
                }
            }
        }
        Ok(expected)
    }

    /// See [`Changes::unfiltered`]. A file in which only the hidden part has changed gets a delta here.
    fn unfiltered(&self, deltas: &mut Vec<Delta>, now: &FileStates) -> git::Result<BTreeMap<RepoPath, String>> {
        let before = &*self.at_start;
        let is_rewritten =
            |path: &&RepoPath| before.seen.is_some_and(|seen| self.last_change(path).changed_after(seen));
        let seemingly_same =
            now.read.iter().filter(|path| before.blobs.get(*path) == now.blobs.get(*path)).filter(is_rewritten);
        let written = deltas.iter().filter(|delta| delta.after.is_some()).map(|delta| &delta.path);
        let filtered = self.repo.filtered(written.chain(seemingly_same))?;
        let files: Vec<(&RepoPath, &Blob)> = filtered.iter().filter_map(|path| now.blobs.get_key_value(path)).collect();
        let exact = self.store.hash_exactly(
            &self.repo,
            &self.repo.root,
            &Vec::from_iter(files.iter().map(|(path, _)| *path)),
        )?;
        let mut unfiltered = BTreeMap::new();
        for (((path, blob), exact), smudged) in files.iter().zip(exact).zip(self.store.smudged(&self.repo, &files)?) {
            let is_same_to_git = before.blobs.get(*path) == Some(blob);
            let was = before.unfiltered.get(*path).and_then(Option::as_ref);
            let has_hidden_change = match was {
                Some(was) => *was != exact.oid || !is_same_to_git,
                None => exact.oid != smudged.oid,
            };
            if !has_hidden_change {
                continue;
            }
            unfiltered.insert((*path).clone(), exact.oid);
            if is_same_to_git {
                deltas.push(Delta {
                    lines: Some((0, 0)),
                    ..Delta::new((*path).clone(), Some((*blob).clone()), Some((*blob).clone()))
                });
            }
        }
        Ok(unfiltered)
    }
}

/// Files and folders, as `git status` names them.
pub(super) fn ignored_in(repos: &[Surveyed]) -> impl Iterator<Item = RepoPath> {
    repos.iter().flat_map(|surveyed| surveyed.status.ignored.iter().map(|path| RepoPath(surveyed.full_path(path))))
}

fn submodule_deltas(before: &FileStates, now: &FileStates) -> Vec<Delta> {
    // One inside a submodule that is not checked out cannot be seen.
    let is_hidden = |path: &&RepoPath| {
        let is_empty = |states: &FileStates, folder: &[u8]| {
            states.submodules.get(folder).is_some_and(|outer| !outer.is_checked_out)
        };
        path.folders().any(|folder| is_empty(before, folder) || is_empty(now, folder))
    };
    let paths: BTreeSet<&RepoPath> =
        before.submodules.keys().chain(now.submodules.keys()).filter(|path| !is_hidden(path)).collect();
    let gitlink =
        |states: &FileStates, path| states.submodules.get::<RepoPath>(path).map(|found| Blob::gitlink(&found.commit));
    let deltas = paths.into_iter().map(|path| Delta::new(path.clone(), gitlink(before, path), gitlink(now, path)));
    deltas.filter(|delta| delta.before != delta.after).collect()
}
