//! Works out what one of an agent's commits should have, with nothing of the user's.

use super::users_files::{Origins, Taint, Tainted, UsersFiles};
use crate::git::{self, Edits, Files, ObjectStore, Repo, ThreeWay};
use crate::model::{Blob, RepoPath};
use crate::prelude::*;
use crate::workspace::transfers::Way;

#[derive(Default, Serialize, Deserialize)]
pub struct LeftOut {
    /// The files in which the commits had something of the user's.
    pub files: BTreeSet<RepoPath>,
    /// Those in which a last commit lacks the agent's edit too.
    pub inseparable: BTreeSet<RepoPath>,
}

/// For the commits of one history, oldest first.
pub struct Sieve<'a> {
    repo: &'a Repo,
    store: &'a ObjectStore,
    users: &'a UsersFiles,
    /// See [`UsersFiles::suspects_among`].
    suspects: &'a Origins,
    tainted: &'a Tainted,
    renames: &'a Origins,
    /// All that those name.
    paths: Vec<&'a RepoPath>,
    at_base: Files,
    /// See [`Sieve::take_as_public`].
    committed: Files,
}

#[derive(Default)]
pub struct Sifted {
    /// The files in question, as the commit has them.
    pub files: Files,
    pub edits: Edits,
    pub left_out: LeftOut,
}

impl<'a> Sieve<'a> {
    pub fn new(
        repo: &'a Repo,
        store: &'a ObjectStore,
        users: &'a UsersFiles,
        suspects: &'a Origins,
        tainted: &'a Tainted,
        renames: &'a Origins,
    ) -> git::Result<Self> {
        let sources = tainted.values().flat_map(BTreeMap::values).flatten().flat_map(|taint| &taint.from);
        let paths = BTreeSet::from_iter(suspects.keys().chain(suspects.values()).chain(tainted.keys()).chain(sources));
        let paths = Vec::from_iter(paths);
        let at_base = store.files_among(repo, &users.base, &paths)?;
        Ok(Self { repo, store, users, suspects, tainted, renames, paths, at_base, committed: Files::new() })
    }

    /// Whatever a `commit` has that is not to be made again is no longer private, even if the user made that one meanwhile.
    pub fn take_as_public(&mut self, commit: &str) -> git::Result<()> {
        self.committed.extend(self.store.files_among(self.repo, commit, &self.paths)?);
        Ok(())
    }

    /// A file that is held back stays as the new `parents` have it. `rewritten` has the new commits of submodules.
    pub fn sift(&self, commit: &str, parents: &[String], rewritten: &BTreeMap<String, String>) -> git::Result<Sifted> {
        let mut sifted = Sifted { files: self.store.files_among(self.repo, commit, &self.paths)?, ..Sifted::default() };
        self.take_out_edits(&mut sifted, rewritten)?;
        self.hold_back_transfers(&mut sifted, parents)?;
        Ok(sifted)
    }

    fn take_out_edits(&self, sifted: &mut Sifted, rewritten: &BTreeMap<String, String>) -> git::Result<()> {
        let Sifted { files, edits, left_out } = sifted;
        // A renamed file is judged under whichever name it has in this commit.
        for (path, origin) in self.suspects.iter().filter(|(path, origin)| path == origin || files.contains_key(*path))
        {
            let mixed = files.get(path);
            let own = if let Some(commit) = mixed.and_then(|blob| rewritten.get(&blob.oid)) {
                Some(Blob::gitlink(commit))
            } else {
                let public =
                    self.public_version(origin, mixed, self.at_base.get(origin), self.committed.get(origin))?;
                self.agents_version(origin, mixed, public, left_out)?
            };
            if own.as_ref() != mixed {
                edits.insert(path.clone(), own);
            }
        }
        Ok(())
    }

    fn hold_back_transfers(&self, sifted: &mut Sifted, parents: &[String]) -> git::Result<()> {
        let (Sifted { files, edits, left_out }, mut held) = (sifted, BTreeSet::new());
        for (path, versions) in self.tainted {
            let blob = files.get(path).filter(|blob| self.committed.get(path) != Some(blob));
            for Taint { from, way } in blob.and_then(|blob| versions.get(&blob.oid)).into_iter().flatten() {
                if !from.as_ref().map_or(Ok(false), |from| self.is_committed_since(from))? {
                    held.insert(path);
                    // With half of a move, the commit would lose the committed lines that went along.
                    held.extend(from.iter().filter(|_| *way == Way::Move));
                }
            }
        }
        let names = |path| [path, self.renames.get(path).unwrap_or(path)];
        let paths = Vec::from_iter(held.iter().copied().flat_map(names));
        let before = if held.is_empty() { Files::new() } else { self.files_of_parents(parents, &paths)? };
        for path in held {
            let version = names(path).iter().find_map(|name| before.get(*name));
            if version != files.get(path) {
                left_out.files.insert(path.clone());
                left_out.inseparable.insert(path.clone());
                edits.insert(path.clone(), version.cloned());
            }
        }
        Ok(())
    }

    /// Of a merge, as it would have made them. Where it would conflict, what is merged in counts, being other people's.
    fn files_of_parents(&self, parents: &[String], paths: &[&RepoPath]) -> git::Result<Files> {
        let Self { repo, store, .. } = self;
        let files_of =
            |commit: Option<&String>| commit.map_or(Ok(Files::new()), |commit| store.files_among(repo, commit, paths));
        let mut files = files_of(parents.first())?;
        for other in parents.iter().skip(1) {
            let (base, theirs) =
                (files_of(store.merge_base(repo, &parents[0], other)?.as_ref())?, files_of(Some(other))?);
            for &path in paths.iter().filter(|path| base.get(**path) != theirs.get(**path)) {
                let Some(new) = theirs.get(path) else {
                    files.remove(path);
                    continue;
                };
                let merge = |ours| store.merge(repo, ThreeWay { ours, base: base.get(path), theirs: Some(new) }, "");
                let merged = files.get(path).map_or(Ok(None), merge)?.filter(|merged| !merged.has_markers);
                files.insert(
                    path.clone(),
                    merged.map_or(new.clone(), |merged| Blob { mode: new.mode, oid: merged.oid }),
                );
            }
        }
        Ok(files)
    }

    /// Whether the user's edit of this file has become public.
    fn is_committed_since(&self, path: &RepoPath) -> git::Result<bool> {
        let Some((later, users)) = self.committed.get(path).zip(self.users.version(path)) else { return Ok(false) };
        self.store.has_change(self.repo, Some(later), self.at_base.get(path), Some(users))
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
        &self,
        path: &RepoPath,
        mixed: Option<&Blob>,
        public: Option<&Blob>,
        left_out: &mut LeftOut,
    ) -> git::Result<Option<Blob>> {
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
                left_out.inseparable.extend(own.is_none().then(|| path.clone()));
                own.or(public.cloned())
            }
        };
        left_out.files.extend((own.as_ref() != mixed).then(|| path.clone()));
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
