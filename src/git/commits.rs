//! Reading commits, and making them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::objects::parse_deltas;
use super::{ObjectStore, Repo, Result, fields};
use crate::model::{Delta, RepoPath, path_of};
use crate::prelude::*;

/// All that a commit is made of, but for its tree.
#[derive(Clone, Default)]
pub struct NewCommit {
    pub parents: Vec<String>,
    pub message: Vec<u8>,
    pub is_signed: bool,
    /// The values of [`IDENTITY`]. With none, it is the user's, now.
    identity: Vec<Vec<u8>>,
}

const IDENTITY: [&str; 6] = [
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
];

impl NewCommit {
    pub fn unsigned(&self) -> Self {
        Self { is_signed: false, ..self.clone() }
    }

    pub fn by_user(parent: Option<&str>, message: &str, is_signed: bool) -> Self {
        let (parents, message) =
            (parent.into_iter().map(str::to_owned).collect(), format!("{}\n", message.trim()).into());
        Self { parents, message, is_signed, identity: Vec::new() }
    }
}

impl ObjectStore {
    pub fn commit(&self, repo: &Repo, tree: &str, commit: &NewCommit) -> Result<String> {
        let mut git = self.git(repo, &["commit-tree", if commit.is_signed { "-S" } else { "--no-gpg-sign" }]);
        for (name, value) in IDENTITY.iter().zip(&commit.identity) {
            git = git.env(name, OsStr::from_bytes(value));
        }
        let parents = commit.parents.iter().flat_map(|parent| ["-p", parent]);
        git.args(parents).args([tree]).input(commit.message.clone()).line()
    }

    pub fn tree_of(&self, repo: &Repo, commit: &str) -> Result<String> {
        self.git(repo, &["rev-parse", &format!("{commit}^{{tree}}")]).line()
    }
}

impl Repo {
    /// The commits that these arguments of `git log` select, each after its parents.
    pub fn history(&self, revisions: &[String]) -> Result<Vec<(String, NewCommit)>> {
        let format = "--format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B";
        let log = self.git(&["log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--date=raw", format]);
        let output = log.args(["--ignore-missing"]).args(revisions).args(["--"]).run()?;
        let read = |[oid, parents, identity @ .., message]: &[&[u8]; 9]| {
            let parents = String::from_utf8_lossy(parents).split_whitespace().map(str::to_owned).collect();
            let (message, identity) = (message.to_vec(), identity.map(<[u8]>::to_vec).into());
            (String::from_utf8_lossy(oid).into_owned(), NewCommit { parents, message, is_signed: false, identity })
        };
        Ok(fields(&output).collect::<Vec<_>>().as_chunks().0.iter().map(read).collect())
    }

    /// Each change to a file in such commits, newest first. If there are `paths`, only those count.
    pub fn changes_in(&self, revisions: &[String], paths: &[&RepoPath]) -> Result<Vec<Delta>> {
        let log = ["log", "-z", "--raw", "--no-abbrev", "--no-renames", "--format=", "--no-show-signature", "--root"];
        let log =
            self.git(&log).args(["--full-history", "--no-follow", "--no-relative", "--ignore-submodules=none", "-m"]);

        let output = log
            .args(["--ignore-missing"])
            .args(revisions)
            .args(["--"])
            .args(paths.iter().map(|path| path_of(&path.0)))
            .run()?;
        Ok(parse_deltas(&output))
    }

    /// False too if either is not here.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.answer(&["merge-base", "--is-ancestor", "--end-of-options", older, newer])
            .is_ok_and(|answer| answer.is_some())
    }

    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        self.answer(&["config", "--get", key])
    }

    pub fn signs_commits(&self) -> Result<bool> {
        Ok(self.answer(&["config", "--type=bool", "--get", "commit.gpgSign"])?.is_some_and(|value| value == "true"))
    }

    /// Commits `tree` on HEAD as `git commit` does, with the user's hooks and signing. `index` is a free path of ours.
    pub fn commit_as_user(&self, tree: &str, message: &str, index: &Path) -> Result<()> {
        // From the real one, so that a hook does not take the files outside a sparse checkout for deleted.
        self.copy_index(index)?;
        self.with_index(index).git(&["read-tree", "-i", "--reset", tree]).run()?;
        let commit = Git::as_user(&self.root, &["commit", "--quiet", "--file=-"]).env("GIT_INDEX_FILE", index);
        commit.input(message.into()).run().map(drop)
    }

    /// Fails if `name` is no longer at `from`.
    pub fn move_ref(&self, name: &str, from: &str, to: &str, why: &str) -> Result<()> {
        self.git(&["update-ref", "-m", why, name, to, from]).run().map(drop)
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let is_odd = name.starts_with('-') || name.contains('\0') || ["HEAD", "@"].contains(&name);
        Ok(!is_odd && self.answer(&["check-ref-format", &format!("refs/heads/{name}")])?.is_some())
    }

    pub fn remotes(&self) -> Result<Vec<String>> {
        Ok(self.git(&["remote"]).line()?.lines().map(str::to_owned).collect())
    }
}
