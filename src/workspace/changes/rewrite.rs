//! Makes an agent's commits again without the user's uncommitted changes, as `git commit -a` puts those there. The working
//! files stay as they are, so the changes are uncommitted again.

use super::origins::{Origins, copies_among, origins};
use crate::git::{self, Edits, Files, ObjectStore, Repo, ThreeWay, Tip};
use crate::model::{Blob, Delta, RepoPath, path_of};
use crate::prelude::*;

/// What must stay out of one repository's commits. Paths are from its top.
#[derive(Serialize, Deserialize)]
pub struct UsersFiles {
    /// The run's.
    pub branch: String,
    /// The commit that the worktree began at.
    pub base: String,
    /// `None` for one that they had deleted, or that was not saved.
    pub uncommitted: Edits,
    /// Ignored files and folders.
    pub lent: BTreeSet<RepoPath>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LeftOut {
    /// The files in which the commits had something of the user's.
    pub files: BTreeSet<RepoPath>,
    /// Those from which the agent's edit had to go too.
    pub inseparable: BTreeSet<RepoPath>,
}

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
        moment: Moment<'a>,
        rewritten: BTreeMap<String, String>,
    ) -> git::Result<Self> {
        let (made_here, fetched) = (repo.committed_here()?, repo.fetched_here()?);
        let (moves, left_out, out_of_reach) = Default::default();
        Ok(Self { repo, store, users, made_here, fetched, moves, moment, rewritten, left_out, out_of_reach })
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
                Moment::AfterTurn { clean, .. } => self.made_here.contains(&commit) && !clean.contains(&commit),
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
            let own_refs =
                [name.to_owned(), format!("refs/heads/{}", self.users.branch), repo.head_ref()?.unwrap_or_default()];
            let is_foreign = |other: &&Tip| !own_refs.contains(&other.name) && !made_here.contains(&other.commit);
            revisions.extend(
                repo.tips_without(first_own.as_deref())?.iter().filter(is_foreign).map(|it| without(&it.commit)),
            );
        }
        Ok(revisions)
    }

    /// For each file of these changes that may have something of the user's, the path under which they had that.
    fn suspects_among(&self, changes: &[Delta]) -> git::Result<Origins> {
        let origins = match self.moment {
            Moment::AfterTurn { origins, .. } => origins,
            Moment::BeforePush { .. } => &self.origins_among(changes)?,
        };
        let UsersFiles { uncommitted, lent, .. } = self.users;
        let is_users = |path: &&RepoPath| {
            uncommitted.contains_key(*path) || lent.contains(*path) || path.folders().any(|up| lent.contains(up))
        };
        let suspect = |Delta { path, after, .. }: &Delta| {
            let origin = origins.get(path);
            let is_own_origin =
                origin == Some(path) || after.as_ref().is_some_and(|blob| self.rewritten.contains_key(&blob.oid));
            let origin =
                if is_own_origin { path } else { [Some(path), origin].into_iter().flatten().find(is_users)? };
            Some((path.clone(), origin.clone()))
        };
        Ok(changes.iter().filter_map(suspect).collect())
    }

    /// With no capture to go by.
    fn origins_among(&self, changes: &[Delta]) -> git::Result<Origins> {
        let (repo, uncommitted) = (self.repo, &self.users.uncommitted);
        let added = changes.iter().filter(|delta| delta.before.is_none() && !uncommitted.contains_key(&delta.path));
        let added = Vec::from_iter(added.filter_map(|delta| Some((delta.path.0.as_slice(), delta.after.as_ref()?))));
        if added.is_empty() {
            return Ok(Origins::new());
        }
        let versions = || uncommitted.iter().filter_map(|(path, blob)| Some((path.0.as_slice(), blob.as_ref()?)));
        let gone = versions().filter(|(path, _)| repo.root.join(path_of(path)).symlink_metadata().is_err());
        let deltas = self.store.compare(repo, gone, added)?;
        Ok(origins(&deltas, &copies_among(&deltas, versions().map(|(_, blob)| blob)), b""))
    }

    /// `None` if the history of `tip` has nothing of the user's.
    pub fn remake(&mut self, name: &str, tip: &str) -> git::Result<Option<Remade>> {
        let (repo, store, base) = (self.repo, self.store, &self.users.base);
        let revisions = self.agents_commits(name, tip)?;
        let suspects = self.suspects_among(&repo.changes_in(&revisions)?)?;
        if suspects.is_empty() {
            return Ok(None);
        }

        let paths = Vec::from_iter(suspects.keys().chain(suspects.values()));
        let files_of = |commit: &str| store.files_among(repo, commit, &paths);
        let (at_base, is_signed) = (files_of(base)?, repo.signs_commits()?);
        let (history, mut committed, mut last_edits) = (repo.history(&revisions)?, Files::new(), Vec::new());
        let own: BTreeSet<String> = history.iter().map(|(oid, _)| oid.clone()).collect();
        for (oid, mut commit) in history {
            // Whatever an earlier commit has is no longer private, even if the user made that one meanwhile.
            for parent in commit.parents.iter().filter(|parent| !own.contains(*parent) && *parent != base) {
                committed.extend(files_of(parent)?);
            }
            let (files, mut edits) = (files_of(&oid)?, Edits::new());
            for (path, origin) in &suspects {
                // A renamed file is judged under whichever name it has in this commit.
                if path != origin && !files.contains_key(path) {
                    continue;
                }
                let (mixed, first) = (files.get(path), at_base.get(origin));
                let public = self.public_version(origin, mixed, first, committed.get(origin))?;
                let own = self.agents_version(origin, mixed, public)?;
                if own.as_ref() != mixed {
                    edits.insert(path.clone(), own);
                }
            }
            let parents = commit.parents.iter().map(|parent| self.rewritten.get(parent).unwrap_or(parent));
            let parents: Vec<String> = parents.cloned().collect();
            if !edits.is_empty() || parents != commit.parents {
                (commit.parents, commit.is_signed) = (parents, is_signed);
                let tree = store.tree_with(repo, Some(&oid), &edits)?;
                // A key that is out of reach must not leave the user's files on the branch.
                let made =
                    store.commit(repo, &tree, &commit).or_else(|_| store.commit(repo, &tree, &commit.unsigned()))?;
                self.rewritten.entry(oid).or_insert(made);
            }
            last_edits = edits.into_iter().map(|(path, own)| (path.clone(), files.get(&path).cloned(), own)).collect();
        }
        Ok(self.rewritten.get(tip).map(|new| Remade { new_tip: new.clone(), files: last_edits }))
    }

    fn users_version(&self, path: &RepoPath) -> Option<&'a Blob> {
        self.users.uncommitted.get(path)?.as_ref()
    }

    /// The version that the user's private edit is measured from. A `later` one than the base's serves only if it has some of
    /// that edit: its other lines may be the agent's, and would clash with the agent's next edit of them.
    fn public_version<'b>(
        &self,
        path: &RepoPath,
        mixed: Option<&Blob>,
        at_base: Option<&'b Blob>,
        later: Option<&'b Blob>,
    ) -> git::Result<Option<&'b Blob>> {
        let (Some(users), Some(first), Some(later)) = (self.users_version(path), at_base, later) else {
            return Ok(later.or(at_base));
        };
        let is_beside_the_point = later != first
            && Some(later) != mixed
            && !later.is_gitlink()
            && without_edit(self.repo, self.store, later, first, users)?.as_ref() == Some(later);
        Ok(Some(if is_beside_the_point { first } else { later }))
    }

    /// What a commit should have instead of `mixed`, for a file that is known to all as `public`.
    fn agents_version(
        &mut self,
        path: &RepoPath,
        mixed: Option<&Blob>,
        public: Option<&Blob>,
    ) -> git::Result<Option<Blob>> {
        if let Some(commit) = mixed.and_then(|blob| self.rewritten.get(&blob.oid)) {
            return Ok(Some(Blob::gitlink(commit)));
        }
        let own = match (mixed, self.users_version(path), public) {
            // The commit has nothing of anybody's.
            _ if mixed == public => return Ok(mixed.cloned()),
            // It has just what the user had.
            (_, users, _) if mixed == users => public.cloned(),
            // Ignored, or a repository, and so without content here.
            (_, None, None) => None,
            // The agent deleted the file, or made again one that the user had deleted.
            (None, ..) | (_, None, _) => return Ok(mixed.cloned()),
            // The user had no edit that could be in it.
            (Some(mixed), users, _) if users == public || (mixed.is_gitlink() && public.is_some()) => {
                return Ok(Some(mixed.clone()));
            }
            (Some(mixed), Some(users), _) => {
                let own =
                    public.map_or(Ok(None), |public| without_edit(self.repo, self.store, mixed, public, users))?;
                self.left_out.inseparable.extend(own.is_none().then(|| path.clone()));
                own.or(public.cloned())
            }
        };
        self.left_out.files.extend((own.as_ref() != mixed).then(|| path.clone()));
        Ok(own)
    }
}

/// `file`, with the edit from `before` to `after` taken back. `None` if another edit is bound up with that.
pub fn without_edit(
    repo: &Repo,
    store: &ObjectStore,
    file: &Blob,
    before: &Blob,
    after: &Blob,
) -> git::Result<Option<Blob>> {
    let merged = store.merge(repo, ThreeWay { ours: file, base: Some(after), theirs: Some(before) }, "")?;
    let mode = if file.mode == after.mode { before.mode } else { file.mode };
    Ok(merged.filter(|merged| !merged.has_markers).map(|merged| Blob { mode, oid: merged.oid }))
}
