//! The user's uncommitted changes, where an agent in a worktree has taken them out of the files. `apply` would do the same
//! in the user's checkout.

use super::Baseline;
use super::sieve::without_edit;
use crate::files::remove;
use crate::git::{self, Edits, Files, changed_lines};
use crate::model::{Blob, Changes, Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::{make_way, stamp_within};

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
    /// Call after [`Baseline::begun_without_edit`], which notes what is stashed.
    pub fn unstash(&self, changes: &Changes) -> git::Result<BTreeSet<RepoPath>> {
        if self.notes.stashed.is_empty() {
            return Ok(BTreeSet::new());
        }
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
        self.take_out_of_stashes(&returned).map(|()| returned)
    }

    /// Leaves only the agent's work in the stashes that are kept, now that the `returned` edits are back in the files.
    fn take_out_of_stashes(&self, returned: &BTreeSet<RepoPath>) -> git::Result<()> {
        let (repo, store) = (&self.repo, &self.store);
        let Some(branch) = self.scope.branch.as_ref().filter(|_| !returned.is_empty()) else { return Ok(()) };
        let paths = Vec::from_iter(returned);
        for name in repo.kept_stashes_of(branch)? {
            let parts = ["", "^1", "^2", "^3"].map(|parent| repo.commit_named(&format!("{name}{parent}")));
            let [Ok(Some(stash)), Ok(Some(head)), Ok(Some(index)), Ok(untracked)] = parts else { continue };
            let at_head = store.files_among(repo, &head, &paths)?;
            let (mut parents, mut has_work) = (vec![head.clone()], !repo.is_ancestor(&head, "HEAD"));
            let mut remake = |commit: &String, public: &Files, start: Option<&str>, parents: Vec<String>| {
                let tree = self.tree_without(commit, &paths, public)?;
                has_work |= tree != store.tree_with(repo, start, &Edits::new())?;
                let mut new = repo.history(&[format!("{commit}^!")])?.pop().map(|(_, old)| old).unwrap_or_default();
                new.parents = parents;
                store.commit(repo, &tree, &new)
            };
            parents.push(remake(&index, &at_head, Some(&head), parents.clone())?);
            parents.extend(untracked.map(|commit| remake(&commit, &Files::new(), None, Vec::new())).transpose()?);
            let new = remake(&stash, &at_head, Some(&head), parents)?;
            if has_work {
                store.export(repo, &[&new], Some(&head))?;
                repo.move_ref(&name, &stash, &new, git::REMADE)?;
            } else {
                repo.delete_ref(&name, &stash)?;
            }
        }
        Ok(())
    }

    /// The tree of `commit`, less the user's edits of `paths` where those can be told from the agent's.
    fn tree_without(&self, commit: &str, paths: &[&RepoPath], public: &Files) -> git::Result<String> {
        let (repo, store, mut edits) = (&self.repo, &self.store, Edits::new());
        let files = store.files_among(repo, commit, paths)?;
        for &path in paths {
            let own = match (files.get(path), self.at_start.blobs.get(path), public.get(path)) {
                (file, users, public) if file == users => Some(public.cloned()),
                (Some(file), Some(users), Some(public)) => without_edit(repo, store, file, public, users)?.map(Some),
                _ => None,
            };
            edits.extend(own.map(|own| (path.clone(), own)));
        }
        store.tree_with(repo, Some(commit), &edits)
    }

    /// See [`Changes::begun_without_edit`].
    pub fn begun_without_edit(&mut self, changes: &Changes) -> git::Result<Edits> {
        let (mut files, mut stashed) = (Edits::new(), BTreeSet::new());
        if let Some(touched) = self.touched(changes)? {
            for &delta in &touched.deltas {
                match self.stashed(&touched, delta)? {
                    Stashed::No => continue,
                    Stashed::Returnable(_) => {}
                    Stashed::Overwritten => {
                        _ = files.insert(delta.path.clone(), touched.at_base.get(&delta.path).cloned())
                    }
                }
                stashed.insert(delta.path.clone());
            }
        }
        if stashed != self.notes.stashed {
            self.notes.stashed = stashed;
            self.save_notes()?;
        }
        Ok(files)
    }

    /// The files that have nothing left of the user's edit.
    pub fn discarded(&self, changes: &Changes) -> git::Result<Vec<RepoPath>> {
        let (Some(touched), mut files) = (self.touched(changes)?, Vec::new()) else { return Ok(Vec::new()) };
        for (number, &delta) in touched.deltas.iter().enumerate() {
            let is_as_at_base = delta.after.as_ref() == touched.at_base.get(&delta.path);
            let is_discarded = is_as_at_base
                || number < MOST_MERGED && self.edit_in(delta.after.as_ref(), &touched, delta)? == Edit::Absent;
            files.extend(
                (is_discarded && !changes.begun_without_edit.contains_key(&delta.path)).then(|| delta.path.clone()),
            );
        }
        Ok(files)
    }

    fn touched<'a>(&self, changes: &'a Changes) -> git::Result<Option<Touched<'a>>> {
        let is_carried = |delta: &&Delta| delta.renamed_from.is_none() && self.carried().contains(&delta.path);
        let deltas = Vec::from_iter(changes.deltas.iter().filter(is_carried));
        let Some(users) = (!deltas.is_empty()).then(|| self.users_files(b"")).flatten() else { return Ok(None) };
        let paths = Vec::from_iter(deltas.iter().map(|delta| &delta.path));
        let at_base = self.store.files_among(&self.repo, &users.base, &paths)?;
        Ok(Some(Touched { at_base, stashes: users.stashes(&self.repo, &self.store, &paths)?, deltas }))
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
                let word_to_a_line = |text: Vec<u8>| {
                    Vec::from_iter(text.into_iter().map(|it| if it.is_ascii_alphanumeric() { it } else { b'\n' }))
                };
                let text = |blob| store.text_of(repo, blob).map(|text| word_to_a_line(text.unwrap_or_default()));
                let now = text(file)?;
                // It may have applied the stash, and gone on from there.
                let is_from_users = changed_lines(&text(users)?, &now) < changed_lines(&text(public)?, &now);
                if is_from_users { Stashed::No } else { Stashed::Overwritten }
            }
            (Edit::Entangled, ..) => Stashed::Overwritten,
        })
    }

    fn is_stashed(&self, touched: &Touched, delta: &Delta) -> git::Result<bool> {
        if self.notes.stashed.contains(&delta.path) {
            return Ok(true);
        }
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
