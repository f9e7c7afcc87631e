//! Takes the user's uncommitted changes out of the commits that an agent made in a worktree, as `git add -A` puts them
//! there. The working files stay as they are, so those changes are uncommitted again.

use super::{Baseline, Capture};
use crate::git::{self, Edits, Repo, ThreeWay};
use crate::model::{Blob, Changes, RepoPath};
use crate::prelude::*;
use crate::workspace::survey::Surveyed;

#[derive(Default)]
pub struct Separation {
    /// The files in which the commits had something of the user's.
    pub taken_out: BTreeSet<RepoPath>,
    /// Those from which the agent's edit had to go too.
    pub inseparable: BTreeSet<RepoPath>,
    /// The refs that still have the old commits: remote branches, and those that are checked out elsewhere.
    pub out_of_reach: Vec<String>,
    /// The commit that takes the place of each.
    rewritten: BTreeMap<String, String>,
}

impl Baseline {
    /// Brings `capture` up to date too.
    pub fn separate_commits(&mut self, capture: &mut Capture) -> git::Result<Separation> {
        let mut separation = Separation::default();
        let Some(branch) = self.scope.branch.clone() else { return Ok(separation) };
        let old_names = capture
            .changes
            .deltas
            .iter()
            .filter_map(|delta| Some((&delta.path, delta.renamed_from.as_ref()?)))
            .collect();
        // Innermost first, as an outer commit names an inner one.
        for Surveyed { repo, prefix, status, .. } in capture.repos.iter().rev() {
            let base = match prefix.strip_suffix(b"/") {
                Some(folder) => self.at_start.submodules.get(folder).map(|submodule| &submodule.commit),
                None => self.scope.carried.as_ref().map(|carried| &carried.base_commit).or(self.at_start.head.as_ref()),
            };
            let is_on_another_ref = prefix.is_empty() && !repo.is_plainly_on(&branch);
            let has_moved = |base: &&String| status.head.as_ref() != Some(*base) || repo.has_head_ever_moved();
            let Some(base) = base.filter(|base| is_on_another_ref || has_moved(base)) else { continue };
            let mut rewrite = Rewrite {
                baseline: self,
                repo,
                prefix,
                base,
                made_here: repo.committed_here()?,
                old_names: &old_names,
                copies: &capture.changes.copies,
                separation: &mut separation,
            };
            let mut tips = Vec::from_iter(rewrite.history_of("HEAD", &branch)?);
            if is_on_another_ref {
                tips.extend(rewrite.history_of(&format!("refs/heads/{branch}"), &branch)?);
            }
            tips.extend(rewrite.other_refs(&branch)?);
            self.notes.own_commits.extend(tips);
            self.save_notes()?;
        }
        let Changes { head_commit, own_commit, base_commit, submodules, .. } = &mut capture.changes;
        let gitlinks = submodules.iter_mut().filter_map(|delta| Some(&mut delta.after.as_mut()?.oid));
        for commit in head_commit.iter_mut().chain(gitlinks) {
            *commit = separation.rewritten.get(commit).unwrap_or(commit).clone();
        }
        *own_commit = head_commit.clone().filter(|head| Some(head) != base_commit.as_ref());
        capture.has_moved_refs = !separation.rewritten.is_empty();
        Ok(separation)
    }
}

/// The work on one repository.
struct Rewrite<'a> {
    baseline: &'a Baseline,
    repo: &'a Repo,
    prefix: &'a [u8],
    base: &'a str,
    made_here: BTreeSet<String>,
    /// Of the files that the agent renamed, by their new names.
    old_names: &'a BTreeMap<&'a RepoPath, &'a RepoPath>,
    copies: &'a BTreeSet<RepoPath>,
    separation: &'a mut Separation,
}

