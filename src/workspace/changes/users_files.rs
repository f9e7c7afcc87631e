//! What must stay out of an agent's commits, and where in them it has ended up.

use super::Baseline;
use crate::files::read_plain_bytes;
use crate::git::{self, Edits, Files, ObjectStore, Repo};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::transfers::{Fate, Search, Way};

/// Of one of a worktree's repositories. Paths are from its top.
#[derive(Serialize, Deserialize)]
pub struct UsersFiles {
    /// The worktree's, in full.
    pub top: RepoPath,
    /// From there to the repository, with a final slash.
    pub prefix: RepoPath,
    /// The run's.
    pub branch: String,
    /// The commit that the worktree began at.
    pub base: String,
    /// `None` for one that they had deleted, or that was not saved.
    pub uncommitted: Edits,
    /// Ignored files and folders.
    pub lent: BTreeSet<RepoPath>,
}

/// For each file that the agent made by renaming another, the old name.
pub type Origins = BTreeMap<RepoPath, RepoPath>;

/// By their paths, and then by their ids: the versions of files that have lines from another file of the user's.
pub type Tainted = BTreeMap<RepoPath, BTreeMap<String, Vec<Taint>>>;

pub struct Taint {
    /// `None` for a file outside this repository.
    pub from: Option<RepoPath>,
    pub way: Way,
}

impl Baseline {
    /// Of the repository at `prefix`. `None` if it is the agent's own, or the run has no branch.
    pub(super) fn users_files(&self, prefix: &[u8]) -> Option<UsersFiles> {
        let Self { scope, at_start, repo, .. } = self;
        let branch = scope.branch.clone()?;
        let base = match prefix.strip_suffix(b"/") {
            Some(folder) => &at_start.submodules.get(folder)?.commit,
            None => self.base_commit()?,
        };
        let version = |path: &RepoPath| {
            at_start.blobs.get(path).cloned().or_else(|| Some(Blob::gitlink(&at_start.submodules.get(path)?.commit)))
        };
        Some(UsersFiles {
            top: RepoPath(repo.root.as_os_str().as_encoded_bytes().to_vec()),
            prefix: RepoPath(prefix.to_vec()),
            branch,
            base: base.to_owned(),
            uncommitted: self
                .carried()
                .iter()
                .filter_map(|path| Some((inside(prefix, path)?, version(path))))
                .collect(),
            lent: scope.excluded.iter().filter_map(|path| inside(prefix, path)).collect(),
        })
    }
}

impl UsersFiles {
    pub fn root(&self) -> PathBuf {
        self.top.as_ref().join(&self.prefix)
    }

    fn includes(&self, path: &RepoPath) -> bool {
        self.uncommitted.contains_key(path)
            || self.lent.contains(path)
            || path.folders().any(|up| self.lent.contains(up))
    }

    pub fn version(&self, path: &RepoPath) -> Option<&Blob> {
        self.uncommitted.get(path)?.as_ref()
    }

