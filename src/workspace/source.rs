//! The folder that the user works in.

use crate::git::Repo;
use crate::host::Host;
use crate::input::refuse_windows_path;
use crate::model::{GitDirs, Source};
use crate::prelude::*;

/// The checkout around `cwd`, or around the current folder.
pub fn locate(cwd: Option<&Path>) -> Result<Source> {
    let asked = cwd.unwrap_or(Path::new("."));
    refuse_windows_path(asked)?;
    let unusable = |problem: &dyn std::fmt::Display| {
        let name = cwd.map_or_else(|| "the current folder".to_owned(), |cwd| cwd.display().to_string());
        err!(InvalidCwd, "cannot work in {name}: {problem}").hint("Give --cwd an existing folder.")
    };
    let folder = asked.canonicalize().map_err(|cause| unusable(&cause))?;
    if !folder.is_dir() {
        return Err(unusable(&"it is not a folder"));
    }
    let repo = checkout_around(&folder).map(|repo| repo.dirs());
    let root = repo.as_ref().map_or_else(|| folder.clone(), |repo| repo.root.clone());
    if repo.iter().flat_map(GitDirs::written_by_commits).chain([root.clone()]).any(|path| path.to_str().is_none()) {
        return Err(unusable(&"its path is not UTF-8, which harnesses and JSON both need"));
    }
    let started_in = folder.strip_prefix(&root).ok().and_then(Path::to_str).unwrap_or_default().into();
    Ok(Source { root, repo, started_in })
}

/// A bare repository has no files of its own. At its top, the user means the checkout of its default branch.
fn checkout_around(folder: &Path) -> Option<Repo> {
    match Repo::discover(folder) {
        Some(repo) if !repo.is_bare() => Some(repo),
        Some(bare) if bare.root == folder => Repo::default_checkout(&bare.git_dir),
        _ => Repo::default_checkout(folder),
    }
}

/// Windows git cannot read Linux paths, and says so in ways that hide the cause.
pub fn refuse_windows_git(host: &Host) -> Result<()> {
    let git = host.find_program("git").or_else(|| host.find_program("git.exe")).and_then(|git| git.canonicalize().ok());
    match git {
        Some(git)
            if git.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) && host.is_wsl() =>
        {
            Err(err!(WindowsGitInWsl, "the git on PATH is the Windows one, {}", git.display())
                .hint("Install git inside WSL, for example with `sudo apt install git`, and put it first on PATH."))
        }
        _ => Ok(()),
    }
}
