//! Writes a plan into the working tree: all of it or, after an error, none.
//!
//! Each file is replaced by one rename, with content that already has the user's edits. The caller records a
//! [`Draft`] before it is put in place, so that not even a kill can lose anything.

use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::fs::FileType;

use super::{Plan, submodules};
use crate::files::{Stamp, remove};
use crate::git;
use crate::model::{Delta, RepoPath};
use crate::prelude::*;
use crate::workspace::paths::{case_twins, is_spelled_so, prune_folders, stamp_within};
use crate::workspace::{Bench, make_way};

/// Beside its place, a file on its way to another file system.
const IN_TRANSIT: &str = ".delegate-draft";

/// A plan whose new files are ready, in a staging folder that goes with this.
pub struct Draft<'a> {
    /// What will change, byte for byte.
    pub deltas: Vec<Delta>,
    plan: &'a Plan<'a>,
    root: &'a Path,
    new: PathBuf,
    old: PathBuf,
    /// Each path that was changed, with where its earlier file is kept.
    done: Vec<(&'a RepoPath, Option<PathBuf>)>,
}

/// Why a draft is not in place.
pub struct NotWritten {
    pub cause: io::Error,
    /// Otherwise some of the files are new.
    pub is_rolled_back: bool,
}

impl Plan<'_> {
    /// `staging` is a folder of ours in the checkout, which nobody else is using.
    pub fn draft(&self, staging: &Path) -> git::Result<Draft<'_>> {
        let (Bench { repo, store, .. }, new, old) = (self.merge.bench, staging.join("new"), staging.join("old"));
        let mut draft = Draft { deltas: Vec::new(), plan: self, root: &repo.root, new, old, done: Vec::new() };
        for folder in [&draft.new, &draft.old] {
            remove(folder).and_then(|()| fs::create_dir_all(folder))?;
        }
        let (exact, others): (Vec<_>, Vec<_>) = self.merge.written().partition(|(path, _)| self.exact.contains(*path));
        if !others.is_empty() {
            let files = others.into_iter().map(|(path, blob)| (path.0.as_slice(), blob));
            store.check_out(&repo.clone().writing_to(&draft.new), files, &draft.new)?;
        }
        store.write_exactly(repo, &exact, &draft.new)?;

        let written: Vec<&RepoPath> = self.merge.written().map(|(path, _)| path).collect();
        written.iter().try_for_each(|path| draft.finish(path))?;
        let replaced: Vec<&RepoPath> = self.merge.edits.keys().filter(|path| self.stamps.contains_key(*path)).collect();
        let mut before: BTreeMap<_, _> =
            replaced.iter().copied().zip(store.hash_exactly(repo, &repo.root, &replaced)?).collect();
        for (path, after) in written.iter().copied().zip(store.hash_exactly(repo, &draft.new, &written)?) {
            let is_moved = |old: &&RepoPath| !before.contains_key(path) && self.merge.edits.get(*old) == Some(&None);
            let renamed_from = self.merge.old_names.get(path).filter(is_moved).cloned();
            let before = before.remove(renamed_from.as_ref().unwrap_or(path));
            draft.deltas.push(Delta { renamed_from, ..Delta::new(path.clone(), before, Some(after)) });
        }
        draft.deltas.extend(before.into_iter().map(|(path, blob)| Delta::new(path.clone(), Some(blob), None)));
        Ok(draft)
    }
}

impl<'a> Draft<'a> {
    /// `workspace` is where the agent worked. Gives what could not be done to submodules.
    pub fn put_in_place(mut self, workspace: &Path) -> Result<Vec<String>, NotWritten> {
        self.write_all().map_err(|cause| NotWritten { cause, is_rolled_back: self.roll_back().is_ok() })?;
        Ok(submodules::carry_out(&self.plan.merge.bench.repo, &self.plan.submodules, workspace))
    }

