//! Decides what an apply or an undo would do to a checkout.

use std::os::unix::ffi::OsStrExt;

use super::found::Found;
use super::merge::{Merge, is_forbidden};
use super::submodules;
use crate::files::{Stamp, file_time};
use crate::git;
use crate::model::{Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::Workbench;
use crate::workspace::changeset::Changeset;
use crate::workspace::paths::{case_twins, is_spelled_so};

pub struct MergePlan<'a> {
    pub merge: Merge<'a>,
    /// From where each is now.
    pub submodules: Vec<Delta>,
    /// Where the user has moved files that the agent edited.
    pub(super) new_names: BTreeMap<RepoPath, RepoPath>,
    pub(super) stamps: BTreeMap<RepoPath, Stamp>,
    /// The edits that are to be written byte for byte.
    pub(super) exact: BTreeSet<RepoPath>,
    pub(super) made_private: BTreeSet<RepoPath>,
}

/// Changes that were made at one time.
pub struct Step {
    pub files: Vec<Delta>,
    pub submodules: Vec<Delta>,
    /// The files that are to be for their owner alone, if they have to be made.
    pub private: BTreeSet<RepoPath>,
}

impl Step {
    pub fn reversing(files: &[Delta], submodules: &[Delta], private: &BTreeSet<RepoPath>) -> Self {
        let [files, submodules] = [files, submodules].map(|deltas| deltas.iter().map(Delta::reversed).collect());
        Self { files, submodules, private: private.clone() }
    }
}

/// The exact content of those of a step's files that have a filter, where it is known.
#[derive(Default)]
struct Unfiltered {
    before: BTreeMap<RepoPath, String>,
    after: BTreeMap<RepoPath, String>,
    /// The files of this checkout have been as `before` has them.
    began_here: bool,
}

fn paths_in(steps: &[Step]) -> BTreeSet<&RepoPath> {
    steps.iter().flat_map(|step| &step.files).flat_map(|delta| [&delta.path, delta.old_path()]).collect()
}

impl<'a> MergePlan<'a> {
    /// Takes the deltas that are `selected`. `name` labels the agent's side of a conflict, and `began` is when it began.
    pub fn to_apply(
        changeset: &'a Changeset,
        selected: impl Fn(&Delta) -> bool,
        name: &'a str,
        began: Timestamp,
    ) -> git::Result<Self> {
        let (Changeset { bench, files, .. }, mut found) = (changeset, Found::default());
        found.look(bench, files.keys().collect());
        found.read(bench, files.iter().map(|(path, sides)| (path, sides.before.as_ref().or(sides.after.as_ref()))))?;
        found.read_outside_sparse_checkout(
            bench,
            files.iter().filter(|(_, sides)| sides.before.is_some() && sides.after.is_some()).map(|(path, _)| path),
        )?;
        let mut deltas = changeset.deltas_for(&found.files)?;
        deltas.retain(|delta| delta.renamed_from.is_some() || found.files.get(&delta.path) != delta.after.as_ref());
        // What a filter hides may be missing from a file that git takes for the same.
        let planned: BTreeSet<RepoPath> = deltas.iter().map(|delta| delta.path.clone()).collect();
        deltas.extend(
            changeset
                .unfiltered()
                .filter(|(path, _)| !planned.contains(*path))
                .map(|(path, _)| files[path].delta(path)),
        );
        // Git drops a path that it will not hold, and that must not pass for applied.
        let refused = files.iter().filter(|(path, sides)| is_forbidden(path) && sides.before != sides.after);
        deltas.extend(refused.map(|(path, sides)| sides.delta(path)));
        deltas.retain(&selected);

        let new_names = found.follow_renames(bench, &deltas, changeset.base_commit(), file_time(began))?;
        let renamed = |path: &RepoPath| new_names.get(path).unwrap_or(path).clone();
        deltas.iter_mut().for_each(|delta| delta.path = renamed(&delta.path));
        let unfiltered = Unfiltered {
            before: changeset.parts.first().map(|part| part.unfiltered_before.clone()).unwrap_or_default(),
            after: changeset.unfiltered().map(|(path, oid)| (renamed(path), oid.clone())).collect(),
            began_here: false,
        };
        let mut moves = submodules::deltas_for(changeset)?;
        moves.retain(&selected);
        let mut steps = [Step {
            files: deltas,
            submodules: moves,
            private: changeset.parts.iter().flat_map(|part| part.private.clone()).collect(),
        }];
        unfilter(bench, &mut found, &mut steps, &[unfiltered])?;
        Ok(Self { new_names, ..Self::of(bench, found, &steps, name)? })
    }

