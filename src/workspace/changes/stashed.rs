//! The user's uncommitted changes, where an agent in a worktree has taken them out of the files. `apply` would do the same
//! in the user's checkout.

use super::Baseline;
use super::rewrite::without_edit;
use crate::files::remove;
use crate::git::{self, Files, changed_lines};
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

/// Whether the user's edit of a file has been left in a stash.
enum Stashed {
    No,
    /// With the edit back, the file is this.
    Returnable(Option<Blob>),
    /// The agent has since worked on the same lines.
    Overwritten,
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
            let path = &delta.path;
            let Stashed::Returnable(whole) = self.stashed(&touched, delta)? else { continue };
            let has_room =
                make_way(&repo.root, path).is_ok() && stamp_within(&repo.root, path).is_none_or(|it| it.is_content());
            returned.extend(has_room.then_some((path, whole)));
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

    /// Where the agent stashed an edit and then worked on the same lines, that cannot be put back. Such a file's change is
    /// from the version that the agent saw, so that `apply` has a conflict and does not erase the edit. Gives those files.
    pub fn measure_past_stashes(&self, changes: &mut Changes) -> git::Result<Vec<RepoPath>> {
        let Some(touched) = self.touched(changes)? else { return Ok(Vec::new()) };
        let mut measured = BTreeMap::new();
        for &delta in &touched.deltas {
            if let Stashed::Overwritten = self.stashed(&touched, delta)? {
                let side = |blob| Some((delta.path.0.as_slice(), blob?));
                let [old, new] = [touched.at_base.get(&delta.path), delta.after.as_ref()].map(side);
                measured.extend(self.store.compare(&self.repo, old, new)?.pop().map(|new| (delta.path.clone(), new)));
            }
        }
        for delta in &mut changes.deltas {
            if let Some(new) = measured.get(&delta.path) {
                delta.clone_from(new);
            }
        }
        Ok(measured.into_keys().collect())
    }

    /// The files that have nothing left of the user's edit.
    pub fn discarded(&self, changes: &Changes) -> git::Result<Vec<RepoPath>> {
        let (Some(touched), mut files) = (self.touched(changes)?, Vec::new()) else { return Ok(Vec::new()) };
        for (number, &delta) in touched.deltas.iter().enumerate() {
            let is_as_at_base = delta.after.as_ref() == touched.at_base.get(&delta.path);
            let is_discarded = is_as_at_base
                || number < MOST_MERGED && self.edit_in(delta.after.as_ref(), &touched, delta)? == Edit::Absent;
            files.extend(is_discarded.then(|| delta.path.clone()));
        }
        Ok(files)
    }

    fn touched<'a>(&self, changes: &'a Changes) -> git::Result<Option<Touched<'a>>> {
        let is_carried = |delta: &&Delta| {
            delta.renamed_from.is_none()
                && self.carried().contains(&delta.path)
                && delta.before.as_ref() == self.at_start.blobs.get(&delta.path)
        };
        let deltas = Vec::from_iter(changes.deltas.iter().filter(is_carried));
        let Some(users) = (!deltas.is_empty()).then(|| self.users_files(b"")).flatten() else { return Ok(None) };
        let paths = Vec::from_iter(deltas.iter().map(|delta| &delta.path));
        let files_of = |commit: &String| self.store.files_among(&self.repo, commit, &paths);
        // With `-u` or `-a`, a stash has the untracked files in a third parent.
        let in_stash = |stash: &String| {
            Ok(files_of(stash)?.into_iter().chain(files_of(&format!("{stash}^3")).unwrap_or_default()).collect())
        };
        let stashes = self.repo.stashes_of(&users.branch)?.iter().map(in_stash).collect::<git::Result<_>>()?;
        Ok(Some(Touched { at_base: files_of(&users.base)?, stashes, deltas }))
    }

    fn stashed(&self, touched: &Touched, delta: &Delta) -> git::Result<Stashed> {
        let (repo, store) = (&self.repo, &self.store);
        let (file, public, users) = (delta.after.as_ref(), touched.at_base.get(&delta.path), delta.before.as_ref());
        if !self.is_stashed(touched, delta)? {
            return Ok(Stashed::No);
        }
        Ok(match (self.edit_in(file, touched, delta)?, file, public.zip(users)) {
            (Edit::Present, ..) => Stashed::No,
            (Edit::Absent, Some(file), Some((public, users))) => without_edit(repo, store, file, users, public)?
                .map_or(Stashed::Overwritten, |whole| Stashed::Returnable(Some(whole))),
            (Edit::Absent, ..) => Stashed::Returnable(users.cloned()),
            (Edit::Entangled, Some(_), Some(_)) => {
                let text = |blob| store.text_of(repo, blob).map(Option::unwrap_or_default);
                let now = text(file)?;
                // It may have applied the stash, and gone on from there.
                let is_from_users = changed_lines(&text(users)?, &now) < changed_lines(&text(public)?, &now);
                if is_from_users { Stashed::No } else { Stashed::Overwritten }
            }
            (Edit::Entangled, ..) => Stashed::Overwritten,
        })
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
