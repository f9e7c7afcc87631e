//! Asks git about a source and every repository inside it.

use crate::git::{self, Repo, Status, TrackedFiles};
use crate::model::{MIRROR_FOLDER, Source, path_of};
use crate::prelude::*;
use crate::threads::both;

/// The top repository, a submodule, or an untracked repository nested in either.
pub struct Surveyed {
    /// From the source's root, with a trailing slash. Empty for the top one.
    pub prefix: Vec<u8>,
    pub repo: Repo,
    pub tracked: TrackedFiles,
    pub status: Status,
}

impl Surveyed {
    /// Files that `git status` was told not to look at, less those outside a sparse checkout.
    pub fn unwatched(&self) -> impl Iterator<Item = &[u8]> {
        let marked = self.tracked.iter().filter(|file| file.is_unwatched());
        let counted = marked.filter(|file| match self.repo.root.join(path_of(file.path)).symlink_metadata() {
            Ok(found) => !found.is_dir(),
            Err(_) => !file.may_be_absent(),
        });
        counted.map(|file| file.path)
    }

    pub fn full_path(&self, path: &[u8]) -> Vec<u8> {
        [&self.prefix, path].concat()
    }
}

/// The source's repository. A plain folder is lent a git directory at `spare`.
pub fn repo_of(source: &Source, spare: &Path) -> git::Result<Repo> {
    match &source.repo {
        Some(dirs) => Ok(dirs.into()),
        None => Ok(Repo::lend_to(&source.root, spare)?),
    }
}

/// Outer repositories come before those inside them. Untracked files under `ours` are left out.
pub fn survey(top: &Repo, ours: &[PathBuf]) -> git::Result<Vec<Surveyed>> {
    survey_or(top, ours, |_, error| Err(error))
}

/// Like [`survey`], but goes on without a repository that git cannot read, if `excuse` accepts its prefix.
pub fn survey_or(
    top: &Repo,
    ours: &[PathBuf],
    mut excuse: impl FnMut(&[u8], git::GitError) -> git::Result<()>,
) -> git::Result<Vec<Surveyed>> {
    let mut surveyed = Vec::new();
    let mut pending = vec![(Vec::new(), top.clone())];
    while let Some((prefix, repo)) = pending.pop() {
        let (tracked, status) = both(|| repo.tracked_files(), || status_without(&repo, ours));
        let listed = status.and_then(|status| Ok((tracked?, status)));
        let (tracked, status) = match listed {
            Ok(listed) => listed,
            Err(error) => {
                excuse(&prefix, error)?;
                continue;
            }
        };
        let submodules = tracked.iter().filter(|file| file.is_submodule()).map(|file| file.path);
        for path in submodules.chain(status.nested.iter().map(Vec::as_slice)) {
            let root = repo.root.join(path_of(path));
            // Through a symlink, it would be some other repository.
            if root.canonicalize().is_ok_and(|real| real == root)
                && let Some(inner) = repo.related(&root)
            {
                pending.push(([&prefix, path, b"/"].concat(), inner));
            }
        }
        surveyed.push(Surveyed { prefix, repo, tracked, status });
    }
    Ok(surveyed)
}

/// `git status`, less the untracked files under `ours`.
pub fn status_without(repo: &Repo, ours: &[PathBuf]) -> git::Result<Status> {
    let mut status = repo.status()?;
    // A source such as a home folder or /tmp has our own scratch space inside it.
    let inside = ours.iter().filter_map(|folder| folder.strip_prefix(&repo.root).ok());
    for folder in inside.chain([Path::new(MIRROR_FOLDER)]) {
        status.untracked.retain(|path| !path_of(path).starts_with(folder));
        status.nested.retain(|path| !path_of(path).starts_with(folder));
    }
    Ok(status)
}
