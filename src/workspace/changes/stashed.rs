//! The user's uncommitted changes, where an agent in a worktree has taken them out of the files. `apply` would do the same
//! in the user's checkout.

use super::Baseline;
use super::rewrite::without_edit;
use crate::files::remove;
use crate::git::{self, Files};
use crate::model::{Blob, Changes, Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::paths::stamp_within;

use crate::workspace::make_way;

/// Of more files, only an exact return to the base is seen, since each merge starts git.
const MOST_MERGED: usize = 50;

/// What has become of the user's edit in one version of its file.
#[derive(PartialEq)]
enum Edit {
    Present,
    Absent,
    /// Another edit is on or next to its lines.
    Entangled,
}

/// The files in which the user had changes and the agent has too.
struct Touched<'a> {
    deltas: Vec<&'a Delta>,
    at_base: Files,
    stashes: Vec<Files>,
}

impl Baseline {
    /// Puts back those that it stashed and forgot, and gives their files. Any other may be the very fix that was asked for.
    pub fn unstash(&self, changes: &Changes) -> git::Result<BTreeSet<RepoPath>> {
        let (repo, store, mut returned) = (&self.repo, &self.store, Vec::new());
        let Some(touched) = self.touched(changes)? else { return Ok(BTreeSet::new()) };
        for &delta in &touched.deltas {
            let Delta { path, before, after, .. } = delta;
            if !self.is_stashed(&touched, delta)? || self.edit_in(after.as_ref(), &touched, delta)? != Edit::Absent {
                continue;
            }
            let whole = match (after, touched.at_base.get(path), before) {
                (Some(file), Some(public), Some(users)) => without_edit(repo, store, file, users, public)?.map(Some),
                _ => Some(before.clone()),
            };
            let has_room =
                make_way(&repo.root, path).is_ok() && stamp_within(&repo.root, path).is_none_or(|it| it.is_content());
            returned.extend(whole.filter(|_| has_room).map(|whole| (path, whole)));
        }
        returned.iter().try_for_each(|(path, _)| remove(&repo.root.join(path)))?;
        let files =
            Vec::from_iter(returned.iter().filter_map(|(path, blob)| Some((path.0.as_slice(), blob.as_ref()?))));
        if !files.is_empty() {
            store.check_out(repo, files, &repo.root)?;
        }
        let returned = BTreeSet::from_iter(returned.into_iter().map(|(path, _)| path.clone()));
        self.drop_spent_stashes(&returned).map(|()| returned)
    }

    /// A stash of nothing but these files, as the user had them, is no work to keep.
    fn drop_spent_stashes(&self, returned: &BTreeSet<RepoPath>) -> git::Result<()> {
        let (repo, Some(branch)) = (&self.repo, self.scope.branch.as_ref().filter(|_| !returned.is_empty())) else {
            return Ok(());
        };
        let is_returned = |delta: &Delta| {
            returned.contains(&delta.path) && delta.after.as_ref() == self.at_start.blobs.get(&delta.path)
        };
        for name in repo.kept_stashes_of(branch)? {
            let Some(stash) = repo.commit_named(&name)? else { continue };
            let parent = format!("{stash}^");
            if repo.is_ancestor(&parent, "HEAD")
                && repo.changes_in(&[stash.clone(), format!("^{parent}")])?.iter().all(is_returned)
            {
                repo.delete_ref(&name, &stash)?;
            }
        }
        Ok(())
    }

    /// The files that have nothing left of the user's edit.
    pub fn discarded(&self, changes: &Changes) -> git::Result<Vec<RepoPath>> {
        let (Some(touched), mut files) = (self.touched(changes)?, Vec::new()) else { return Ok(Vec::new()) };
        for (number, &delta) in touched.deltas.iter().enumerate() {
            let is_as_at_base = delta.after.as_ref() == touched.at_base.get(&delta.path);
            let is_discarded = is_as_at_base
                || number < MOST_MERGED
                    && match self.edit_in(delta.after.as_ref(), &touched, delta)? {
                        Edit::Present => false,
                        Edit::Absent => true,
                        Edit::Entangled => self.is_stashed(&touched, delta)?,
                    };
            files.extend(is_discarded.then(|| delta.path.clone()));
        }
        Ok(files)
    }

    fn touched<'a>(&self, changes: &'a Changes) -> git::Result<Option<Touched<'a>>> {
        let is_carried = |delta: &&Delta| delta.renamed_from.is_none() && self.carried().contains(&delta.path);
        let deltas = Vec::from_iter(changes.deltas.iter().filter(is_carried));
        let Some(users) = (!deltas.is_empty()).then(|| self.users_files(b"")).flatten() else { return Ok(None) };
        let paths = Vec::from_iter(deltas.iter().map(|delta| &delta.path));
        let files_of = |commit: &String| self.store.files_among(&self.repo, commit, &paths);
        let stashes = self.repo.stashes_of(&users.branch)?.iter().map(files_of).collect::<git::Result<_>>()?;
        Ok(Some(Touched { at_base: files_of(&users.base)?, stashes, deltas }))
    }

    fn is_stashed(&self, touched: &Touched, delta: &Delta) -> git::Result<bool> {
        let edits = touched.stashes.iter().map(|files| self.edit_in(files.get(&delta.path), touched, delta));
        Ok(edits.collect::<git::Result<Vec<_>>>()?.contains(&Edit::Present))
    }

    /// `file` is a version of that of `delta`.
    fn edit_in(&self, file: Option<&Blob>, touched: &Touched, delta: &Delta) -> git::Result<Edit> {
        Ok(match (file, touched.at_base.get(&delta.path), delta.before.as_ref()) {
            (_, public, _) if file == public => Edit::Absent,
            (.., users) if file == users => Edit::Present,
            (Some(file), Some(public), Some(users)) => {
                match without_edit(&self.repo, &self.store, file, public, users)? {
                    Some(rest) if rest == *file => Edit::Absent,
                    Some(_) => Edit::Present,
                    None => Edit::Entangled,
                }
            }
            _ => Edit::Entangled,
        })
    }
}