    fn write_all(&mut self) -> io::Result<()> {
        let merge = &self.plan.merge;
        // A renamed file gets its new name before it loses the old one, unless the old one is in the way.
        let folders: BTreeSet<&[u8]> = merge.written().flat_map(|(path, _)| path.folders()).collect();
        let twins = case_twins(&Vec::from_iter(merge.written().map(|(path, _)| path.0.as_slice())), merge.deleted());
        let is_in_the_way = |path: &&RepoPath| {
            let is_under_a_file = path.folders().any(|folder| matches!(merge.edits.get(folder), Some(Some(_))));
            twins.contains(path) || folders.contains(path.0.as_slice()) || is_under_a_file
        };
        let (first, last): (Vec<_>, Vec<_>) = merge.deleted().partition(is_in_the_way);
        for path in first.into_iter().chain(merge.written().map(|(path, _)| path)).chain(last) {
            self.change(path).map_err(|cause| io::Error::new(cause.kind(), format!("{path}: {cause}")))?;
        }
        Ok(())
    }

    /// A file that replaces one of the user's keeps its permissions, and is on disk before it does.
    fn finish(&self, path: &RepoPath) -> io::Result<()> {
        let (draft, is_file) = (self.new.join(path), |stamp: &Stamp| stamp.kind() == FileType::RegularFile);
        let existing = self.plan.stamps.get(self.plan.merge.old_names.get(path).unwrap_or(path));
        let (Some(existing), Some(drafted)) = (existing, Stamp::at(&draft).filter(is_file)) else { return Ok(()) };
        let file = File::open(&draft)?;
        if is_file(existing) {
            let mode = match (existing.mode & 0o100 != 0, drafted.mode & 0o100 != 0) {
                (false, true) => existing.mode | (existing.mode & 0o444) >> 2,
                (true, false) => existing.mode & !0o111,
                _ => existing.mode,
            };
            file.set_permissions(fs::Permissions::from_mode(mode & 0o777))?;
        }
        file.sync_data()
    }

    fn change(&mut self, path: &'a RepoPath) -> io::Result<()> {
        let (on_disk, kept) = (self.root.join(path), self.old.join(path));
        let now = stamp_within(self.root, path).filter(|stamp| stamp.kind() != FileType::Directory);
        // For a moment, a file system that ignores case may still find a deleted file under its other spelling.
        let now = now.filter(|_| self.plan.stamps.contains_key(path) || is_spelled_so(self.root, path));
        // Our own link to another name of the same file would change its ctime.
        let essence = |stamp: &Stamp| Stamp { ctime: (0, 0), ..*stamp };
        if now.as_ref().map(essence) != self.plan.stamps.get(path).map(essence) {
            return Err(io::Error::other("it changed while the merge was being worked out"));
        }
        if now.is_some() {
            make_way(&self.old, path)?;
            fs::hard_link(&on_disk, &kept).or_else(|_| duplicate(&on_disk, &kept))?;
        }
        self.done.push((path, now.map(|_| kept)));
        if self.plan.merge.edits[path].is_none() {
            fs::remove_file(on_disk)?;
            prune_folders(self.root, path);
            return Ok(());
        }
        make_way(self.root, path)?;
        remove_empty_folders(&on_disk)?;
        replace(&self.new.join(path), &on_disk)
    }

    fn roll_back(&mut self) -> io::Result<()> {
        while let Some((path, kept)) = self.done.pop() {
            let (on_disk, now) = (self.root.join(path), stamp_within(self.root, path));
            let essence = |stamp: &Stamp| (stamp.inode, stamp.size, stamp.mtime);
            match kept {
                // The step that failed may have left the file as it was.
                Some(_) if now.as_ref().map(essence) == self.plan.stamps.get(path).map(essence) => {}
                Some(kept) => make_way(self.root, path).and_then(|()| replace(&kept, &on_disk))?,
                None => {
                    now.filter(Stamp::is_content).map_or(Ok(()), |_| fs::remove_file(on_disk))?;
                    prune_folders(self.root, path);
                }
            }
        }
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // The next draft removes what this cannot.
        let _ = (remove(&self.new), remove(&self.old));
    }
}

/// In one step, even into a folder on which something else is mounted.
fn replace(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let beside = to.with_file_name(IN_TRANSIT);
            let moved = remove(&beside).and_then(|()| duplicate(from, &beside)).and_then(|()| fs::rename(&beside, to));
            moved.inspect_err(|_| drop(remove(&beside)))
        }
        moved => moved,
    }
}

fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    match fs::read_link(from) {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).and_then(|_| File::open(to)?.sync_data()),
    }
}

/// Fails on anything but folders with nothing in them.
fn remove_empty_folders(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(());
    }
    fs::read_dir(path)?.try_for_each(|entry| remove_empty_folders(&entry?.path()))?;
    fs::remove_dir(path)
}
