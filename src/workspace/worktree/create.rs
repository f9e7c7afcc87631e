//! Makes a worktree that is ready to work in, or leaves nothing.

use super::{carry, include};
use crate::files::{create_private_dir, remove};
use crate::git::{self, Repo};
use crate::model::{RepoPath, Worktree, path_of};
use crate::prelude::*;
use crate::text::{count, some_of};
use crate::workspace::survey::{Surveyed, survey};

pub struct Created {
    pub carried_files: usize,
    /// What `.worktreeinclude` brought.
    pub included: BTreeSet<RepoPath>,
    pub warnings: Vec<String>,
}

/// `ours` are folders of our own that may lie inside the source.
pub fn create(source: &Repo, worktree: &Worktree, path: &Path, ours: &[PathBuf]) -> Result<Created> {
    let failed = |code, cause: &dyn std::fmt::Display| {
        Error::new(code, format!("cannot make a worktree at {}: {cause}", path.display()))
            .hint("Check that `git status` works, and that the disk has room.")
    };
    let ours = [ours, path.ancestors().nth(2).map(Path::to_owned).as_slice()].concat();
    let repos = survey(source, &ours).map_err(|cause| failed(Code::DirtySourceCheckFailed, &cause))?;
    if path.symlink_metadata().is_ok() {
        return Err(failed(Code::BranchCollision, &"it exists already"));
    }
    source.create_branch(&worktree.branch(), &worktree.base_commit).map_err(|cause| {
        let hint = "Check that you can write to the repository, and that no branch is named just `delegate`.";
        err!(BranchCollision, "cannot make the branch {}: {cause}", worktree.branch()).hint(hint)
    })?;
    fill(&repos, worktree, path, &ours).map_err(|cause| {
        discard(source, worktree, path);
        failed(Code::WorktreeCreateFailed, &cause)
    })
}

fn fill(repos: &[Surveyed], worktree: &Worktree, path: &Path, ours: &[PathBuf]) -> git::Result<Created> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    let mut warnings = Vec::new();
    let top = repos[0].repo.add_worktree(path, &worktree.branch())?;
    check_out_submodules(&top, b"", repos, worktree.carries_changes(), &mut warnings)?;
    let changed: Vec<RepoPath> = repos.iter().flat_map(carry::changed_paths).collect();
    if worktree.carries_changes() {
        warnings.extend(carry::carry(repos, path)?);
    } else if !changed.is_empty() {
        let (files, names) = (count(changed.len(), "file"), some_of(&changed, 10));
        warnings.push(format!("--base is not HEAD, so your uncommitted changes to {files} stay out: {names}"));
    }
    let included = include::copy_listed(&repos[0], path, ours)?;
    Ok(Created { carried_files: if worktree.carries_changes() { changed.len() } else { 0 }, included, warnings })
}

/// Each submodule becomes a worktree of the source's own clone of it: no network is needed, and a commit made
/// there is already in the user's repository.
fn check_out_submodules(
    parent: &Repo,
    prefix: &[u8],
    repos: &[Surveyed],
    as_in_source: bool,
    warnings: &mut Vec<String>,
) -> git::Result<()> {
    if repos.len() == 1 {
        return Ok(());
    }
    for gitlink in parent.tracked_files()?.iter().filter(|file| file.is_submodule()) {
        let prefix = [prefix, gitlink.path, b"/"].concat();
        let (Some(source), Some(pinned)) = (repos.iter().find(|surveyed| surveyed.prefix == prefix), gitlink.blob())
        else {
            continue;
        };
        let wanted = source.status.head.clone().filter(|_| as_in_source).unwrap_or(pinned.oid);
        if source.repo.commit_named(&wanted)?.is_none() {
            let folder = RepoPath(prefix);
            warnings.push(format!("the submodule {folder} is empty, as its commit {wanted} has not been fetched"));
            continue;
        }
        let submodule = source.repo.add_worktree(&parent.root.join(path_of(gitlink.path)), &wanted)?;
        check_out_submodules(&submodule, &prefix, repos, as_in_source, warnings)?;
    }
    Ok(())
}

/// Takes away a worktree in which no agent has worked. What cannot be removed, `worktree gc` reports.
pub fn discard(source: &Repo, worktree: &Worktree, path: &Path) {
    let _ = remove(path);
    let _ = super::remove::unregister_everywhere(source, path);
    if let Ok(Some(tip)) = source.branch_tip(&worktree.branch()) {
        let _ = source.delete_branch(&worktree.branch(), &tip);
    }
}
