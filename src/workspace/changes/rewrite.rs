//! Makes an agent's commits again without the user's uncommitted changes, as `git commit -a` puts those there. The working
//! files stay as they are, so the changes are uncommitted again.

use super::sieve::{LeftOut, Sieve, Sifted};
use super::users_files::{Origins, UsersFiles};
use crate::git::{self, ObjectStore, Repo, Tip};
use crate::model::{Blob, RepoPath};
use crate::prelude::*;

/// What else is known depends on when the commits are made again.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    /// `clean` are commits whose history is known to have nothing of the user's.
    AfterTurn { origins: &'a Origins, clean: &'a BTreeSet<String> },
    /// `earlier` is what the user's refs were at when the turn began.
    BeforePush { earlier: &'a BTreeSet<String> },
}

/// The work on one repository.
pub struct Rewrite<'a> {
    repo: &'a Repo,
    store: &'a ObjectStore,
    users: &'a UsersFiles,
    whole_worktree: &'a UsersFiles,
    made_here: BTreeSet<String>,
    fetched: BTreeSet<String>,
    /// Each ref that is to move, and what it is at.
    moves: Vec<(String, String, Remade)>,
    moment: Moment<'a>,
    /// The commit that takes the place of each, here and in submodules.
    pub rewritten: BTreeMap<String, String>,
    pub left_out: LeftOut,
    /// The refs that must keep the old commits: remote branches, and those that are checked out elsewhere.
    pub out_of_reach: Vec<String>,
}

/// A history that has been made again, so far in the store alone.
pub struct Remade {
    pub new_tip: String,
    /// How the tips differ: each file as it was, and as it is.
    files: Vec<(RepoPath, Option<Blob>, Option<Blob>)>,
}

impl<'a> Rewrite<'a> {
    /// `rewritten` is that of its submodules.
    pub fn new(
        repo: &'a Repo,
        store: &'a ObjectStore,
        users: &'a UsersFiles,
        whole_worktree: &'a UsersFiles,
        moment: Moment<'a>,
        rewritten: BTreeMap<String, String>,
    ) -> git::Result<Self> {
        let (made_here, fetched) = (repo.committed_here()?, repo.fetched_here()?);
        let (moves, left_out, out_of_reach) = Default::default();
        Ok(Self {
            repo,
            store,
            users,
            whole_worktree,
            made_here,
            fetched,
            moves,
            moment,
            rewritten,
            left_out,
            out_of_reach,
        })
    }

    /// Does so for HEAD, the run's branch, and any other branch or tag that is at a commit of the agent's. Gives where they
    /// will be after [`Rewrite::move_refs`].
    pub fn remake_refs(&mut self) -> git::Result<Vec<String>> {
        let (repo, own, mut tips) = (self.repo, format!("refs/heads/{}", self.users.branch), Vec::new());
        let current = repo.head_ref()?;
        if let Some(head) = repo.commit_named("HEAD")? {
            tips.push(self.remake_ref("HEAD", head.clone(), &head)?);
        }
        let (mut refs, mut fixed) = (repo.tips_without(None)?, Vec::new());
        refs.retain(|tip| Some(&tip.name) != current.as_ref());
        refs.sort_by_key(|tip| tip.name != own);
        for Tip { name, object, commit } in refs {
            let is_agents = match self.moment {
                Moment::AfterTurn { clean, .. } => {
                    (self.made_here.contains(&commit) || self.users.is_branch_of_run(&name)) && !clean.contains(&commit)
                }
                Moment::BeforePush { earlier } => !earlier.contains(&commit) && !self.fetched.contains(&commit),
            };
            if name != own && !is_agents && !self.rewritten.contains_key(&commit) {
                continue;
            }
            let is_fixed = match name.strip_prefix("refs/heads/") {
                Some(local) => name != own && repo.is_checked_out(local)?,
                None => name.starts_with("refs/remotes/"),
            };
            if is_fixed {
                fixed.push((name, commit));
            } else {
                tips.push(self.remake_ref(&name, object, &commit)?);
            }
        }
        fixed.retain(|(_, commit)| self.rewritten.contains_key(commit));
        self.out_of_reach.extend(fixed.into_iter().map(|(name, _)| name));
        Ok(tips)
    }

    fn remake_ref(&mut self, name: &str, object: String, commit: &str) -> git::Result<String> {
        let Some(remade) = self.remake(name, commit)? else { return Ok(commit.to_owned()) };
        let new_tip = remade.new_tip.clone();
        self.moves.push((name.to_owned(), object, remade));
        Ok(new_tip)
    }

