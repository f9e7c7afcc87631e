//! The user's uncommitted changes, where an agent in a worktree has taken them out of the files. `apply` would do the same
//! in the user's checkout.

use super::Baseline;
use super::rewrite::without_edit;
use crate::files::remove;
use crate::git::{self, Files};
use crate::model::{Blob, Changes, Delta, RepoPath};

use crate::workspace::make_way;

impl Baseline {
    /// Puts back those that it stashed and forgot, and gives their files. Any other may be the very fix that was asked for.
    pub fn unstash(&self, changes: &Changes) -> git::Result<Vec<RepoPath>> {
        let (repo, store, touched) = (&self.repo, &self.store, self.touched_carried(changes));
        let Some(users) = self.users_files(b"").filter(|_| !touched.is_empty()) else { return Ok(Vec::new()) };
        let stashes = repo.stashes_of(&users.branch)?;
        if stashes.is_empty() {
            return Ok(Vec::new());
        }
        let (at_base, mut returned) = (store.files_of(repo, &users.base)?, Vec::new());
        let stashes = stashes.iter().map(|stash| store.files_of(repo, stash)).collect::<git::Result<Vec<Files>>>()?;
        for Delta { path, before, after, .. } in touched {
            let (users, public) = (before.as_ref(), at_base.get(path));
            let has_edit = |file: Option<&Blob>| match (file, public, users) {
                (Some(file), Some(public), Some(users)) if file != users => {
                    git::Result::Ok(without_edit(repo, store, file, public, users)?.as_ref() != Some(file))
                }
                _ => Ok(file != public),
            };
            let is_stashed = stashes.iter().map(|files| has_edit(files.get(path))).collect::<git::Result<Vec<_>>>()?;
            if has_edit(after.as_ref())? || !is_stashed.contains(&true) {
                continue;
            }
            let whole = match (after, public, users) {
                (Some(file), Some(public), Some(users)) => without_edit(repo, store, file, users, public)?.map(Some),
                _ => Some(before.clone()),
            };
            returned.extend(whole.filter(|_| make_way(&repo.root, path).is_ok()).map(|whole| (path, whole)));
        }
        returned.iter().try_for_each(|(path, _)| remove(&repo.root.join(path)))?;
        let files =
            Vec::from_iter(returned.iter().filter_map(|(path, blob)| Some((path.0.as_slice(), blob.as_ref()?))));
        if !files.is_empty() {
            store.check_out(repo, files, &repo.root)?;
        }
        Ok(returned.into_iter().map(|(path, _)| path.clone()).collect())
    }

    /// The files of the user's that are again as the base commit has them, or gone if it does not.
    pub fn discarded(&self, changes: &Changes) -> git::Result<Vec<RepoPath>> {
        let touched = self.touched_carried(changes);
        let Some(users) = self.users_files(b"").filter(|_| !touched.is_empty()) else { return Ok(Vec::new()) };
        let at_base = self.store.files_of(&self.repo, &users.base)?;
        let is_discarded = |delta: &&Delta| delta.after.as_ref() == at_base.get(&delta.path);
        Ok(touched.into_iter().filter(is_discarded).map(|delta| delta.path.clone()).collect())
    }

    fn touched_carried<'a>(&self, changes: &'a Changes) -> Vec<&'a Delta> {
        let is_carried = |delta: &&Delta| delta.renamed_from.is_none() && self.carried().contains(&delta.path);
        changes.deltas.iter().filter(is_carried).collect()
    }
}
