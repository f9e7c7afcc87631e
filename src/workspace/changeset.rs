//! The changes of a chain of runs as one change, rebuilt from what their records hold.

use super::Workbench;
use crate::git::{self, Files, ThreeWay, changed_lines};
use crate::model::{Blob, Changes, Delta, RepoPath};
use crate::prelude::*;

/// How many committed versions of a file are searched for a change, oldest first.
const VERSIONS_SEARCHED: usize = 20;
/// Past this, git is not told which files matter, as they might not fit on a command line.
const MOST_PATHS_NAMED: usize = 500;

/// A file before the first run that touched it, and after the last.
#[derive(Clone, Default)]
pub struct Sides {
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    /// As the runs in between left it. Any of these may have been applied.
    pub earlier: Vec<Option<Blob>>,
}

impl Sides {
    /// For a submodule that is at `ours`, which may be where an earlier run left it.
    pub fn move_from(&self, path: &RepoPath, ours: Option<Blob>) -> Delta {
        Delta::new(
            path.clone(),
            if self.earlier.contains(&ours) { ours } else { self.before.clone() },
            self.after.clone(),
        )
    }

    pub fn delta(&self, path: &RepoPath) -> Delta {
        Delta::new(path.clone(), self.before.clone(), self.after.clone())
    }
}

pub type Versions = BTreeMap<RepoPath, Sides>;

/// A run's changes, with the pack of their content.
pub type Captured = (Changes, PathBuf);

pub struct Changeset {
    pub files: Versions,
    pub submodules: Versions,
    /// Oldest first, and only those that no later one includes. They add up to the whole.
    pub parts: Vec<Changes>,
    pub bench: Workbench,
}

impl Changeset {
    /// `runs` are oldest first.
    pub fn assemble(bench: Workbench, runs: Vec<Captured>) -> git::Result<Self> {
        let (mut files, mut submodules, mut parts) = (Versions::new(), Versions::new(), Vec::<Changes>::new());
        let mut at_baseline = [Versions::new(), Versions::new()];
        for (changes, pack) in runs {
            if !changes.deltas.is_empty() {
                bench.load(&pack)?;
            }
            if parts.pop_if(|last| last.shares_baseline(&changes)).is_none() {
                at_baseline = [files.clone(), submodules.clone()];
            }
            add(&bench, &mut files, &at_baseline[0], &changes.deltas)?;
            add(&bench, &mut submodules, &at_baseline[1], &changes.submodules)?;
            parts.push(changes);
        }
        Ok(Self { files, submodules, parts, bench })
    }

    /// As if one run had made them all.
    pub fn whole(&self) -> git::Result<Changes> {
        let Some((first, last)) = self.parts.first().zip(self.parts.last()) else { return Ok(Changes::default()) };
        let moved = self.submodules.iter().filter(|(_, sides)| sides.before != sides.after);

        Ok(Changes {
            deltas: self.deltas(|_, sides| sides.before.as_ref())?,
            submodules: moved.map(|(path, sides)| sides.delta(path)).collect(),
            without_diff: self.without_diff(),
            ignored: self.files.keys().filter(|path| self.is_ignored(path)).cloned().collect(),
            base_commit: first.base_commit.clone(),
            head_commit: last.head_commit.clone(),
            ..Changes::default()
        })
    }

    /// See [`Changes::unfiltered`].
    pub(super) fn unfiltered(&self) -> impl Iterator<Item = (&RepoPath, &String)> {
        self.parts.iter().flat_map(|part| {
            let last_versions = part
                .deltas
                .iter()
                .filter(|delta| self.files.get(&delta.path).is_some_and(|sides| sides.after == delta.after));
            last_versions.filter_map(|delta| part.unfiltered.get_key_value(&delta.path))
        })
    }

    pub fn is_ignored(&self, path: &RepoPath) -> bool {
        self.parts.iter().any(|part| part.ignored.contains(path))
    }

    pub fn is_empty(&self) -> bool {
        self.files.keys().chain(self.submodules.keys()).all(|path| !self.changes(path))
    }

    /// False for a file that a later run put back as it was.
    pub fn changes(&self, path: &RepoPath) -> bool {
        let is_unfiltered = || self.parts.last().is_some_and(|part| part.unfiltered.contains_key(path));
        self.sides_of(path).is_none_or(|sides| sides.before != sides.after) || is_unfiltered()
    }

    fn sides_of(&self, path: &RepoPath) -> Option<&Sides> {
        self.files.get(path).or(self.submodules.get(path))
    }

    /// HEAD when the first run began.
    pub fn base_commit(&self) -> Option<&str> {
        self.parts.first()?.base_commit.as_deref()
    }

    pub fn without_diff(&self) -> Vec<RepoPath> {
        BTreeSet::from_iter(self.parts.iter().flat_map(|part| &part.without_diff)).into_iter().cloned().collect()
    }