    pub fn move_refs(&mut self) -> git::Result<()> {
        let repo = self.repo;
        for (name, object, Remade { new_tip, files }) in std::mem::take(&mut self.moves) {
            // Another checkout of the repository has the same branches.
            if repo.commit_named(&name)?.as_ref() == Some(&new_tip) {
                continue;
            }
            self.store.export(repo, &[&new_tip], Some(&self.users.base))?;
            if name == "HEAD" {
                let staged = repo.staged_files()?;
                let as_committed = files.into_iter().filter(|(path, was, _)| staged.get(path) == was.as_ref());
                repo.stage(&as_committed.map(|(path, _, own)| (path, own)).collect())?;
            }
            let is_annotated = !self.rewritten.contains_key(&object);
            let new = if is_annotated { repo.tag_again(&object, &new_tip)? } else { new_tip };
            repo.move_ref(&name, &object, &new, git::REMADE)?;
        }
        Ok(())
    }

    /// The revisions that select the agent's commits in the history of `tip`, which the ref `name` is at.
    fn agents_commits(&self, name: &str, tip: &str) -> git::Result<Vec<String>> {
        let Self { repo, made_here, .. } = self;
        let without = |commit: &String| format!("^{commit}");
        let mut revisions = vec![tip.to_owned(), without(&self.users.base)];
        revisions.extend(self.fetched.difference(made_here).map(without));
        let (Moment::AfterTurn { clean: known, .. } | Moment::BeforePush { earlier: known }) = self.moment;
        revisions.extend(known.iter().map(without));
        if let Moment::AfterTurn { .. } = self.moment {
            // What the agent merged or rebased onto is not its own. A ref that has a commit of its own is one that it made.
            let first_own =
                repo.history(&revisions)?.into_iter().map(|(oid, _)| oid).find(|oid| made_here.contains(oid));
            let own_refs = [name.to_owned(), repo.head_ref()?.unwrap_or_default()];
            let is_foreign = |other: &&Tip| {
                !own_refs.contains(&other.name)
                    && !self.users.is_branch_of_run(&other.name)
                    && !made_here.contains(&other.commit)
            };
            revisions.extend(
                repo.tips_without(first_own.as_deref())?.iter().filter(is_foreign).map(|it| without(&it.commit)),
            );
        }
        Ok(revisions)
    }

    /// `None` if the history of `tip` has nothing of the user's.
    pub fn remake(&mut self, name: &str, tip: &str) -> git::Result<Option<Remade>> {
        let Self { repo, store, users, whole_worktree, .. } = *self;
        let revisions = self.agents_commits(name, tip)?;
        let changes = repo.changes_in(&revisions)?;
        let origins = match self.moment {
            Moment::AfterTurn { origins, .. } => origins,
            Moment::BeforePush { .. } => &users.origins_among(repo, store, &changes)?,
        };
        let suspects = users.suspects_among(&changes, origins, &self.rewritten);
        let tainted = users.tainted_among(repo, store, whole_worktree, &changes, origins)?;
        if suspects.is_empty() && tainted.is_empty() {
            return Ok(None);
        }

        let mut sieve = Sieve::new(repo, store, users, &suspects, &tainted, origins)?;
        let (history, is_signed) = (repo.history(&revisions)?, repo.signs_commits()?);
        let own: BTreeSet<String> = history.iter().map(|(oid, _)| oid.clone()).collect();
        let mut last = Sifted::default();
        for (oid, mut commit) in history {
            let mut foreign = commit.parents.iter().filter(|it| !own.contains(*it) && **it != users.base);
            foreign.try_for_each(|parent| sieve.take_as_public(parent))?;
            let parents = Vec::from_iter(commit.parents.iter().map(|it| self.rewritten.get(it).unwrap_or(it).clone()));

            last = sieve.sift(&oid, &parents, &self.rewritten)?;
            self.left_out.files.append(&mut last.left_out.files);
            if !last.edits.is_empty() || parents != commit.parents {
                (commit.parents, commit.is_signed) = (parents, is_signed);
                let tree = store.tree_with(repo, Some(&oid), &last.edits)?;
                // A key that is out of reach must not leave the user's files on the branch.
                let made =
                    store.commit(repo, &tree, &commit).or_else(|_| store.commit(repo, &tree, &commit.unsigned()))?;
                self.rewritten.entry(oid).or_insert(made);
            }
        }
        // An edit that a later commit has undone is no loss, so only the last counts.
        let Sifted { files, edits, left_out } = last;
        self.left_out.inseparable.extend(left_out.inseparable);
        let files = edits.into_iter().map(|(path, own)| (path.clone(), files.get(&path).cloned(), own)).collect();
        Ok(self.rewritten.get(tip).map(|new| Remade { new_tip: new.clone(), files }))
    }
}
