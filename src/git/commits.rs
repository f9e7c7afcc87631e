//! Reading commits, and making them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::objects::parse_deltas;
use super::{ObjectStore, Repo, Result, fields};
use crate::files::read_plain;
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

pub struct Tip {
    pub name: String,
    /// What the ref is at, which differs from `commit` for an annotated tag.
    pub object: String,
    pub commit: String,
}

/// In a worktree's git directory: what its agents have fetched, a commit to a line.
pub(super) const FETCHED: &str = "delegate-fetched";
/// What the reflog says of a commit that takes the place of one of the agent's.
pub const REMADE: &str = "delegate: take out the user's uncommitted changes";

const IDENTITY: [&str; 6] = [
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
];

impl NewCommit {
    pub fn unsigned(&self) -> Self {
        Self { is_signed: false, ..self.clone() }
    }

    /// For one that only we and our agents see. The user may have set no name.
    pub fn ours(parent: Option<&str>, message: &str) -> Self {
        let now = format!("@{} +0000", Timestamp::now().as_second());
        let identity = ["delegate", "", &now].repeat(2).into_iter().map(Vec::from).collect();
        Self { identity, ..Self::by_user(parent, message, false) }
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

    pub fn merge_base(&self, repo: &Repo, one: &str, other: &str) -> Result<Option<String>> {
        let (output, code) = self.git(repo, &["merge-base", one, other]).run_accepting(0..=1)?;
        Ok((code == 0).then(|| String::from_utf8_lossy(output.trim_ascii_end()).into_owned()))
    }

    pub fn tree_of(&self, repo: &Repo, commit: &str) -> Result<String> {
        self.git(repo, &["rev-parse", &format!("{commit}^{{tree}}")]).line()
    }
}

impl Repo {
    /// The commits that these revisions, such as `TIP` and `^BASE`, select, each after its parents.
    pub fn history(&self, revisions: &[String]) -> Result<Vec<(String, NewCommit)>> {
        let format = "--format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B";
        let log = self.git(&["log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--date=raw", format]);
        let output = log.args(["--ignore-missing", "--stdin", "--"]).input(revisions.join("\n").into_bytes()).run()?;
        let read = |[oid, parents, identity @ .., message]: &[&[u8]; 9]| {
            let parents = String::from_utf8_lossy(parents).split_whitespace().map(str::to_owned).collect();
            let (message, identity) = (message.to_vec(), identity.map(<[u8]>::to_vec).into());
            (String::from_utf8_lossy(oid).into_owned(), NewCommit { parents, message, is_signed: false, identity })
        };
        Ok(fields(&output).collect::<Vec<_>>().as_chunks().0.iter().map(read).collect())
    }

    /// Each change to a file in such commits.
    pub fn changes_in(&self, revisions: &[String]) -> Result<Vec<Delta>> {
        Ok(parse_deltas(&self.raw_log().args(["--stdin", "--"]).input(revisions.join("\n").into_bytes()).run()?))
    }

    fn raw_log(&self) -> Git {
        let log = self
            .git(&["log", "-z", "--raw", "--no-abbrev", "--no-renames", "--format=", "--no-show-signature", "--root"]);
        log.args([
            "--full-history", "--no-follow", "--no-relative", "--ignore-submodules=none", "-m", "--ignore-missing",
        ])
    }

    /// False if it is seen, without asking git, that HEAD has stayed where the worktree was made.
    pub fn has_head_ever_moved(&self) -> bool {
        match fs::read(self.git_dir.join("logs/HEAD")) {
            Ok(log) => memchr::memchr_iter(b'\n', &log).count() > 1,
            Err(_) => self.git_dir.join("reftable").is_dir(),
        }
    }