    fn versions(&self) -> impl Iterator<Item = (&RepoPath, &Blob)> {
        self.uncommitted.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)))
    }

    /// Whether the ref is the run's branch, or one on which other commits of its agents are kept.
    pub fn is_branch_of_run(&self, name: &str) -> bool {
        let rest = name.strip_prefix("refs/heads/").and_then(|name| name.strip_prefix(&self.branch));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// For each file of these changes that the user had edited, or that is a submodule whose commits were `rewritten`: the
    /// path under which the user had it.
    pub fn suspects_among(
        &self,
        changes: &[Delta],
        origins: &Origins,
        rewritten: &BTreeMap<String, String>,
    ) -> Origins {
        let suspect = |Delta { path, after, .. }: &Delta| {
            let is_remade_submodule = after.as_ref().is_some_and(|blob| rewritten.contains_key(&blob.oid));
            let mut names = [Some(path), origins.get(path)].into_iter().flatten();
            Some((path.clone(), names.find(|name| is_remade_submodule || self.includes(name))?.clone()))
        };
        changes.iter().filter_map(suspect).collect()
    }

    /// Of each stash that the run has made: these `paths`, and maybe others.
    pub fn stashes(&self, repo: &Repo, store: &ObjectStore, paths: &[&RepoPath]) -> git::Result<Vec<Files>> {
        let in_stash = |stash: &String| {
            // With `-u` or `-a`, a stash has the untracked files in a third parent.
            let untracked = store.files_among(repo, &format!("{stash}^3"), paths).unwrap_or_default();
            Ok(store.files_among(repo, stash, paths)?.into_iter().chain(untracked).collect())
        };
        repo.stashes_of(&self.branch)?.iter().map(in_stash).collect()
    }

    /// The renames among the `changes` of some commits, with no capture to go by.
    pub fn origins_among(&self, repo: &Repo, store: &ObjectStore, changes: &[Delta]) -> git::Result<Origins> {
        let added =
            changes.iter().filter(|delta| delta.before.is_none() && !self.uncommitted.contains_key(&delta.path));
        let added = Vec::from_iter(added.filter_map(|delta| Some((delta.path.0.as_slice(), delta.after.as_ref()?))));
        let gone = self.versions().filter(|(path, _)| repo.root.join(path).symlink_metadata().is_err());
        let gone = Vec::from_iter(gone.map(|(path, blob)| (path.0.as_slice(), blob)));
        if added.is_empty() || gone.is_empty() {
            return Ok(Origins::new());
        }
        Ok(origins(&store.compare(repo, gone, added)?, b""))
    }

    /// Among the `changes` of some commits.
    pub fn tainted_among(
        &self,
        repo: &Repo,
        store: &ObjectStore,
        whole_worktree: &Self,
        changes: &[Delta],
        origins: &Origins,
    ) -> git::Result<Tainted> {
        // A file that was only lent is taken out whole.
        let own =
            changes.iter().filter(|delta| !self.includes(&delta.path) || self.uncommitted.contains_key(&delta.path));
        let versions = own.filter_map(|delta| Some((&delta.path, delta.after.as_ref()?)));
        let versions = BTreeMap::from_iter(versions.map(|(path, blob)| ((path, &blob.oid), blob)));
        if versions.is_empty() || whole_worktree.versions().next().is_none() {
            return Ok(Tainted::new());
        }
        let paths =
            Vec::from_iter(self.uncommitted.keys().chain(changes.iter().map(|it| &it.path)).chain(origins.values()));
        let at_base = store.files_among(repo, &self.base, &paths)?;

        // The search goes by paths from the top of the worktree, as lines may have crossed into a submodule.
        let full = |path: &RepoPath| RepoPath([&self.prefix.0[..], &path.0].concat());
        let as_written = |((path, _), blob): ((&RepoPath, _), &Blob)| {
            let origin = origins.get(path);
            let found = self.version(origin.unwrap_or(path)).or(at_base.get(origin.unwrap_or(path)));
            Delta { renamed_from: origin.map(full), ..Delta::new(full(path), found.cloned(), Some(blob.clone())) }
        };
        let written = Vec::from_iter(versions.into_iter().map(as_written));
        let originals: Files = whole_worktree.versions().map(|(path, blob)| (path.clone(), blob.clone())).collect();
        let mut public = if self.prefix.0.is_empty() {
            Files::new()
        } else {
            store.files_among(repo, &whole_worktree.base, &Vec::from_iter(originals.keys()))?
        };
        public.extend(at_base.into_iter().map(|(path, blob)| (full(&path), blob)));
        let stashes = self.stashes(repo, store, &Vec::from_iter(self.uncommitted.keys()))?;
        let fate = |path: &RepoPath| {
            let text = read_plain_bytes(&self.top.as_ref().join(path)).unwrap_or_default();
            let stashed =
                inside(&self.prefix.0, path).and_then(|path| stashes.iter().find_map(|files| files.get(&path)));
            // What is only put aside has not been moved.
            let is_aside = stashed.is_some() && store.text_of(repo, public.get(path))?.as_ref() == Some(&text);
            Ok(Fate::Text(if is_aside { store.text_of(repo, stashed)?.unwrap_or_default() } else { text }))
        };

        let base = Some(whole_worktree.base.as_str());
        let search = Search { originals: &originals, public: &public, base, written: &written, fate: &fate };
        let mut tainted = Tainted::new();
        for found in search.run(repo, store)? {
            if let Some((path, blob)) = inside(&self.prefix.0, &found.to.path).zip(found.to.after.as_ref()) {
                let taint = Taint { from: inside(&self.prefix.0, found.from), way: found.way };
                tainted.entry(path).or_default().entry(blob.oid.clone()).or_default().push(taint);
            }
        }
        Ok(tainted)
    }
}

/// Within the repository at `prefix`, and by paths from its top.
pub fn origins(deltas: &[Delta], prefix: &[u8]) -> Origins {
    let origin = |delta: &Delta| inside(prefix, &delta.path).zip(inside(prefix, delta.renamed_from.as_ref()?));
    deltas.iter().filter_map(origin).collect()
}

fn inside(prefix: &[u8], path: &RepoPath) -> Option<RepoPath> {
    Some(RepoPath(path.0.strip_prefix(prefix)?.to_vec()))
}
