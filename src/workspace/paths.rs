//! Walking a path from a repository's root without following a symlink on the way.

use std::collections::HashMap;

use crate::files::{Stamp, entries};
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

/// Those of `known` that differ from one of `paths` by case alone.
pub fn case_twins<'a>(paths: &[&[u8]], known: impl Iterator<Item = &'a RepoPath>) -> BTreeSet<&'a RepoPath> {
    let fold = |path: &[u8]| String::from_utf8_lossy(path).to_lowercase();
    let (mut spellings, mut lengths) = (HashMap::<String, Vec<&[u8]>>::new(), BTreeSet::new());
    for path in paths {
        spellings.entry(fold(path)).or_default().push(path);
        lengths.insert(path.len());
    }
    let is_twin = |path: &&RepoPath| {
        spellings.get(&fold(&path.0)).is_some_and(|alike| alike.iter().any(|other| *other != path.0))
    };
    known.filter(|path| lengths.contains(&path.0.len())).filter(is_twin).collect()
}

/// Whether `path` is there under this very spelling. Some file systems find it under any.
pub fn is_spelled_so(root: &Path, path: &RepoPath) -> bool {
    let is_listed = |step: &Path| {
        step.parent()
            .is_none_or(|folder| entries(&root.join(folder)).any(|entry| Some(&*entry.file_name()) == step.file_name()))
    };
    path.as_ref().ancestors().all(is_listed)
}