    /// The commits that were made in this working tree, as far as its reflog says.
    pub fn committed_here(&self) -> Result<BTreeSet<String>> {
        let log =
            self.git(&["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"]).line()?;
        let is_making = |action: &str| {
            ["commit", "cherry-pick", "revert", "am", REMADE].iter().any(|verb| action.starts_with(verb))
                || action.contains(": Merge made by")
                || ["(pick)", "(reword)", "(squash)", "(fixup)", "(continue)"].iter().any(|step| action.contains(step))
        };
        Ok(log
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, action)| is_making(action))
            .map(|(oid, _)| oid.to_owned())
            .collect())
    }

    /// The branches, remote branches and tags that do not reach `commit`.
    pub fn tips_without(&self, commit: Option<&str>) -> Result<Vec<Tip>> {
        let list = self
            .git(&["for-each-ref", "--format=%(refname) %(objectname) %(*objectname)"])
            .args(commit.map(|commit| format!("--no-contains={commit}")));
        let tip = |line: &str| {
            let mut words = line.split_whitespace().map(str::to_owned);
            let (name, object) = (words.next()?, words.next()?);
            Some(Tip { name, commit: words.next().unwrap_or_else(|| object.clone()), object })
        };
        Ok(list.args(["refs/heads", "refs/remotes", "refs/tags"]).line()?.lines().filter_map(tip).collect())
    }

    /// The tips that lately came by a fetch, here or in a private git directory. A push may since have moved their refs.
    pub fn fetched_here(&self) -> Result<BTreeSet<String>> {
        let noted = read_plain(&self.git_dir.join(FETCHED)).unwrap_or_default();
        let own = fetched_in(&self.git_dir, |args| self.git(args))?;
        Ok(own.into_iter().chain(noted.lines().map(str::to_owned)).collect())
    }

    /// An annotated tag like `tag`, of another commit and with no signature.
    pub fn tag_again(&self, tag: &str, commit: &str) -> Result<String> {
        let old = self.git(&["cat-file", "tag", tag]).run()?;
        let lines =
            old.split_inclusive(|&byte| byte == b'\n').skip(2).take_while(|line| !line.starts_with(b"-----BEGIN "));
        let mut new = format!("object {commit}\ntype commit\n").into_bytes();
        new.extend(lines.flatten());
        self.git(&["mktag", "--no-strict"]).input(new).line()
    }

    /// The versions of `paths` in the commits since `base` that a ref reaches, newest first. Branches that match `except` do
    /// not count. With no paths, it gives those of every file.
    pub fn committed_versions(&self, base: Option<&str>, except: &[String], paths: &[&RepoPath]) -> Result<Vec<Delta>> {
        let log = self
            .raw_log()
            .args(except.iter().map(|pattern| format!("--exclude={pattern}")))
            .args(["--branches", "--tags", "--remotes"]);
        let log = log.args(base.map(|base| format!("^{base}"))).args(["--"]);
        Ok(parse_deltas(&log.args(paths.iter().map(|path| path_of(&path.0))).run()?))
    }

    /// False too if either is not here.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.answer(&["merge-base", "--is-ancestor", "--end-of-options", older, newer])
            .is_ok_and(|answer| answer.is_some())
    }

    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        self.answer(&["config", "--get", key])
    }

    /// As the user has set it, where our own commands set another.
    pub fn hooks_path(&self) -> Result<Option<PathBuf>> {
        let (path, code) =
            Git::as_user(&self.root, &["config", "--type=path", "--get", "core.hooksPath"]).run_accepting(0..=1)?;
        Ok((code == 0).then(|| self.root.join(path_of(path.trim_ascii_end()))))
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

    /// Moves HEAD from `commit` back to its `parent`.
    pub fn take_back_commit(&self, commit: &str, parent: Option<&str>) -> Result<()> {
        match parent {
            Some(parent) => self.move_ref("HEAD", commit, parent, "delegate: take back a commit"),
            None => self.git(&["update-ref", "-d", "HEAD", commit]).run().map(drop),
        }
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let is_odd =
            name.starts_with('-') || name.starts_with("refs/") || name.contains('\0') || ["HEAD", "@"].contains(&name);
        Ok(!is_odd && self.answer(&["check-ref-format", &format!("refs/heads/{name}")])?.is_some())
    }

    pub fn remotes(&self) -> Result<Vec<String>> {
        Ok(self.git(&["remote"]).line()?.lines().map(str::to_owned).collect())
    }
}

/// See [`Repo::fetched_here`]. `git` runs in `git_dir`.
pub(super) fn fetched_in(git_dir: &Path, git: impl Fn(&[&str]) -> Git) -> Result<Vec<String>> {
    let Some(last) = read_plain(&git_dir.join("FETCH_HEAD")) else { return Ok(Vec::new()) };
    let log = git(&["log", "--walk-reflogs", "--remotes", "-n1000", "--no-show-signature", "--format=%H %gs", "--"])
        .line()?;
    let lines = log + "\n" + &last;
    let first_words = lines
        .lines()
        .filter(|line| !line.ends_with("update by push"))
        .filter_map(|line| line.split_whitespace().next());
    Ok(first_words.filter(|word| word.bytes().all(|byte| byte.is_ascii_hexdigit())).map(str::to_owned).collect())
}