    /// Takes back each part of the change, the last one first. `worked_here` is for runs in place in this checkout.
    pub fn to_reverse(changeset: &'a Changeset, worked_here: bool) -> git::Result<Self> {
        let (bench, mut found) = (&changeset.bench, Found::default());
        let mut steps: Vec<Step> = changeset
            .parts
            .iter()
            .rev()
            .map(|part| Step::reversing(&part.deltas, &part.submodules, &part.private))
            .collect();
        found.look(bench, paths_in(&steps));
        found.read(
            bench,
            changeset.files.iter().map(|(path, sides)| (path, sides.after.as_ref().or(sides.before.as_ref()))),
        )?;
        let unfiltered = changeset.parts.iter().rev().map(|part| Unfiltered {
            before: part.unfiltered.clone(),
            after: part.unfiltered_before.clone(),
            began_here: worked_here,
        });
        unfilter(bench, &mut found, &mut steps, &Vec::from_iter(unfiltered))?;
        Self::of(bench, found, &steps, "")
    }

    /// Takes steps whose content is byte for byte, as [`super::write::Draft`] gives it.
    pub fn exactly(bench: &'a Workbench, steps: &[Step]) -> git::Result<Self> {
        let mut found = Found::default();
        found.look(bench, paths_in(steps));
        found.read_exactly(bench, paths_in(steps).into_iter().cloned().collect())?;
        Self::of(bench, found, steps, "")
    }

    fn of(
        bench: &'a Workbench,
        Found { stamps, files, exact }: Found,
        steps: &[Step],
        name: &'a str,
    ) -> git::Result<Self> {
        let mut merge = Merge::onto(files, bench, name);
        for delta in steps.iter().flat_map(|step| &step.files) {
            merge.take(delta)?;
        }
        let submodules =
            submodules::plan(&bench.repo, steps.iter().flat_map(|step| &step.submodules), &mut merge.conflicts)?;
        let made_private = steps.iter().flat_map(|step| step.private.clone()).collect();
        let mut plan = Self { made_private, merge, submodules, new_names: BTreeMap::new(), stamps, exact };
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

    /// The edited files that are for their owner alone, before or after.
    pub fn private(&self) -> BTreeSet<RepoPath> {
        let is_private =
            |path: &&RepoPath| self.stamps.get(*path).map_or(self.made_private.contains(*path), Stamp::is_private);
        self.merge.edits.keys().filter(is_private).cloned().collect()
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
/// they are on disk. `unfiltered` has an entry for each step.
fn unfilter(bench: &Workbench, found: &mut Found, steps: &mut [Step], unfiltered: &[Unfiltered]) -> git::Result<()> {
    let Workbench { repo, store, .. } = bench;
    let mut filtered = repo.filtered(paths_in(steps).into_iter().filter(|path| !is_forbidden(path)))?;
    filtered.extend(unfiltered.iter().flat_map(|exact| exact.before.keys().chain(exact.after.keys())).cloned());
    for delta in steps.iter().flat_map(|step| &step.files) {
        if filtered.contains(&delta.path) || filtered.contains(delta.old_path()) {
            filtered.extend([delta.path.clone(), delta.old_path().clone()]);
        }
    }
    found.read_exactly(bench, filtered.clone())?;
    for (step, exact) in steps.iter_mut().zip(unfiltered) {
        let is_filtered = |delta: &&mut Delta| filtered.contains(&delta.path);
        let mut deltas: Vec<&mut Delta> = step.files.iter_mut().filter(is_filtered).collect();
        let befores =
            Vec::from_iter(deltas.iter().filter_map(|delta| Some((delta.old_path(), delta.before.as_ref()?))));
        let afters = Vec::from_iter(deltas.iter().filter_map(|delta| Some((&delta.path, delta.after.as_ref()?))));
        let (mut befores, mut afters) =
            (store.smudged(repo, &befores)?.into_iter(), store.smudged(repo, &afters)?.into_iter());
        for delta in &mut deltas {
            for (side, smudged) in [(&mut delta.before, &mut befores), (&mut delta.after, &mut afters)] {
                if let Some(blob) = side
                    && let Some(smudged) = smudged.next()
                {
                    blob.oid = smudged.oid;
                }
            }
            if let Some((after, oid)) = delta.after.as_mut().zip(exact.after.get(&delta.path)) {
                after.oid.clone_from(oid);
            }
            let ours = found.files.get(delta.old_path()).map(|blob| &blob.oid);
            let was = exact.before.get(delta.old_path()).filter(|oid| exact.began_here || ours == Some(*oid));
            if let Some((before, oid)) = delta.before.as_mut().zip(was) {
                before.oid.clone_from(oid);
            }
        }
    }
    Ok(())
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
