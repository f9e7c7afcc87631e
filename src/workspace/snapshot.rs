//! The uncommitted changes as git would store them, with no change to the user's index or objects.

use rustix::fs::{Access, access};

use super::survey::{Surveyed, survey_or};
use crate::files::Stamp;
use crate::git::{self, Edits, ObjectStore, Repo};
use crate::model::review::Omission;
use crate::model::{Blob, RepoPath, path_of};
use crate::prelude::*;

/// An untracked file beyond this is data, and would only fill the store.
const LARGEST_UNTRACKED: u64 = 8 << 20;

/// What differs from HEAD.
#[derive(Default)]
pub struct Differences {
    pub edits: Edits,
    pub left_out: Vec<(RepoPath, Omission)>,
}

pub fn staged(repo: &Repo) -> git::Result<Differences> {
    let (status, mut index) = (repo.status()?, repo.staged_files()?);
    let paths = status.changed.into_iter().filter(|change| change.staged != b'.').map(|change| RepoPath(change.path));
    Ok(Differences { edits: paths.map(|path| (path.clone(), index.remove(&path))).collect(), left_out: Vec::new() })
}

/// Untracked files count, but for those under `private`.
pub fn working_tree(repo: &Repo, store: &ObjectStore, private: &[PathBuf]) -> git::Result<Differences> {
    let mut found = Differences::default();
    let folder = |prefix: &[u8]| prefix.strip_suffix(b"/").map(|folder| RepoPath(folder.to_vec()));
    let repos = survey_or(repo, private, |prefix, error| {
        found.left_out.push((folder(prefix).ok_or(error)?, Omission::Unreadable));
        Ok(())
    })?;
    let Surveyed { tracked, status, .. } = &repos[0];
    let is_dirty = |inner: &&Surveyed| !inner.status.changed.is_empty() || !inner.status.untracked.is_empty();
    let dirty = repos.iter().filter(is_dirty).filter_map(|inner| folder(&inner.prefix));
    let inner = BTreeSet::from_iter(dirty.chain(status.nested.iter().cloned().map(RepoPath)));
    found.left_out.extend(inner.into_iter().map(|path| (path, Omission::InnerRepository)));

    let changed = BTreeSet::from_iter(status.changed.iter().map(|change| change.path.as_slice()));
    let in_index = tracked.iter().filter(|file| changed.contains(file.path));
    let in_index: BTreeMap<&[u8], Blob> = in_index.filter_map(|file| Some((file.path, file.blob()?))).collect();
    found.edits = changed.iter().map(|path| (RepoPath(path.to_vec()), in_index.get(path).cloned())).collect();

    let mut on_disk = Vec::new();
    for path in status.modified().chain(status.untracked.iter().map(Vec::as_slice)) {
        let (name, known) = (RepoPath(path.to_vec()), in_index.get(path));
        let stamp = super::stamp_within(&repo.root, &name);
        let stamp = stamp.filter(|stamp: &Stamp| stamp.is_content() || known.is_some_and(Blob::is_gitlink));
        let file = repo.root.join(path_of(path));
        match stamp {
            None => _ = found.edits.insert(name, None),
            Some(stamp) if known.is_none() && stamp.size > LARGEST_UNTRACKED => {
                found.left_out.push((name, Omission::TooLarge))
            }
            Some(_) if !file.is_symlink() && access(&file, Access::READ_OK).is_err() => {
                found.left_out.push((name, Omission::Unreadable))
            }
            Some(_) => on_disk.push((path, known)),
        }
    }
    let hashed = store.hash_files(repo, &on_disk)?;
    found.edits.extend(hashed.into_iter().map(|(path, blob)| (RepoPath(path), Some(blob))));
    Ok(found)
}
