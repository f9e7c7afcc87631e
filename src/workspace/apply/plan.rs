//! Decides what an apply or an undo would do to a checkout.

use std::os::unix::ffi::OsStrExt;

use super::found::Found;
use super::merge::{Merge, is_forbidden};
use super::submodules;
use crate::files::{Stamp, file_time};
use crate::git;
use crate::model::{Blob, Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::Bench;
use crate::workspace::changeset::Changeset;
use crate::workspace::paths::{case_twins, is_spelled_so};

pub struct Plan<'a> {
    pub merge: Merge<'a>,
    /// From where each is now.
    pub submodules: Vec<Delta>,
    /// Where the user has moved files that the agent edited.
    pub(super) new_names: BTreeMap<RepoPath, RepoPath>,
    pub(super) stamps: BTreeMap<RepoPath, Stamp>,
    /// The edits that are to be written byte for byte.
    pub(super) exact: BTreeSet<RepoPath>,
}

/// Changes that were made at one time.
pub struct Step {
    pub files: Vec<Delta>,
    pub submodules: Vec<Delta>,
}

impl Step {
    pub fn reversing(files: &[Delta], submodules: &[Delta]) -> Self {
        let [files, submodules] = [files, submodules].map(|deltas| deltas.iter().map(Delta::reversed).collect());
        Self { files, submodules }
    }
}

fn paths_in(steps: &[Step]) -> BTreeSet<&RepoPath> {
    steps.iter().flat_map(|step| &step.files).flat_map(|delta| [&delta.path, delta.old_path()]).collect()
}

impl<'a> Plan<'a> {
    /// Takes the deltas that are `selected`. `name` labels the agent's side of a conflict, and `began` is when it began.
    pub fn to_apply(
        changeset: &'a Changeset,
        selected: impl Fn(&Delta) -> bool,
        name: &'a str,
        began: Timestamp,
    ) -> git::Result<Self> {
        let (Changeset { bench, files, parts, .. }, mut found) = (changeset, Found::default());
        found.look(bench, files.keys().collect());
        found.read(bench, files.iter().map(|(path, sides)| (path, sides.before.as_ref().or(sides.after.as_ref()))))?;
        let mut deltas = changeset.deltas_for(&found.files)?;
        deltas.retain(|delta| delta.renamed_from.is_some() || found.files.get(&delta.path) != delta.after.as_ref());
        // Git drops a path that it will not hold, and that must not pass for applied.
        let refused = files.iter().filter(|(path, sides)| is_forbidden(path) && sides.before != sides.after);
        deltas.extend(refused.map(|(path, sides)| sides.delta(path)));
        deltas.retain(&selected);

        let base = parts.first().and_then(|part| part.base_commit.as_deref());
        let new_names = found.follow_renames(bench, &deltas, base, file_time(began))?;
        let renamed = |path: &RepoPath| new_names.get(path).unwrap_or(path).clone();
        deltas.iter_mut().for_each(|delta| delta.path = renamed(&delta.path));
        let unfiltered = changeset.unfiltered().map(|(path, oid)| (renamed(path), oid.clone())).collect();
        let mut moves = submodules::deltas_for(changeset)?;
        moves.retain(&selected);
        let mut steps = [Step { files: deltas, submodules: moves }];
        unfilter(bench, &mut found, &mut steps, &unfiltered)?;
        Ok(Self { new_names, ..Self::of(bench, found, &steps, name)? })
    }

    /// Takes back each part of the change, the last one first.
    pub fn to_reverse(changeset: &'a Changeset) -> git::Result<Self> {
        let (bench, mut found) = (&changeset.bench, Found::default());
        let mut steps: Vec<Step> =
            changeset.parts.iter().rev().map(|part| Step::reversing(&part.deltas, &part.submodules)).collect();
        found.look(bench, paths_in(&steps));
        found.read(
            bench,
            changeset.files.iter().map(|(path, sides)| (path, sides.after.as_ref().or(sides.before.as_ref()))),
        )?;
        unfilter(bench, &mut found, &mut steps, &BTreeMap::new())?;
        Self::of(bench, found, &steps, "")
    }

    /// Takes steps whose content is byte for byte, as [`super::write::Draft`] gives it.
    pub fn exactly(bench: &'a Bench, steps: &[Step]) -> git::Result<Self> {
        let mut found = Found::default();
        found.look(bench, paths_in(steps));
        found.read_exactly(bench, paths_in(steps).into_iter().cloned().collect())?;
        Self::of(bench, found, steps, "")
    }

