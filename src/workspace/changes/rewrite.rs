//! Makes an agent's commits again without the user's uncommitted changes, as `git commit -a` puts those there. The working
//! files stay as they are, so the changes are uncommitted again.

use super::users_files::{Origins, Taint, Tainted, UsersFiles};
use crate::git::{self, Edits, Files, ObjectStore, Repo, ThreeWay, Tip};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::transfers::Way;

#[derive(Default, Serialize, Deserialize)]
pub struct LeftOut {
    /// The files in which the commits had something of the user's.
    pub files: BTreeSet<RepoPath>,
    /// Those in which a last commit lacks the agent's edit too.
    pub inseparable: BTreeSet<RepoPath>,
}

/// What else is known depends on when the commits are made again.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    /// `judged` are where earlier turns left the refs. Their commits are looked at again, as this turn may have made a move of
    /// what they repeated.
    AfterTurn { origins: &'a Origins, judged: &'a BTreeSet<String> },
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

/// The files in question, for one of the agent's commits.
#[derive(Clone, Copy)]
struct Versions<'a> {
    files: &'a Files,
    at_base: &'a Files,
    /// As the commits before it have them that are not to be made again.
    committed: &'a Files,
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
                Moment::AfterTurn { judged, .. } => {
                    (self.made_here.contains(&commit) || self.users.is_runs(&name)) && !judged.contains(&commit)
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
        let judged = match self.moment {
            Moment::BeforePush { earlier } => {
                return Ok(revisions.into_iter().chain(earlier.iter().map(without)).collect());
            }
            Moment::AfterTurn { judged, .. } => judged,
        };
        // What the agent merged or rebased onto is not its own. A ref that has a commit of this turn is one that it made.
        let of_this_turn =
            repo.history(&Vec::from_iter(revisions.iter().cloned().chain(judged.iter().map(without))))?;
        let first_own = of_this_turn.into_iter().map(|(oid, _)| oid).find(|oid| made_here.contains(oid));
        let own_refs = [name.to_owned(), repo.head_ref()?.unwrap_or_default()];
        let is_foreign = |other: &&Tip| {
            !own_refs.contains(&other.name) && !self.users.is_runs(&other.name) && !made_here.contains(&other.commit)
        };
        revisions
            .extend(repo.tips_without(first_own.as_deref())?.iter().filter(is_foreign).map(|it| without(&it.commit)));
        Ok(revisions)
    }

    /// For each file of these changes that the user had edited, the path under which they had it.
    fn suspects_among(&self, changes: &[Delta], origins: &Origins) -> Origins {
        let suspect = |Delta { path, after, .. }: &Delta| {
            let is_remade_submodule = after.as_ref().is_some_and(|blob| self.rewritten.contains_key(&blob.oid));
            let mut names = [Some(path), origins.get(path)].into_iter().flatten();
            Some((path.clone(), names.find(|name| is_remade_submodule || self.users.includes(name))?.clone()))
        };
        changes.iter().filter_map(suspect).collect()
    }

    /// `None` if the history of `tip` has nothing of the user's.
    pub fn remake(&mut self, name: &str, tip: &str) -> git::Result<Option<Remade>> {
        let (repo, store, base) = (self.repo, self.store, &self.users.base);
        let revisions = self.agents_commits(name, tip)?;
        let changes = repo.changes_in(&revisions)?;
        let origins = match self.moment {
            Moment::AfterTurn { origins, .. } => origins,
            Moment::BeforePush { .. } => &self.users.origins_among(repo, store, &changes)?,
        };
        let suspects = self.suspects_among(&changes, origins);
        let tainted = self.users.tainted_among(repo, store, self.whole_worktree, &changes, origins)?;
        if suspects.is_empty() && tainted.is_empty() {
            return Ok(None);
        }

        let sources = tainted.values().flat_map(BTreeMap::values).flatten().flat_map(|taint| &taint.from);
        let paths = BTreeSet::from_iter(suspects.keys().chain(suspects.values()).chain(tainted.keys()).chain(sources));
        let paths = Vec::from_iter(paths);
        let files_of = |commit: &str| store.files_among(repo, commit, &paths);
        let (at_base, is_signed) = (files_of(base)?, repo.signs_commits()?);
        let (history, mut committed, mut last_edits) = (repo.history(&revisions)?, Files::new(), Vec::new());
        let own: BTreeSet<String> = history.iter().map(|(oid, _)| oid.clone()).collect();
        let of_other_refs = std::mem::take(&mut self.left_out.inseparable);
        for (oid, mut commit) in history {
            // An edit that a later commit has undone is no loss.
            self.left_out.inseparable.clear();
            // Whatever an earlier commit has is no longer private, even if the user made that one meanwhile.
            for parent in commit.parents.iter().filter(|parent| !own.contains(*parent) && *parent != base) {
                committed.extend(files_of(parent)?);
            }
            let files = files_of(&oid)?;
            let versions = Versions { files: &files, at_base: &at_base, committed: &committed };
            let parents = commit.parents.iter().map(|parent| self.rewritten.get(parent).unwrap_or(parent));
            let parents: Vec<String> = parents.cloned().collect();
            let mut edits = self.separate(&suspects, versions)?;
            edits.extend(self.hold_back(&tainted, versions, parents.first(), origins)?);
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
        self.left_out.inseparable.extend(of_other_refs);
        Ok(self.rewritten.get(tip).map(|new| Remade { new_tip: new.clone(), files: last_edits }))
    }

    /// Takes the user's edits out of the files of a commit that are theirs, under any name.
    fn separate(&mut self, suspects: &Origins, Versions { files, at_base, committed }: Versions) -> git::Result<Edits> {
        let mut edits = Edits::new();
        // A renamed file is judged under whichever name it has in this commit.
        for (path, origin) in suspects.iter().filter(|(path, origin)| path == origin || files.contains_key(*path)) {
            let mixed = files.get(path);
            let public = self.public_version(origin, mixed, at_base.get(origin), committed.get(origin))?;
            let own = self.agents_version(origin, mixed, public)?;
            if own.as_ref() != mixed {
                edits.insert(path.clone(), own);
            }
        }
        Ok(edits)
    }

    /// Leaves as the new `parent` has them the files of a commit that have lines from another file of the user's.
    fn hold_back(
        &mut self,
        tainted: &Tainted,
        Versions { files, committed, .. }: Versions,
        parent: Option<&String>,
        origins: &Origins,
    ) -> git::Result<Edits> {
        let is_still_private =
            |taint: &&Taint| taint.from.as_ref().is_none_or(|from| committed.get(from) != self.users.version(from));
        let mut held = BTreeSet::new();
        for (path, versions) in tainted {
            let blob = files.get(path).filter(|blob| committed.get(path) != Some(blob));
            for Taint { from, way } in
                blob.and_then(|blob| versions.get(&blob.oid)).into_iter().flatten().filter(is_still_private)
            {
                held.insert(path);
                // With half of a move, the commit would lose the committed lines that went along.
                held.extend(from.iter().filter(|_| *way == Way::Move));
            }
        }
        let names = |path| [path, origins.get(path).unwrap_or(path)];
        let paths = Vec::from_iter(held.iter().copied().flat_map(names));
        let parent = parent.filter(|_| !held.is_empty());
        let before = parent.map_or(Ok(Files::new()), |parent| self.store.files_among(self.repo, parent, &paths))?;
        let mut edits = Edits::new();
        for path in held {
            let version = names(path).iter().find_map(|name| before.get(*name));
            if version != files.get(path) {
                self.left_out.files.insert(path.clone());
                self.left_out.inseparable.insert(path.clone());
                edits.insert(path.clone(), version.cloned());
            }
        }
        Ok(edits)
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
        let (Some(users), Some(first), Some(later)) = (self.users.version(path), at_base, later) else {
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
        let own = match (mixed, self.users.version(path), public) {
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
