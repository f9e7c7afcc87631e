//! The folders of a run: where the user is, where the agent works, and our own.

use std::os::unix::ffi::OsStrExt;

use super::RunId;
use crate::env_vars::PWD;
use crate::host::{Host, resolve_existing};
use crate::prelude::*;
use crate::text::sha256_hex;

/// The checkout or plain folder that a run is about.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The repository's top folder, or the plain folder itself. Canonical, and valid UTF-8.
    pub root: PathBuf,
    pub repo: Option<GitDirs>,
    /// Where the user was, relative to `root`.
    pub started_in: PathBuf,
}

/// A working tree and its git directories.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitDirs {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
}

impl GitDirs {
    /// The folders that a commit writes to.
    pub fn written_by_commits(&self) -> Vec<PathBuf> {
        let mut dirs = vec![self.common_dir.clone(), self.git_dir.clone()];
        dirs.dedup();
        dirs
    }
}

impl Source {
    /// The folder that all checkouts of its project have in common, and that moves when the project does.
    pub fn project_root(&self) -> &Path {
        match &self.repo {
            Some(repo) if repo.common_dir.ends_with(".git") => repo.common_dir.parent().unwrap_or(&repo.common_dir),
            Some(repo) => &repo.common_dir,
            None => &self.root,
        }
    }

    /// Git's name for a linked worktree, which stays when that is moved. Empty for any other.
    pub fn checkout_name(&self) -> String {
        let linked = self.repo.as_ref().filter(|repo| repo.git_dir != repo.common_dir);
        linked.and_then(|repo| repo.git_dir.file_name()).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The ways in which a prompt might spell the root: as it is, from `~`, or through the shell's symlinks.
    pub fn spellings(&self, host: &Host) -> Vec<PathBuf> {
        let under_home = self.root.strip_prefix(&host.home).ok().filter(|rest| *rest != Path::new(""));
        let from_home = under_home.map(|rest| Path::new("~").join(rest));
        let as_entered = host.var(PWD).map(Path::new).filter(|pwd| pwd.is_absolute()).and_then(|pwd| {
            pwd.ancestors()
                .find(|folder| *folder != self.root && folder.canonicalize().is_ok_and(|real| real == self.root))
        });
        [Some(self.root.clone()), from_home, as_entered.map(Path::to_owned)].into_iter().flatten().collect()
    }

    /// A home folder or a whole disk, which nobody means to have copied or listed.
    pub fn is_everything(&self, host: &Host) -> bool {
        self.repo.is_none() && resolve_existing(&host.home).starts_with(&self.root)
    }

    /// Where untracked files are never copied from: our own folders and, in a repository that holds the home
    /// folder, the dotfiles there, among which are the user's keys.
    pub fn private_paths(&self, host: &Host, scratch: &Scratch) -> Vec<PathBuf> {
        let home = Some(resolve_existing(&host.home)).filter(|home| home.starts_with(&self.root));
        let entries = home.and_then(|home| home.read_dir().ok()).into_iter().flatten().flatten();
        let dotfiles = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
        let ours = [host.cache.clone(), host.stores.clone(), scratch.temp.clone()];
        dotfiles.map(|entry| entry.path()).chain(ours).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Placement {
    InPlace,
    /// A throwaway copy of the source.
    Copy,
    EmptyFolder,
    Worktree(Worktree),
}

/// How a worktree was made. Its folder's and branch's names follow from this, so a record cannot name others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub label: String,
    /// The run that made it.
    pub owner: RunId,
    pub base_commit: String,
    /// The source's HEAD at the time.
    pub source_commit: String,
    pub source_ref: Option<String>,
    /// From `--name`. No other worktree of the project has ever had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_name: Option<String>,
}

impl Worktree {
    pub fn name(&self) -> String {
        format!("{}-{}", self.label, self.owner.short())
    }

    pub fn branch(&self) -> String {
        format!("delegate/{}", self.branch_name.clone().unwrap_or_else(|| self.name()))
    }

    pub fn path(&self, data_home: &Path, repo: &GitDirs) -> PathBuf {
        data_home.join(&sha256_hex(repo.common_dir.as_os_str().as_bytes())[..12]).join(self.name())
    }

    /// Uncommitted changes are changes to HEAD, and would mean something else on another commit.
    pub fn carries_changes(&self) -> bool {
        self.base_commit == self.source_commit
    }
}

/// A run's private folders, which last exactly as long as its supervisor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scratch {
    /// In the user's cache: a shared `/tmp` would let others plant config in the parents of a workspace.
    pub root: PathBuf,
    /// The child's TMPDIR.
    pub temp: PathBuf,
}

impl Scratch {
    /// A link to the folder of the agent's `git`, if it has one of ours.
    pub fn git_wrapper(&self) -> PathBuf {
        self.root.join("git-wrapper")
    }

    /// Holds the safe copy, beside what is needed to reuse it.
    pub fn copy_slot(&self) -> PathBuf {
        self.root.join("copy")
    }

    pub fn call_dir(&self) -> PathBuf {
        self.root.join("call")
    }

    /// For the prompt file and the harness's settings.
    pub fn files(&self) -> PathBuf {
        self.root.join("files")
    }

    /// What the commands inside the run may know of it.
    pub fn description(&self) -> PathBuf {
        self.root.join("spec.json")
    }

    /// The limits of a `delegate` that its agent starts.
    pub fn enclosure(&self) -> PathBuf {
        self.root.join("enclosure.json")
    }

    /// The FIFO through which control messages reach the supervisor.
    pub fn control(&self) -> PathBuf {
        self.root.join("control")
    }
}