    /// Whether some branch, tag or remote branch has a commit with the change to each of `paths`. Branches that match
    /// `except` do not count.
    pub fn is_committed(&self, paths: &[&RepoPath], except: &[String]) -> git::Result<bool> {
        let Workbench { repo, store, .. } = &self.bench;
        store.borrow_from([repo])?;
        let named = if paths.len() <= MOST_PATHS_NAMED { paths } else { &[] };
        let mut versions = BTreeMap::<RepoPath, Vec<_>>::new();
        for delta in repo.committed_versions(self.base_commit(), except, named)? {
            versions.entry(delta.path).or_default().push(delta.after);
        }
        'paths: for path in paths {
            let (Some(sides), Some(versions)) = (self.sides_of(path), versions.get(*path)) else { return Ok(false) };
            let exact = versions.iter().filter(|version| **version == sides.after);
            for version in exact.chain(versions.iter().rev().take(VERSIONS_SEARCHED)) {
                if store.has_change(repo, version.as_ref(), sides.before.as_ref(), sides.after.as_ref())? {
                    continue 'paths;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }

    pub fn patch(&self) -> git::Result<Vec<u8>> {
        let Workbench { repo, store, .. } = &self.bench;
        let tree = |side: fn(&Sides) -> Option<&Blob>| {
            store
                .write_tree(repo, self.files.iter().filter_map(|(path, sides)| Some((path.0.as_slice(), side(sides)?))))
        };
        store.patch(repo, &[tree(|sides| sides.before.as_ref())?, tree(|sides| sides.after.as_ref())?])
    }

    /// What is left to do to `ours`, which may have an earlier run's work.
    pub(super) fn deltas_for(&self, ours: &Files) -> git::Result<Vec<Delta>> {
        let start = |(path, sides)| match self.parts.last().and_then(|last| last.begun_without_edit.get(path)) {
            Some(public) => Ok((path, public.clone())),
            None => Ok((path, self.latest_in(ours.get(path), sides)?)),
        };
        let mut starts: BTreeMap<&RepoPath, _> = self.files.iter().map(start).collect::<git::Result<_>>()?;
        let deltas = self.deltas(|path, _| starts[path].as_ref())?;
        // A name that went with one run is not the old name of a file that a later run made.
        let has_gone = |path: &RepoPath| !ours.contains_key(path) && self.files[path].earlier.contains(&None);
        let is_later = |delta: &&Delta| !ours.contains_key(&delta.path) && self.files[&delta.path].earlier.is_empty();
        let gone: Vec<&RepoPath> = deltas
            .iter()
            .filter(is_later)
            .filter_map(|delta| delta.renamed_from.as_ref())
            .filter(|old| has_gone(old))
            .collect();
        if gone.is_empty() {
            return Ok(deltas);
        }
        gone.into_iter().for_each(|path| _ = starts.remove(path));
        self.deltas(|path, _| starts.get(path)?.as_ref())
    }

    /// From what `start` gives for each file to its last version.
    fn deltas<'a>(&'a self, start: impl Fn(&RepoPath, &'a Sides) -> Option<&'a Blob>) -> git::Result<Vec<Delta>> {
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (path, sides) in &self.files {
            let start = start(path, sides);
            if start != sides.after.as_ref() {
                old.extend(start.map(|blob| (path.0.as_slice(), blob)));
                new.extend(sides.after.as_ref().map(|blob| (path.0.as_slice(), blob)));
            }
        }
        self.bench.store.compare(&self.bench.repo, old, new)
    }

    /// The version that `ours` has most of, short of the last.
    fn latest_in(&self, ours: Option<&Blob>, Sides { before, after, earlier }: &Sides) -> git::Result<Option<Blob>> {
        let versions = || earlier.iter().filter(|version| *version != after && *version != before);
        if let Some(same) = versions().find(|version| version.as_ref() == ours) {
            return Ok(same.clone());
        }
        let (Workbench { repo, store, .. }, mut best) = (&self.bench, (None, before));
        for version in versions().filter(|_| ours != before.as_ref() && ours != after.as_ref()) {
            if store.has_change(repo, ours, before.as_ref(), version.as_ref())? {
                let texts = store.text_of(repo, before.as_ref())?.zip(store.text_of(repo, version.as_ref())?);
                let size = Some(texts.map_or(0, |(old, new)| changed_lines(&old, &new)));
                best = if size >= best.0 { (size, version) } else { best };
            }
        }
        Ok(best.1.clone())
    }
}

/// Adds a run's `deltas`, which are changes to the files `at_baseline`.
fn add(bench: &Workbench, files: &mut Versions, at_baseline: &Versions, deltas: &[Delta]) -> git::Result<()> {
    for (path, sides) in files.iter_mut() {
        let start = at_baseline.get(path).map_or(&sides.before, |sides| &sides.after).clone();
        sides.earlier.push(std::mem::replace(&mut sides.after, start));
        sides.earlier.dedup();
    }
    for delta in deltas {
        files
            .entry(delta.old_path().clone())
            .or_insert(Sides { before: delta.before.clone(), ..Sides::default() })
            .after = None;
    }
    for delta in deltas {
        let left = at_baseline.get(delta.old_path()).and_then(|sides| sides.after.as_ref());
        files.entry(delta.path.clone()).or_default().after = without_others_edits(bench, left, delta)?;
    }
    Ok(())
}

/// Between two runs in place, a person may have edited the file that the first `left`. Their edits stay in only where
/// the second run built on them.
fn without_others_edits(bench: &Workbench, left: Option<&Blob>, delta: &Delta) -> git::Result<Option<Blob>> {
    if let (Some(left), Some(before), Some(after)) = (left, &delta.before, &delta.after)
        && left.oid != before.oid
        && let Some(merged) =
            bench.store.merge(&bench.repo, ThreeWay { ours: left, base: Some(before), theirs: Some(after) }, "")?
        && !merged.has_markers
    {
        return Ok(Some(Blob { mode: after.mode, oid: merged.oid }));
    }
    Ok(delta.after.clone())
}
