//! Makes a folder hold exactly an inventory, whatever it held before.

use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::Ordering;

use rustix::fs::{AtFlags, Dir, FileType, Timespec, Timestamps};

use super::inventory::{File, Folder, Inventory, Origin, join, open_folder};
use super::receipts::{Receipt, Receipts};
use super::{CopyProgress, links};
use crate::files::{Stamp, remove};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;

const FOLDER_MODE: u32 = 0o755;

#[derive(Default)]
pub struct Synced {
    pub receipts: Vec<Receipt>,
    pub unreadable: Vec<RepoPath>,
}

pub struct Syncer<'a> {
    pub source: &'a Path,
    pub copy_root: &'a Path,
    pub inventory: &'a Inventory<'a>,
    pub trusted: &'a Receipts,
    pub progress: &'a CopyProgress,
}

impl Syncer<'_> {
    pub fn run(&self) -> io::Result<Synced> {
        let depth = |path: &[u8]| memchr::memchr_iter(b'/', path).count() + usize::from(!path.is_empty());
        let mut folders: Vec<_> = self.inventory.folders.iter().collect();
        folders.sort_by_cached_key(|(path, _)| depth(path));
        let mut all = Synced::default();
        // Level by level: a folder is entered only when every folder above it is known to be real, not a planted symlink.
        for level in folders.chunk_by(|a, b| depth(a.0) == depth(b.0)) {
            for done in in_parallel(level.iter(), |(path, folder)| self.folder(path, folder))? {
                all.receipts.extend(done.receipts);
                all.unreadable.extend(done.unreadable);
            }
        }
        Ok(all)
    }

    fn folder(&self, path: &[u8], folder: &Folder) -> io::Result<Synced> {
        let (from, to) =
            (self.source.join(path_of(path)), self.copy_root.join(path_of(path)).components().as_path().to_owned());
        let (dir, found) = enter(&to)?;
        let existed = found.is_some();
        if found.is_some_and(|stamp| !self.trusted.has(Receipt::for_listing(path, folder, &stamp))) {
            remove_strays(&dir, &to, folder)?;
        }
        let stamp_of =
            |name: &[u8]| rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Stamp::of(&stat));
        let mut done = Synced { receipts: Vec::with_capacity(folder.files.len() + 1), ..Synced::default() };
        // Counting the files that stay one by one would have the threads contend for the counter.
        let mut uncounted = 0;
        for file in &folder.files {
            self.progress.check()?;
            if let Some(stamp) = existed.then(|| stamp_of(file.name).ok()).flatten() {
                let receipt = Receipt::new(path, file, &stamp);
                if self.trusted.has(receipt) {
                    done.receipts.push(receipt);
                    uncounted += 1;
                    continue;
                }
                remove(&to.join(path_of(file.name)))?;
            }
            match self.copy(file, &from, &to, &dir) {
                Ok(()) if file.stamp.is_settled(self.inventory.seen) => {
                    done.receipts.push(Receipt::new(path, file, &stamp_of(file.name)?))
                }
                Ok(()) => {}
                // Deleted since it was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    done.unreadable.push(RepoPath(join(path, file.name)))
                }
                Err(error) => {
                    return Err(io::Error::new(error.kind(), format!("{}: {error}", RepoPath(join(path, file.name)))));
                }
            }
            self.progress.done.fetch_add(1, Ordering::Relaxed);
        }
        self.progress.done.fetch_add(uncounted, Ordering::Relaxed);
        done.receipts.push(Receipt::for_listing(path, folder, &Stamp::of(&rustix::fs::fstat(&dir)?)));
        Ok(done)
    }

    fn copy(&self, file: &File, from: &Path, to: &Path, dir: &OwnedFd) -> io::Result<()> {
        let (from, to) = (from.join(path_of(file.name)), to.join(path_of(file.name)));
        match file.stamp.kind() {
            FileType::Symlink if file.inert => fs::write(to, links::PLACEHOLDER)?,
            FileType::Symlink => symlink(fs::read_link(from)?, to)?,
            // This shares blocks where the file system can. A hard link would share the writes too.
            _ => drop(fs::copy(from, to)?),
        }
        // Git in the copy goes by size and whole seconds, so an edit gets an mtime that the index cannot have.
        let mtime = match file.origin {
            Origin::Modified => (file.stamp.mtime.0.max(file.stamp.ctime.0).saturating_add(2), 0),
            Origin::Tracked | Origin::Untracked => file.stamp.mtime,
        };
        set_mtime(dir, file.name, mtime)
    }
}

/// Of a symlink itself, and not of what it leads to.
pub fn set_mtime(dir: impl AsFd, path: impl rustix::path::Arg, (seconds, nanoseconds): (i64, u32)) -> io::Result<()> {
    let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds as _ };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(dir, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Opens the real folder at `path`, making it if anything else is there, and gives its stamp if it existed.
fn enter(path: &Path) -> io::Result<(OwnedFd, Option<Stamp>)> {
    let found = Stamp::at(path);
    let existed = found.is_some_and(|stamp| stamp.kind() == FileType::Directory);
    if !existed {
        found.map_or(Ok(()), |_| remove(path))?;
        fs::create_dir(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })?;
    }
    if !existed || found.is_some_and(|stamp| stamp.mode & 0o7777 != FOLDER_MODE) {
        fs::set_permissions(path, fs::Permissions::from_mode(FOLDER_MODE))?;
    }
    Ok((open_folder(path)?, found.filter(|_| existed)))
}

fn remove_strays(dir: &OwnedFd, path: &Path, folder: &Folder) -> io::Result<()> {
    let mut strays = Vec::new();
    for entry in Dir::read_from(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        let is_wanted =
            || folder.file(name).is_some() || folder.subfolders.binary_search_by_key(&name, Vec::as_slice).is_ok();
        if !matches!(name, b"." | b"..") && !is_wanted() {
            strays.push(path.join(path_of(name)));
        }
    }
    strays.iter().try_for_each(|stray| remove(stray))
}