impl Rewrite<'_> {
    /// The same for any other branch or tag that is at a commit of the agent's. Gives where they then are.
    fn other_refs(&mut self, branch: &str) -> git::Result<Vec<String>> {
        let (mut tips, mut fixed, own) = (Vec::new(), Vec::new(), &self.baseline.notes.own_commits);
        for (name, tip) in self.repo.tips_without(None)? {
            if !self.separation.rewritten.contains_key(&tip) && (!self.made_here.contains(&tip) || own.contains(&tip)) {
                continue;
            }
            let is_fixed = match name.strip_prefix("refs/heads/") {
                Some(local) => self.repo.is_checked_out(local)?,
                None => name.starts_with("refs/remotes/"),
            };
            if is_fixed {
                fixed.push((name, tip));
            } else {
                tips.extend(self.history_of(&name, branch)?);
            }
        }
        fixed.retain(|(_, tip)| self.separation.rewritten.contains_key(tip));
        self.separation.out_of_reach.extend(fixed.into_iter().map(|(name, _)| name));
        Ok(tips)
    }

    /// Gives the commit that the ref `name` is then at.
    fn history_of(&mut self, name: &str, branch: &str) -> git::Result<Option<String>> {
        let (repo, store) = (self.repo, &self.baseline.store);
        let Some(tip) = repo.commit_named(name)? else { return Ok(None) };
        let mut revisions = vec![tip.clone(), format!("^{}", self.base)];
        revisions.extend(self.baseline.notes.own_commits.iter().map(|commit| format!("^{commit}")));
        // What the agent merged or rebased onto is not its own. A ref that has a commit of its own is one that it made.
        let made_here = &self.made_here;
        let first_own = repo.history(&revisions)?.into_iter().map(|(oid, _)| oid).find(|oid| made_here.contains(oid));
        let own_refs = [format!("refs/heads/{branch}"), repo.head_ref()?.unwrap_or_default()];
        revisions.extend(
            repo.tips_without(first_own.as_deref())?
                .into_iter()
                .filter(|(other, tip)| other != name && !own_refs.contains(other) && !made_here.contains(tip))
                .map(|(_, tip)| format!("^{tip}")),
        );

        let mut suspects = BTreeMap::new();
        for delta in repo.changes_in(&revisions)? {
            let is_rewritten =
                delta.after.as_ref().is_some_and(|blob| self.separation.rewritten.contains_key(&blob.oid));
            let origin = self.carried_as(&delta.path).or_else(|| is_rewritten.then(|| delta.path.clone()));
            suspects.extend(origin.map(|origin| (delta.path, origin)));
        }
        if suspects.is_empty() {
            return Ok(Some(tip));
        }

        let (mut committed, is_signed) = (store.files_of(repo, self.base)?, repo.signs_commits()?);
        let history = repo.history(&revisions)?;
        let own: BTreeSet<String> = history.iter().map(|(oid, _)| oid.clone()).collect();
        let mut last_edits = Vec::new();
        for (oid, mut commit) in history {
            // Whatever an earlier commit has is no longer private, even if the user made that one meanwhile.
            for parent in commit.parents.iter().filter(|parent| !own.contains(*parent) && *parent != self.base) {
                committed.extend(store.files_of(repo, parent)?);
            }
            let (files, mut edits) = (store.files_of(repo, &oid)?, Edits::new());
            for (path, origin) in &suspects {
                // A renamed file is judged under whichever name it has in this commit.
                if path != origin && !files.contains_key(path) {
                    continue;
                }
                let own = self.agents_version(origin, files.get(path), committed.get(origin))?;
                if own.as_ref() != files.get(path) {
                    edits.insert(path.clone(), own);
                }
            }
            let parents = commit.parents.iter().map(|parent| self.separation.rewritten.get(parent).unwrap_or(parent));
            let parents: Vec<String> = parents.cloned().collect();
            if !edits.is_empty() || parents != commit.parents {
                (commit.parents, commit.is_signed) = (parents, is_signed);
                let tree = store.tree_with(repo, Some(&oid), &edits)?;
                // A key that is out of reach must not leave the user's files on the branch.
                let made =
                    store.commit(repo, &tree, &commit).or_else(|_| store.commit(repo, &tree, &commit.unsigned()))?;
                self.separation.rewritten.entry(oid).or_insert(made);
            }
            last_edits = edits.into_iter().map(|(path, own)| (files.get(&path).cloned(), path, own)).collect();
        }
        let Some(new_tip) = self.separation.rewritten.get(&tip) else { return Ok(Some(tip)) };
        store.export(repo, &[new_tip], Some(self.base))?;
        if name == "HEAD" {
            let staged = repo.staged_files()?;
            let as_committed = last_edits.into_iter().filter(|(was, path, _)| staged.get(path) == was.as_ref());
            repo.stage(&as_committed.map(|(_, path, own)| (path, own)).collect())?;
        }
        repo.move_ref(name, &tip, new_tip, "delegate: take out the user's uncommitted changes")?;
        Ok(Some(new_tip.clone()))
    }

    fn full(&self, path: &RepoPath) -> RepoPath {
        RepoPath([self.prefix, &path.0].concat())
    }

    /// The path under which the user had changes to this file, if they had any.
    fn carried_as(&self, path: &RepoPath) -> Option<RepoPath> {
        let (baseline, full) = (self.baseline, self.full(path));
        if self.copies.contains(&full) {
            return Some(path.clone());
        }
        let old_name = self.old_names.get(&full).copied();
        let origin = [Some(&full), old_name]
            .into_iter()
            .flatten()
            .find(|path| baseline.carried().contains(*path) || baseline.scope.excludes(path))?;
        Some(RepoPath(origin.0.strip_prefix(self.prefix)?.to_vec()))
    }

    fn users_version(&self, path: &RepoPath) -> Option<Blob> {
        let (at_start, full) = (&self.baseline.at_start, self.full(path));
        at_start.blobs.get(&full).cloned().or_else(|| Some(Blob::gitlink(&at_start.submodules.get(&full)?.commit)))
    }

    /// What a commit should have instead of `mixed`, for a file that the base has as `committed`.
    fn agents_version(
        &mut self,
        path: &RepoPath,
        mixed: Option<&Blob>,
        committed: Option<&Blob>,
    ) -> git::Result<Option<Blob>> {
        let users = self.users_version(path);
        if let Some(commit) = mixed.and_then(|blob| self.separation.rewritten.get(&blob.oid)) {
            return Ok(Some(Blob::gitlink(commit)));
        }
        let own = match (mixed, users.as_ref(), committed) {
            // The commit has nothing of anybody's.
            _ if mixed == committed => return Ok(mixed.cloned()),
            // It has just what the user had.
            (_, users, _) if mixed == users => committed.cloned(),
            // Ignored, or a repository, and so without content here.
            (_, None, None) => None,
            // The agent deleted the file, or made again one that the user had deleted.
            (None, ..) | (_, None, _) => return Ok(mixed.cloned()),
            // The user had no edit that could be in it.
            (Some(mixed), users, _) if users == committed || (mixed.is_gitlink() && committed.is_some()) => {
                return Ok(Some(mixed.clone()));
            }
            (Some(mixed), Some(users), _) => {
                let merged = self.baseline.store.merge(
                    self.repo,
                    ThreeWay { ours: mixed, base: Some(users), theirs: committed },
                    "",
                )?;
                match merged.filter(|merged| !merged.has_markers).zip(committed) {
                    Some((merged, committed)) => Some(Blob {
                        mode: if mixed.mode == users.mode { committed.mode } else { mixed.mode },
                        oid: merged.oid,
                    }),
                    None => {
                        self.separation.inseparable.insert(self.full(path));
                        committed.cloned()
                    }
                }
            }
        };
        if own.as_ref() != mixed {
            self.separation.taken_out.insert(self.full(path));
        }
        Ok(own)
    }
}
