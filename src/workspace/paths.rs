//! Walking a path from a repository's root without following a symlink on the way.

use crate::files::Stamp;
use crate::model::{RepoPath, path_of};
use crate::prelude::*;

/// Makes the folders that `path` lies in under `root`, and refuses to pass through anything but a real folder.
pub fn make_way(root: &Path, path: &RepoPath) -> io::Result<()> {
    for folder in path.folders().map(|folder| root.join(path_of(folder))) {
        match fs::symlink_metadata(&folder) {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return Err(io::Error::other(format!("{} is not a real folder", folder.display()))),
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    Ok(())
}

/// What is at `path` under `root`, unless a symlink or a file lies on the way there.
pub fn stamp_within(root: &Path, path: &RepoPath) -> Option<Stamp> {
    let is_real = |folder: &[u8]| fs::symlink_metadata(root.join(path_of(folder))).is_ok_and(|found| found.is_dir());
    path.folders().all(is_real).then(|| Stamp::at(&root.join(path))).flatten()
}

/// Removes the folders that deleting `path` has left empty, as git does: all but the one that the user is in.
pub fn prune_folders(root: &Path, path: &RepoPath) {
    let current = std::env::current_dir().unwrap_or_default();
    let folders = path.folders().rev().map(|folder| root.join(path_of(folder)));
    let _ = folders.take_while(|folder| *folder != current).try_for_each(fs::remove_dir);
}
