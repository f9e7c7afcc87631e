//! The agent's change as commits. It is merged into a commit's files, which leaves the user's uncommitted edits out.

use super::merge::Merge;
use super::{MergePlan, submodules};
use crate::git::{self, Edits, Files, NewCommit, Repo};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;
use crate::text::some_of;
use crate::workspace::Workbench;
use crate::workspace::changeset::Changeset;
use crate::workspace::transfers::{Fate, Search};

/// The part of a change that is to be committed.
pub struct Committable<'a> {
    changeset: &'a Changeset,
    selected: &'a dyn Fn(&Delta) -> bool,
    /// The user's repository, with nothing held back from their hooks and their signing.
    repo: Repo,
}

/// Why the agent's change cannot be committed by itself.
#[derive(Debug, thiserror::Error)]
pub enum Uncommittable {
    #[error(transparent)]
    Git(#[from] git::GitError),
    /// In these files it is bound up with what the user has not committed.
    #[error("cannot be separated from changes of yours that are not committed")]
    BoundUp(Vec<RepoPath>),
    /// These are in a submodule, which does not have them in a commit.
    #[error("are inside a submodule, and not committed there")]
    InSubmodule(Vec<RepoPath>),
}

/// What a change is merged into.
#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Commit,
    Index,
}

/// A commit on HEAD that has been worked out.
pub struct Committing<'a> {
    of: &'a Committable<'a>,
    head: Option<String>,
    edits: Edits,
    /// What the index gets, so that the user's staged edits are staged against the new HEAD.
    staging: Merge<'a>,
}

impl<'a> Committable<'a> {
    pub fn new(changeset: &'a Changeset, selected: &'a dyn Fn(&Delta) -> bool) -> git::Result<Self> {
        let Workbench { repo, store, .. } = &changeset.bench;
        store.borrow_from([repo])?;
        Ok(Self { changeset, selected, repo: repo.clone().confined(None) })
    }

    /// The files that git ignores, and so no commit gets.
    pub fn left_out(&self) -> Vec<&RepoPath> {
        let changed = self
            .changeset
            .files
            .iter()
            .filter(|(path, sides)| sides.before != sides.after && (self.selected)(&sides.delta(path)));
        changed.map(|(path, _)| path).filter(|path| self.changeset.is_ignored(path)).collect()
    }

    /// `plan` is the apply that goes with it. `workspace` is where the agent worked.
    pub fn on_head(&'a self, plan: &MergePlan, workspace: &Path) -> Result<Committing<'a>, Uncommittable> {
        let head = self.repo.commit_named("HEAD")?;
        let committed = self.onto(Destination::Commit, self.files_of(head.as_deref())?, &plan.new_names, workspace)?;
        let staging = self.onto(Destination::Index, self.repo.staged_files()?, &plan.new_names, workspace)?;
        Ok(Committing { of: self, head, edits: committed.edits, staging })
    }

    /// The tree of `base` with the change.
    pub fn tree_on(&self, base: Option<&str>, workspace: &Path) -> Result<String, Uncommittable> {
        let merge = self.onto(Destination::Commit, self.files_of(base)?, &BTreeMap::new(), workspace)?;
        Ok(self.changeset.bench.store.tree_with(&self.repo, base, &merge.edits)?)
    }

    /// Whether `commit` has just this tree. With no commit, whether the tree is empty.
    pub fn has_tree(&self, commit: Option<&str>, tree: &str) -> git::Result<bool> {
        let store = &self.changeset.bench.store;
        Ok(tree
            == commit.map_or_else(
                || store.tree_with(&self.repo, None, &Edits::new()),
                |commit| store.tree_of(&self.repo, commit),
            )?)
    }

    /// Makes a commit that no ref has yet, signed if the user signs.
    pub fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> git::Result<String> {
        let store = &self.changeset.bench.store;
        let commit =
            store.commit(&self.repo, tree, &NewCommit::by_user(parent, message, self.repo.signs_commits()?))?;
        store.export(&self.repo, &[&commit], parent).map(|()| commit)
    }

    fn files_of(&self, commit: Option<&str>) -> git::Result<Files> {
        commit.map_or(Ok(Files::new()), |commit| self.changeset.bench.store.files_of(&self.repo, commit))
    }

    fn onto(
        &self,
        destination: Destination,
        files: Files,
        new_names: &BTreeMap<RepoPath, RepoPath>,
        workspace: &Path,
    ) -> Result<Merge<'a>, Uncommittable> {
        let changeset = self.changeset;
        let is_submodule = |folder: &&[u8]| {
            files.get(*folder).is_some_and(|blob| blob.is_gitlink()) || changeset.submodules.contains_key(*folder)
        };
        let submodule_of = |path: &RepoPath| path.folders().find(is_submodule).map(|folder| RepoPath(folder.to_vec()));
        let moves = changeset.submodules.iter().map(|(path, sides)| sides.move_from(path, files.get(path).cloned()));
        let (mut outer, mut inner) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for delta in changeset.deltas_for(&files)?.into_iter().chain(moves).filter(|delta| (self.selected)(delta)) {
            // A file may move across the edge of what is committed here.
            let is_left_out = |path: &RepoPath| {
                submodule_of(path).is_some() || (changeset.is_ignored(path) && !files.contains_key(path))
            };
            let parts =
                if is_left_out(&delta.path) || is_left_out(delta.old_path()) { delta.split() } else { vec![delta] };
            for mut delta in parts {
                if let Some(folder) = submodule_of(&delta.path) {
                    inner.entry(folder).or_default().push(delta);
                } else if !is_left_out(&delta.path) {
                    delta.path = new_names
                        .get(&delta.path)
                        .filter(|_| !files.contains_key(&delta.path))
                        .unwrap_or(&delta.path)
                        .clone();
                    outer.push(delta);
                }
            }
        }
        let mut merge = Merge::onto(files, &changeset.bench, "");
        outer.iter().try_for_each(|delta| merge.take(delta))?;
        let mut bound_up: Vec<RepoPath> = merge.conflicts.keys().cloned().collect();
        bound_up.extend(merge.written().map(|(path, _)| path).filter(|path| is_blocked(&merge, path)).cloned());
        if destination == Destination::Commit {
            bound_up.extend(self.with_users_lines(&outer, &merge, new_names)?);
        }
        bound_up.sort();
        bound_up.dedup();
        if !bound_up.is_empty() {
            return Err(Uncommittable::BoundUp(bound_up));
        }
        let mut uncommitted = Vec::new();
        for (folder, deltas) in &inner {
            if let Some(gitlink) = merge.current(folder) {
                uncommitted.extend(self.missing_from(folder, &gitlink.oid, deltas, workspace)?);
            }
        }
        if uncommitted.is_empty() { Ok(merge) } else { Err(Uncommittable::InSubmodule(uncommitted)) }
    }

