//! Puts submodules at the commits where the agent left them. Their files come with all the others.

use super::ConflictKind;
use super::merge::{is_forbidden, pick};
use crate::files::entries;
use crate::git::{self, Edits, Repo};
use crate::model::{Blob, Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::changeset::Changeset;
use crate::workspace::paths::{make_way, prune_folders, stamp_within};

/// The repository at `path`, unless the way there leads through a symlink.
pub(super) fn checked_out(top: &Repo, path: &RepoPath) -> Option<Repo> {
    let root = top.root.join(path);
    stamp_within(&top.root, path).filter(|_| !root.is_symlink() && !is_forbidden(path))?;
    let repo = top.related(&root)?;
    Some(repo.clone().writing_to(&repo.git_dir))
}

/// The innermost repository around `path`, and the path from there.
fn parent_of(top: &Repo, path: &RepoPath) -> (Repo, RepoPath) {
    let inner = |folder: &[u8]| {
        Some((checked_out(top, &RepoPath(folder.to_vec()))?, RepoPath(path.0[folder.len() + 1..].to_vec())))
    };
    path.folders().rev().find_map(inner).unwrap_or_else(|| (top.clone(), path.clone()))
}

/// Its HEAD or, if it is not checked out, what the index has.
fn position(top: &Repo, path: &RepoPath) -> git::Result<Option<Blob>> {
    if let Some(submodule) = checked_out(top, path) {
        return Ok(submodule.commit_named("HEAD")?.as_deref().map(Blob::gitlink));
    }
    let (parent, inner) = parent_of(top, path);
    Ok(if top.root.join(path).is_dir() { parent.staged_files()?.remove(&inner).filter(Blob::is_gitlink) } else { None })
}

/// What is left to do to a checkout that may have an earlier run's work.
pub fn deltas_for(changeset: &Changeset) -> git::Result<Vec<Delta>> {
    changeset
        .submodules
        .iter()
        .map(|(path, sides)| Ok(sides.move_from(path, position(&changeset.bench.repo, path)?)))
        .collect()
}

/// The moves, each from where its submodule is now.
pub fn plan<'a>(
    top: &Repo,
    deltas: impl Iterator<Item = &'a Delta>,
    conflicts: &mut BTreeMap<RepoPath, ConflictKind>,
) -> git::Result<Vec<Delta>> {
    let mut moves = BTreeMap::new();
    for Delta { path, before, after, .. } in deltas {
        let ours = position(top, path)?;
        let planned = moves.entry(path).or_insert(Delta::new(path.clone(), ours.clone(), ours));
        let is_past_it = || match (checked_out(top, path), after, &planned.after) {
            (Some(repo), Some(wanted), Some(ours)) => {
                repo.is_ancestor(&wanted.oid, &ours.oid)
                    && before.as_ref().is_none_or(|before| !repo.is_ancestor(&wanted.oid, &before.oid))
            }
            _ => false,
        };
        match pick(&planned.after, before, after).cloned() {
            _ if is_forbidden(path) => _ = conflicts.insert(path.clone(), ConflictKind::Forbidden),
            Some(result) => planned.after = result,
            None if is_past_it() => {}
            None => _ = conflicts.insert(path.clone(), ConflictKind::Submodule),
        }
    }
    Ok(moves.into_values().filter(|delta| delta.before != delta.after).collect())
}

/// Call once the files are in place. The commits are to be had from `workspace`. Gives what could not be done.
pub fn carry_out(top: &Repo, moves: &[Delta], workspace: &Path) -> Vec<String> {
    // One that was moved to another folder leaves the old one first.
    let removals = moves.iter().rev().filter(|delta| delta.after.is_none());
    let failure = |delta: &Delta| {
        let done = match &delta.after {
            Some(wanted) => put_at(top, delta, &wanted.oid, top.related(&workspace.join(&delta.path))),
            None => take_away(top, &delta.path),
        };
        done.err()
            .map(|cause| format!("the submodule {} has its new files, but could not be moved: {cause}", delta.path))
    };
    removals.chain(moves.iter().filter(|delta| delta.after.is_some())).filter_map(failure).collect()
}

fn put_at(top: &Repo, Delta { path, before, .. }: &Delta, commit: &str, original: Option<Repo>) -> git::Result<()> {
    // One inside a submodule that has only just arrived is in that one's index already, and yet needs its clone.
    let has_arrived = before.is_none() && entries(&top.root.join(path)).next().is_some();
    let ((parent, inner), is_known) = (parent_of(top, path), !has_arrived && position(top, path)?.is_some());
    let stage = || parent.stage(&Edits::from([(inner.clone(), Some(Blob::gitlink(commit)))]));
    let (submodule, from) = match checked_out(top, path) {
        Some(submodule) => (submodule.clone(), submodule.commit_named("HEAD")?),
        None => {
            make_way(&top.root, &path.join(b""))?;
            // The index is all that says where a submodule is that is not checked out.
            if is_known {
                return stage();
            }
            let name =
                parent.submodule_name(&inner)?.ok_or_else(|| io::Error::other(".gitmodules does not name it"))?;
            let adopted = parent.adopt_submodule(&inner, &name, original.as_ref())?;
            stage()?;
            (adopted, None)
        }
    };
    if submodule.commit_named(commit)?.is_none() {
        submodule.fetch_from(
            &original.ok_or_else(|| io::Error::other(format!("its commit {commit} is not here")))?,
            commit,
        )?;
    }
    submodule.move_head(from.as_deref(), commit)
}

/// Its clone stays where git keeps them. One that has its history inside it is left whole.
fn take_away(top: &Repo, path: &RepoPath) -> git::Result<()> {
    let ((parent, inner), pointer) = (parent_of(top, path), path.join(b".git"));
    if top.root.join(path_of(&pointer.0)).is_dir() {
        return Err(io::Error::other("its history is inside its folder").into());
    }
    parent.stage(&Edits::from([(inner, None)]))?;
    if stamp_within(&top.root, &pointer).is_some() {
        fs::remove_file(top.root.join(&pointer))?;
    }
    prune_folders(&top.root, &pointer);
    Ok(())
}
