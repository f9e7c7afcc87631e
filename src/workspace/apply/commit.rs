//! The agent's change as commits. It is merged into a commit's files, which leaves the user's uncommitted edits out.

use super::merge::Merge;
use super::{Plan, submodules};
use crate::git::{self, Edits, Files, NewCommit, Repo};
use crate::model::{Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::Bench;
use crate::workspace::changeset::Changeset;

/// How many committed versions of a file are searched for a change.
const VERSIONS_SEARCHED: usize = 20;
/// Past this, git is not told which files matter, as they might not fit on a command line.
const MOST_PATHS_NAMED: usize = 500;

/// The part of a change that is to be committed.
pub struct Committable<'a> {
    changeset: &'a Changeset,
    selected: &'a dyn Fn(&Delta) -> bool,
    /// The user's repository, with nothing held back from their hooks and their signing.
    repo: Repo,
}

/// Why the agent's change cannot be committed by itself.
pub enum Inseparable {
    /// In these files it is bound up with what the user has not committed.
    FromUsersEdits(Vec<RepoPath>),
    /// These are in a submodule, which does not have them in a commit.
    InSubmodule(Vec<RepoPath>),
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
        let Bench { repo, store, .. } = &changeset.bench;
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
    pub fn on_head(&'a self, plan: &Plan, workspace: &Path) -> git::Result<Result<Committing<'a>, Inseparable>> {
        let head = self.repo.commit_named("HEAD")?;
        let committed = self.onto(self.files_of(head.as_deref())?, &plan.new_names, workspace)?;
        let staging = self.onto(self.repo.staged_files()?, &plan.new_names, workspace)?;
        Ok(committed.and_then(|committed| Ok(Committing { of: self, head, edits: committed.edits, staging: staging? })))
    }

    /// The tree of `base` with the change.
    pub fn tree_on(&self, base: Option<&str>, workspace: &Path) -> git::Result<Result<String, Inseparable>> {
        Ok(match self.onto(self.files_of(base)?, &BTreeMap::new(), workspace)? {
            Ok(merge) => Ok(self.changeset.bench.store.tree_with(&self.repo, base, &merge.edits)?),
            Err(inseparable) => Err(inseparable),
        })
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
        files: Files,
        new_names: &BTreeMap<RepoPath, RepoPath>,
        workspace: &Path,
    ) -> git::Result<Result<Merge<'a>, Inseparable>> {
        let changeset = self.changeset;
        let is_submodule = |folder: &&[u8]| {
            files.get(*folder).is_some_and(|blob| blob.is_gitlink()) || changeset.submodules.contains_key(*folder)
        };
        let submodule_of = |path: &RepoPath| path.folders().find(is_submodule).map(|folder| RepoPath(folder.to_vec()));
        let moves = changeset.submodules.iter().map(|(path, sides)| {
            let ours = files.get(path).cloned();
            Delta {
                before: if sides.earlier.contains(&ours) { ours } else { sides.before.clone() },
                ..sides.delta(path)
            }
        });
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
        if !bound_up.is_empty() {
            return Ok(Err(Inseparable::FromUsersEdits(bound_up)));
        }
        let mut uncommitted = Vec::new();
        for (folder, deltas) in &inner {
            if let Some(gitlink) = merge.current(folder) {
                uncommitted.extend(self.missing_from(folder, &gitlink.oid, deltas, workspace)?);
            }
        }
        Ok(if uncommitted.is_empty() { Ok(merge) } else { Err(Inseparable::InSubmodule(uncommitted)) })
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
                && !bench.has_change(files.get(&within), before.as_ref(), after.as_ref())?
            {
                missing.push(path.clone());
            }
        }
        Ok(missing)
    }
}

/// Whether a file that stays is where `path` needs a folder, or lies under it.
fn is_blocked(merge: &Merge, path: &RepoPath) -> bool {
    let inside = RepoPath([&path.0, &b"/"[..]].concat());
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
        let committed = match repo.commit_named("HEAD")? {
            head if head == self.head => repo.commit_as_user(&tree, message, &store.folder().join("commit-index")),
            _ => Err(io::Error::other("HEAD moved meanwhile").into()),
        };
        if let Err(cause) = committed {
            repo.stage(&staging.keys().map(|path| (path.clone(), staged.get(path).cloned())).collect())?;
            return Err(cause);
        }
        let commit = repo.commit_named("HEAD")?.unwrap_or_default();
        // A hook that formats files has staged them in our index, and not in the user's.
        if store.tree_of(repo, &commit)? != tree {
            let (meant, made) = (store.files_of(repo, &tree)?, store.files_of(repo, &commit)?);
            let is_behind = |path: &&RepoPath| {
                meant.get(*path) != made.get(*path) && self.staging.current(path).as_ref() == meant.get(*path)
            };
            repo.stage(
                &meant
                    .keys()
                    .chain(made.keys())
                    .filter(is_behind)
                    .map(|path| (path.clone(), made.get(path).cloned()))
                    .collect(),
            )?;
        }
        Ok(commit)
    }
}

impl Changeset {
    /// Whether some branch, tag or remote branch has a commit with the change to each of `paths`. Branches that start
    /// with `except` do not count.
    pub fn is_committed(&self, paths: &[&RepoPath], except: &str) -> git::Result<bool> {
        let Bench { repo, store, .. } = &self.bench;
        store.borrow_from([repo])?;
        let base = self.parts.first().and_then(|part| part.base_commit.as_ref()).map(|base| format!("^{base}"));
        let refs = [&format!("--exclude={except}*"), "--branches", "--tags", "--remotes"].map(str::to_owned);
        let named = if paths.len() <= MOST_PATHS_NAMED { paths } else { &[] };
        let mut versions = BTreeMap::<RepoPath, Vec<_>>::new();
        for delta in repo.changes_in(&Vec::from_iter(base.into_iter().chain(refs)), named)? {
            versions.entry(delta.path).or_default().push(delta.after);
        }
        'paths: for path in paths {
            let (Some(sides), Some(versions)) =
                (self.files.get(*path).or(self.submodules.get(*path)), versions.get(*path))
            else {
                return Ok(false);
            };
            let exact = versions.iter().filter(|version| **version == sides.after);
            for version in exact.chain(versions.iter().rev().take(VERSIONS_SEARCHED)) {
                if self.bench.has_change(version.as_ref(), sides.before.as_ref(), sides.after.as_ref())? {
                    continue 'paths;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }
}