    /// The files to which `merge` brings lines that the user has in another, and has not committed.
    fn with_users_lines(
        &self,
        deltas: &[Delta],
        merge: &Merge,
        new_names: &BTreeMap<RepoPath, RepoPath>,
    ) -> git::Result<Vec<RepoPath>> {
        let Changeset { files, parts, bench: Workbench { repo, store, .. }, .. } = self.changeset;
        let is_in_submodule =
            |path: &RepoPath| path.folders().any(|up| merge.ours.get(up).is_some_and(Blob::is_gitlink));
        // A resume in place takes the chain's own earlier work for the user's. `files` knows those from before the first run.
        let copied = parts.iter().flat_map(|part| &part.copied).filter(|(path, _)| !files.contains_key(*path));
        let found = files.iter().filter(|(path, _)| !is_in_submodule(path));
        let found = found.filter_map(|(path, sides)| Some((path, sides.before.as_ref()?))).chain(copied);
        let mut originals: Files = found.map(|(path, blob)| (path.clone(), blob.clone())).collect();
        let base = self.changeset.base_commit();
        if let Some(base) = base {
            // HEAD may have moved on since, and the base may be gone.
            let at_base = store.files_among(repo, base, &Vec::from_iter(originals.keys())).unwrap_or_default();
            originals.retain(|path, blob| at_base.get(path) != Some(blob));
        }
        let committed =
            |path: &RepoPath| merge.ours.get(path).or_else(|| merge.ours.get(new_names.get(path)?)).cloned();
        let public = originals.keys().filter_map(|path| Some((path.clone(), committed(path)?))).collect();
        let fate = |path: &RepoPath| match files.get(path) {
            Some(sides) => Ok(Fate::Text(store.text_of(repo, sides.after.as_ref())?.unwrap_or_default())),
            None => Ok(Fate::Untouched),
        };
        let transfers =
            Search { originals: &originals, public: &public, base, written: deltas, fate: &fate }.run(repo, store)?;
        Ok(transfers.into_iter().map(|it| it.to.path.clone()).filter(|path| merge.edits.contains_key(path)).collect())
    }

