//! The folder that the user works in.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Scratch;
use crate::env_vars::PWD;
use crate::error::{Code, Error, Result};
use crate::git::Repo;
use crate::host::{Host, resolve_existing};
use crate::input::refuse_windows_path;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The repository's top folder, or the plain folder itself. Canonical, and valid UTF-8.
    pub root: PathBuf,
    pub repo: Option<Repo>,
    /// Where the user was, relative to `root`.
    pub started_in: PathBuf,
}

impl Source {
    /// The workspace around `cwd`, or around the current folder.
    pub fn locate(cwd: Option<&Path>) -> Result<Self> {
        let asked = cwd.unwrap_or(Path::new("."));
        refuse_windows_path(asked)?;
        let unusable = |problem: &dyn std::fmt::Display| {
            let name = cwd.map_or_else(|| "the current folder".to_owned(), |cwd| cwd.display().to_string());
            Error::new(Code::InvalidCwd, format!("cannot work in {name}: {problem}"))
                .hint("Give --cwd an existing folder.")
        };
        let folder = asked.canonicalize().map_err(|cause| unusable(&cause))?;
        if !folder.is_dir() {
            return Err(unusable(&"it is not a folder"));
        }
        let repo = Repo::discover(&folder);
        let root = repo.as_ref().map_or_else(|| folder.clone(), |repo| repo.root.clone());
        if repo.iter().flat_map(Repo::git_dirs).chain([root.clone()]).any(|path| path.to_str().is_none()) {
            return Err(unusable(&"its path is not UTF-8, which harnesses and JSON both need"));
        }
        let started_in = folder.strip_prefix(&root).ok().and_then(Path::to_str).unwrap_or_default().into();
        Ok(Self { root, repo, started_in })
    }

    /// The ways in which a prompt might spell the root: as it is, from `~`, or through the shell's symlinks.
    pub fn spellings(&self, host: &Host) -> Vec<PathBuf> {
        let from_home = self
            .root
            .strip_prefix(&host.home)
            .ok()
            .filter(|rest| *rest != Path::new(""))
            .map(|rest| Path::new("~").join(rest));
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
        dotfiles.map(|entry| entry.path()).chain([host.cache.clone(), scratch.temp.clone()]).collect()
    }

    /// Windows git cannot read Linux paths, and says so in ways that hide the cause.
    pub fn refuse_windows_git(host: &Host) -> Result<()> {
        let git =
            host.find_program("git").or_else(|| host.find_program("git.exe")).and_then(|git| git.canonicalize().ok());
        match git {
            Some(git)
                if git.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) && host.is_wsl() =>
            {
                Err(Error::new(Code::WindowsGitInWsl, format!("the git on PATH is the Windows one, {}", git.display()))
                    .hint("Install git inside WSL, for example with `sudo apt install git`, and put it first on PATH."))
            }
            _ => Ok(()),
        }
    }
}
