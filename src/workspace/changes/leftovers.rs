//! What a check did to untracked files never lands, so it must not be there to help the next check.

use std::time::SystemTime;

use super::Baseline;
use crate::files::{Stamp, remove};
use crate::git;
use crate::model::{Changes, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::generated::kind_of;
use crate::workspace::make_way;
use crate::workspace::paths::stamp_within;

/// In the baseline's folder.
const SET_ASIDE: &str = "set-aside";

impl Baseline {
    /// In place each run has a baseline of its own, which would take what earlier checks made for the user's.
    pub fn inherit_leftovers(&mut self, earlier: &Changes, chain_began: SystemTime) {
        self.notes.chain_began = Some(chain_began);
        for (path, stamp) in &earlier.leftovers {
            if self.at_start.untracked.contains(path) && stamp_within(&self.repo.root, path) == Some(*stamp) {
                self.notes.byproducts.insert(path.clone(), Some(*stamp));
                self.notes.inherited.insert(path.clone());
            }
        }
    }

    /// See [`Changes::leftovers`].
    pub(super) fn leftovers_in_place(&self) -> BTreeMap<RepoPath, Stamp> {
        let noted = self.notes.byproducts.iter().filter(|(path, _)| !self.scope.is_worktree && self.is_new(path));
        noted.filter_map(|(path, stamp)| Some((path.clone(), (*stamp)?))).collect()
    }

    /// Undoes what checks did, but for what is among `changes` by now. In place, files of the user's stay as they are.
    pub(super) fn clear_leftovers(&mut self, changes: &Changes) -> git::Result<()> {
        let (root, changed) = (&self.repo.root, BTreeSet::from_iter(changes.paths()));
        let is_left = |(path, stamp): &(&RepoPath, &Option<Stamp>)| {
            !changed.contains(path)
                && !self.notes.set_up.contains(*path)
                && stamp.is_none_or(|stamp| stamp.is_content())
                && stamp_within(root, path) == **stamp
                && !path.folders().chain([&*path.0]).any(|step| kind_of(&root.join(path_of(step))).is_some())
        };
        let mut originals = Vec::new();
        for (path, _) in self.notes.byproducts.iter().filter(is_left) {
            if self.is_new(path) {
                if !self.scope.is_worktree {
                    move_file(&root.join(path), &self.place_aside(path))?;
                    self.set_aside.push(path.clone());
                }
                remove(&root.join(path))?;
                self.prune_new_folders(path);
            } else if let Some(blob) = self.at_start.blobs.get(path).filter(|_| self.scope.is_worktree)
                && make_way(root, path).is_ok()
            {
                remove(&root.join(path))?;
                originals.push((path.0.as_slice(), blob));
            }
        }
        if originals.is_empty() { Ok(()) } else { self.store.check_out(&self.repo, originals, root) }
    }

    /// Call after a check. In place, a file that appeared during an earlier one may be the user's, so whatever this one
    /// has not made again comes back.
    pub fn put_back_leftovers(&mut self) -> io::Result<()> {
        for path in std::mem::take(&mut self.set_aside) {
            if make_way(&self.repo.root, &path).is_ok() && stamp_within(&self.repo.root, &path).is_none() {
                move_file(&self.place_aside(&path), &self.repo.root.join(&path))?;
            }
        }
        remove(&self.store.folder().join(SET_ASIDE))
    }

    fn place_aside(&self, path: &RepoPath) -> PathBuf {
        self.store.folder().join(SET_ASIDE).join(path)
    }

    fn is_new(&self, path: &RepoPath) -> bool {
        self.notes.inherited.contains(path) || !self.at_start.untracked.contains(path)
    }

    /// An empty folder that was there before may be one that the check needs.
    fn prune_new_folders(&self, path: &RepoPath) {
        let is_new = |folder: &PathBuf| {
            let born = folder.metadata().and_then(|found| found.created()).ok();
            born.zip(self.notes.chain_began.or(self.at_start.seen)).is_some_and(|(born, began)| born > began)
        };
        let folders = path.folders().rev().map(|folder| self.repo.root.join(path_of(folder)));
        let _ = folders.take_while(is_new).try_for_each(fs::remove_dir);
    }
}

/// The store may be on another file system.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to)?,
        Err(_) => _ = fs::copy(from, to)?,
    }
    fs::remove_file(from)
}