    /// The paths of those `deltas` that the submodule in `folder` does not have at `commit`.
    fn missing_from(
        &self,
        folder: &RepoPath,
        commit: &str,
        deltas: &[Delta],
        workspace: &Path,
    ) -> git::Result<Vec<RepoPath>> {
        let bench = &self.changeset.bench;
        let clones = [submodules::checked_out(&bench.repo, folder), bench.repo.related(&workspace.join(folder))];
        bench.store.borrow_from(clones.iter().flatten())?;
        let (files, mut missing) = (self.files_of(Some(commit)).unwrap_or_default(), Vec::new());
        for Delta { path, before, after, .. } in deltas {
            let within = RepoPath(path.0[folder.0.len() + 1..].to_vec());
            // One that lies deeper still is judged by the move of its own submodule.
            let has_moved =
                |inner: &[u8]| inner.len() > folder.0.len() && self.changeset.submodules.contains_key(inner);
            if !path.folders().any(has_moved)
                && !bench.store.has_change(&bench.repo, files.get(&within), before.as_ref(), after.as_ref())?
            {
                missing.push(path.clone());
            }
        }
        Ok(missing)
    }
}

/// Whether a file that stays is where `path` needs a folder, or lies under it.
fn is_blocked(merge: &Merge, path: &RepoPath) -> bool {
    let inside = path.join(b"");
    let under = merge
        .ours
        .range(inside.clone()..)
        .map(|(file, _)| file.clone())
        .take_while(|file| file.0.starts_with(&inside.0));
    path.folders().map(|folder| RepoPath(folder.to_vec())).chain(under).any(|other| merge.current(&other).is_some())
}

impl Committing<'_> {
    /// HEAD has the change already.
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Gives the commit. After an error, HEAD and the index are as they were.
    pub fn commit(&self, message: &str) -> git::Result<String> {
        let (repo, store, Merge { edits: staging, ours: staged, .. }) =
            (&self.of.repo, &self.of.changeset.bench.store, &self.staging);
        let tree = store.tree_with(repo, self.head.as_deref(), &self.edits)?;
        let blobs = staging.values().flatten().filter(|blob| !blob.is_gitlink()).map(|blob| blob.oid.as_str());
        store.export(repo, &Vec::from_iter(blobs.chain([tree.as_str()])), self.head.as_deref())?;
        // The index comes first. If we are killed after that, the same command finds only the commit left to do.
        repo.stage(staging)?;
        self.commit_staged(&tree, message).or_else(|cause| {
            repo.stage(&staging.keys().map(|path| (path.clone(), staged.get(path).cloned())).collect())?;
            Err(cause)
        })
    }

    fn commit_staged(&self, tree: &str, message: &str) -> git::Result<String> {
        let (repo, store) = (&self.of.repo, &self.of.changeset.bench.store);
        let status = repo.status()?;
        if status.head != self.head {
            return Err(io::Error::other("HEAD moved meanwhile").into());
        }
        repo.commit_as_user(tree, message, &store.folder().join("commit-index"))?;
        let commit = repo.commit_named("HEAD")?.unwrap_or_default();
        if store.tree_of(repo, &commit)? == tree {
            return Ok(commit);
        }

        // A hook has staged files, in our index and not in the user's.
        let (meant, made) = (store.files_of(repo, tree)?, store.files_of(repo, &commit)?);
        let restaged: BTreeSet<&RepoPath> =
            meant.keys().chain(made.keys()).filter(|path| meant.get(*path) != made.get(*path)).collect();
        let unstaged: BTreeSet<&[u8]> = status.modified().chain(status.untracked.iter().map(Vec::as_slice)).collect();
        let is_staged_alike = |path: &RepoPath| self.staging.current(path).as_ref() == meant.get(path);
        let users = restaged.iter().filter(|path| unstaged.contains(path.0.as_slice()) || !is_staged_alike(path));
        let users: Vec<_> = users.map(|path| (path.0.as_slice(), made.get(*path))).collect();
        // A careful hook puts the user's edits aside, and back afterwards.
        let on_disk = BTreeMap::from_iter(store.hash_files(repo, &users)?);
        let leaked: Vec<_> = users
            .iter()
            .filter(|(path, made)| on_disk.get(*path) == *made)
            .map(|(path, _)| RepoPath(path.to_vec()))
            .collect();
        if !leaked.is_empty() {
            repo.take_back_commit(&commit, self.head.as_deref())?;
            return Err(io::Error::other(format!(
                "a hook added changes of yours to the commit, in {}",
                some_of(&leaked, 10)
            ))
            .into());
        }
        repo.stage(
            &restaged
                .into_iter()
                .filter(|path| is_staged_alike(path))
                .map(|path| (path.clone(), made.get(path).cloned()))
                .collect(),
        )?;
        Ok(commit)
    }
}
