//! Writes a merge into the working tree: all of it or, after an error, none.
//!
//! Each file is replaced by one rename, with content that already has the user's edits. Whatever is replaced
//! or deleted is first kept in a staging folder, so that not even a kill can lose anything.

use std::os::unix::fs::PermissionsExt;

use rustix::fs::FileType;

use super::Merge;
use crate::files::{Stamp, remove};
use crate::git;
use crate::model::RepoPath;
use crate::prelude::*;
use crate::workspace::make_way;
use crate::workspace::paths::{prune_folders, stamp_within};

impl Merge<'_> {
    /// `staging` must be a new path on the working tree's file system.
    pub fn write(&self, staging: &Path) -> git::Result<()> {
        let (new, old) = (staging.join("new"), staging.join("old"));
        let mut writer =
            Writer { merge: self, root: &self.changeset.repo.root, new: &new, old: &old, done: Vec::new() };
        let written = fs::create_dir_all(&old).map_err(Into::into).and_then(|()| writer.write_all());
        if written.is_err()
            && let Err(cause) = writer.undo()
        {
            let problem = format!("the apply failed and could not be undone ({cause})");
            return Err(io::Error::other(format!("{problem}; your earlier files are in {}", old.display())).into());
        }
        // Nothing of the user's is left there alone.
        let _ = remove(staging);
        written
    }
}

struct Writer<'a> {
    merge: &'a Merge<'a>,
    root: &'a Path,
    new: &'a Path,
    old: &'a Path,
    /// Each path that was changed, with where its earlier file is kept.
    done: Vec<(&'a RepoPath, Option<PathBuf>)>,
}

impl<'a> Writer<'a> {
    fn write_all(&mut self) -> git::Result<()> {
        let Merge { edits, changeset, .. } = self.merge;
        let written = || edits.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)));
        fs::create_dir_all(self.new)?;
        let files = written().map(|(path, blob)| (path.0.as_slice(), blob));
        changeset.store.check_out(&changeset.repo.clone().writing_to(self.new), files, self.new)?;
        for (path, _) in written() {
            self.finish_draft(path)?;
        }
        // A renamed file gets its new name before it loses the old one, unless the old one is in the way.
        let folders: std::collections::BTreeSet<&[u8]> = written().flat_map(|(path, _)| path.folders()).collect();
        let is_in_the_way = |path: &&RepoPath| {
            folders.contains(path.0.as_slice())
                || path.folders().any(|folder| matches!(edits.get(folder), Some(Some(_))))
        };
        let (first, last): (Vec<_>, Vec<_>) =
            edits.iter().filter(|(_, blob)| blob.is_none()).map(|(path, _)| path).partition(is_in_the_way);
        let named = |path: &RepoPath, cause: io::Error| io::Error::new(cause.kind(), format!("{path}: {cause}"));
        for path in first {
            self.delete(path).map_err(|cause| named(path, cause))?;
        }
        for (path, _) in written() {
            self.replace(path).map_err(|cause| named(path, cause))?;
        }
        for path in last {
            self.delete(path).map_err(|cause| named(path, cause))?;
        }
        Ok(())
    }

    /// A file that replaces one of the user's keeps its permissions, and is on disk before it does.
    fn finish_draft(&self, path: &RepoPath) -> io::Result<()> {
        let draft = self.new.join(path);
        let is_file = |stamp: &Stamp| stamp.kind() == FileType::RegularFile;
        let (Some((existing, _)), Some(drafted)) = (self.merge.found.get(path), Stamp::at(&draft).filter(is_file))
        else {
            return Ok(());
        };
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

    /// Keeps the user's file, having made sure that it is still the one that was merged.
    fn set_aside(&mut self, path: &'a RepoPath) -> io::Result<()> {
        let (on_disk, kept) = (self.root.join(path), self.old.join(path));
        let now = stamp_within(self.root, path).filter(|stamp| stamp.kind() != FileType::Directory);
        // Our own link to another name of the same file would change its ctime.
        let essence = |stamp: &Stamp| Stamp { ctime: (0, 0), ..*stamp };
        if now.as_ref().map(essence) != self.merge.found.get(path).map(|(stamp, _)| essence(stamp)) {
            return Err(io::Error::other("it changed while the apply was being worked out"));
        }
        if now.is_some() {
            make_way(self.old, path)?;
            fs::hard_link(&on_disk, &kept).or_else(|_| fs::copy(&on_disk, &kept).map(drop))?;
        }
        self.done.push((path, now.map(|_| kept)));
        Ok(())
    }

    fn delete(&mut self, path: &'a RepoPath) -> io::Result<()> {
        self.set_aside(path)?;
        fs::remove_file(self.root.join(path))?;
        prune_folders(self.root, path);
        Ok(())
    }

    fn replace(&mut self, path: &'a RepoPath) -> io::Result<()> {
        self.set_aside(path)?;
        make_way(self.root, path)?;
        remove_empty_folders(&self.root.join(path))?;
        fs::rename(self.new.join(path), self.root.join(path))
    }

    fn undo(&mut self) -> io::Result<()> {
        while let Some((path, kept)) = self.done.pop() {
            let on_disk = self.root.join(path);
            let now = stamp_within(self.root, path);
            match kept {
                // The step that failed may have left the file as it was.
                Some(kept) if now.map(|stamp| stamp.inode) == Stamp::at(&kept).map(|stamp| stamp.inode) => {}
                Some(kept) => make_way(self.root, path).and_then(|()| fs::rename(kept, on_disk))?,
                None => {
                    now.filter(Stamp::is_content).map_or(Ok(()), |_| fs::remove_file(on_disk))?;
                    prune_folders(self.root, path);
                }
            }
        }
        Ok(())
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
