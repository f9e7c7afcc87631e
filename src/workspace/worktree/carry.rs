//! Brings the source's uncommitted changes into a fresh worktree, unstaged.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;

use rustix::fs::FileType;

use crate::files::Stamp;
use crate::git::{self, Replica, Repo};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::copy::{Inventory, PLACEHOLDER};
use crate::workspace::make_way;
use crate::workspace::paths::{prune_folders, stamp_within};
use crate::workspace::survey::Surveyed;

/// The paths that differ from HEAD, from the source's root.
pub fn changed_paths(surveyed: &Surveyed) -> impl Iterator<Item = RepoPath> {
    let changed = surveyed.status.changed.iter().map(|change| change.path.as_slice());
    let untracked = surveyed.status.untracked.iter().map(Vec::as_slice);
    changed.chain(surveyed.unwatched()).chain(untracked).map(|path| RepoPath(surveyed.full_path(path)))
}

/// Returns warnings.
pub fn carry(repos: &[Surveyed], worktree: &Path) -> git::Result<Vec<String>> {
    let source = &repos[0].repo.root;
    // A repository that is no submodule of HEAD was not checked out, so all of it is carried.
    let unborn: Vec<&Surveyed> =
        repos.iter().filter(|surveyed| Repo::at(&worktree.join(path_of(&surveyed.prefix))).is_none()).collect();
    let whole =
        unborn.iter().flat_map(|surveyed| surveyed.tracked.iter().map(|file| RepoPath(surveyed.full_path(file.path))));
    let paths: std::collections::BTreeSet<RepoPath> = repos.iter().flat_map(changed_paths).chain(whole).collect();
    if paths.is_empty() && unborn.is_empty() {
        return Ok(Vec::new());
    }
    // Only to tell where a symlink leads must the other files be looked at.
    let has_links = paths.iter().any(|path| source.join(path).is_symlink());
    let mut inventory =
        if has_links { Inventory::of_everything(source, repos)? } else { Inventory::of(source, &paths)? };
    // Deleting first clears the way where a file has become a folder, or a folder a file.
    for path in paths.iter().filter(|path| stamp_within(worktree, path).is_some_and(|stamp| Stamp::is_content(&stamp)))
    {
        fs::remove_file(worktree.join(path))?;
        prune_folders(worktree, path);
    }
    let mut unreadable = Vec::new();
    for (path, file) in paths.iter().filter_map(|path| Some((path, inventory.file(&path.0)?))) {
        make_way(worktree, path)?;
        let (from, to) = (source.join(path), worktree.join(path));
        let copied = match file.stamp.kind() {
            FileType::Symlink if file.inert => fs::write(to, PLACEHOLDER),
            FileType::Symlink => fs::read_link(from).and_then(|target| symlink(target, to)),
            _ => fs::copy(from, to).map(drop),
        };
        match copied {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => unreadable.push(path.clone()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other?,
        }
    }
    for surveyed in unborn {
        make_way(worktree, &RepoPath(surveyed.prefix.clone()))?;
        Replica::of(&surveyed.repo)?.write(worktree.join(path_of(&surveyed.prefix)).join(".git"))?;
    }
    inventory.unreadable.extend(unreadable);
    Ok(inventory.warnings())
}