    fn of(bench: &'a Bench, Found { stamps, files, exact }: Found, steps: &[Step], name: &'a str) -> git::Result<Self> {
        let mut merge = Merge::onto(files, bench, name);
        for delta in steps.iter().flat_map(|step| &step.files) {
            merge.take(delta)?;
        }
        let submodules =
            submodules::plan(&bench.repo, steps.iter().flat_map(|step| &step.submodules), &mut merge.conflicts)?;
        let mut plan = Self { merge, submodules, new_names: BTreeMap::new(), stamps, exact };
        plan.drop_blocked_edits();
        Ok(plan)
    }

    /// Leaves each conflict as the user has it.
    pub fn without_markers(mut self) -> Self {
        for path in self.merge.marked.clone() {
            self.merge.block(&path);
        }
        self
    }

    /// The paths at which the checkout lacks something of the change.
    pub fn pending(&self) -> impl Iterator<Item = &RepoPath> {
        let Merge { edits, conflicts, .. } = &self.merge;
        edits.keys().chain(conflicts.keys()).chain(self.submodules.iter().map(|delta| &delta.path))
    }

    pub fn is_empty(&self) -> bool {
        self.merge.edits.is_empty() && self.submodules.is_empty()
    }

    /// A new file needs real folders above it, and nothing in its place that this plan does not itself delete.
    fn drop_blocked_edits(&mut self) {
        let root = &self.merge.bench.repo.root;
        let mut deleted: BTreeSet<&[u8]> = self.merge.deleted().map(|path| path.0.as_slice()).collect();
        // Where case does not count, what seems to be there is the file that goes.
        let twins = case_twins(&Vec::from_iter(deleted.iter().copied()), self.merge.written().map(|(path, _)| path));
        let is_unlisted = |path: &&RepoPath| !is_spelled_so(root, path);
        deleted.extend(twins.into_iter().filter(is_unlisted).map(|path| path.0.as_slice()));
        let is_blocked = |path: &&RepoPath| {
            for folder in path.folders() {
                match root.join(path_of(folder)).symlink_metadata() {
                    Ok(found) if found.is_dir() => {}
                    Ok(_) => return !deleted.contains(folder),
                    Err(_) => return false,
                }
            }
            !self.stamps.contains_key(*path) && !is_emptied(root, &path.0, &deleted)
        };
        let blocked: Vec<RepoPath> = self.merge.written().map(|(path, _)| path).filter(is_blocked).cloned().collect();
        blocked.iter().for_each(|path| self.merge.block(path));
    }
}

/// A filter may hide some of a file from git, as one that strips a notebook's output does. So such files are merged as
/// they are on disk. `unfiltered` has the agent's side of some.
fn unfilter(
    bench: &Bench,
    found: &mut Found,
    steps: &mut [Step],
    unfiltered: &BTreeMap<RepoPath, String>,
) -> git::Result<()> {
    let Bench { repo, store, .. } = bench;
    let mut filtered = repo.filtered(paths_in(steps).into_iter().filter(|path| !is_forbidden(path)))?;
    filtered.extend(unfiltered.keys().cloned());
    for delta in steps.iter_mut().flat_map(|step| &mut step.files) {
        let old_path = delta.old_path().clone();
        if !filtered.contains(&delta.path) && !filtered.contains(&old_path) {
            continue;
        }
        filtered.extend([delta.path.clone(), old_path.clone()]);
        if let Some(before) = &mut delta.before {
            *before = store.smudged(repo, &old_path, before)?;
        }
        if let Some(after) = &mut delta.after {
            *after = match unfiltered.get(&delta.path) {
                Some(oid) => Blob { mode: after.mode, oid: oid.clone() },
                None => store.smudged(repo, &delta.path, after)?,
            };
        }
    }
    found.read_exactly(bench, filtered)
}

/// Whether nothing will be at `path` once the `deleted` files, and the folders that they leave empty, are gone.
fn is_emptied(root: &Path, path: &[u8], deleted: &BTreeSet<&[u8]>) -> bool {
    let on_disk = root.join(path_of(path));
    match on_disk.symlink_metadata() {
        Err(_) => true,
        Ok(found) if found.is_dir() => fs::read_dir(on_disk).is_ok_and(|mut entries| {
            entries.all(|entry| {
                entry.is_ok_and(|entry| is_emptied(root, &[path, b"/", entry.file_name().as_bytes()].concat(), deleted))
            })
        }),
        Ok(_) => deleted.contains(path),
    }
}
