//! Makes a folder of the worktree a relocated copy of one of the user's, whatever an earlier run left in it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::OnceLock;
use std::time::SystemTime;

use rustix::fs::{CWD, FileType};

use super::relocate::{self, Link};
use super::scrub::FolderLook;
use crate::files::{Stamp, remove};
use crate::git::Repo;
use crate::model::path_of;
use crate::prelude::*;
use crate::sandbox::Enclosure;
use crate::threads::in_parallel;
use crate::workspace::copy::{CopyProgress, Receipt, Receipts, set_mtime};
use crate::workspace::reroute::Routes;

/// What bundlers and compilers keep in `node_modules` of the user's own sources.
const CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".tmp"];

pub struct Bringer<'a> {
    pub routes: &'a Routes,
    /// Of the worktree's own folders.
    pub look: FolderLook,
    pub linked: LinkedFiles<'a>,
    pub trusted: &'a Receipts,
    pub progress: &'a CopyProgress,
    /// A moment before any file was looked at.
    pub seen: SystemTime,
}

impl Bringer<'_> {
    /// `depth` is how far a relative symlink at `from` may climb and still mean the same at `to`. Gives receipts for
    /// the files that a later run need not copy again.
    pub fn bring(&self, from: &Path, to: &Path, depth: usize) -> io::Result<Vec<Receipt>> {
        self.entry(from, to, depth, Stamp::at(to))
    }

    fn entry(&self, from: &Path, to: &Path, depth: usize, there: Option<Stamp>) -> io::Result<Vec<Receipt>> {
        self.progress.check()?;
        let clear = || there.map_or(Ok(()), |_| remove(to));
        // With no stamp, it has been deleted since it was listed.
        match Stamp::at(from).map(|stamp| (stamp.kind(), stamp)) {
            Some((FileType::Directory, stamp)) => return self.folder(from, to, depth, &stamp, there),
            Some((FileType::RegularFile, stamp)) => {
                let receipt = self.file(from, to, &stamp, there);
                let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", from.display()));
                return receipt.map(Vec::from_iter).map_err(named);
            }
            Some((FileType::Symlink, _)) => match relocate::link(from, to, depth, self.routes)? {
                Link::To(target) if there.is_some() && fs::read_link(to).is_ok_and(|old| old == target) => {}
                Link::To(target) => clear().and_then(|()| symlink(target, to))?,
                Link::CopyOf(real) => return self.entry(&real, to, depth, there),
            },
            _ => clear()?,
        }
        Ok(Vec::new())
    }

    fn folder(
        &self,
        from: &Path,
        to: &Path,
        depth: usize,
        stamp: &Stamp,
        there: Option<Stamp>,
    ) -> io::Result<Vec<Receipt>> {
        let mut names = names_in(from)?;
        names.retain(|name| match name.to_str() {
            // Such a file points at the original's git directory.
            Some(".git") => !from.join(name).is_file(),
            Some(name) => !(CACHES.contains(&name) && from.ends_with("node_modules")),
            None => true,
        });
        let mode = stamp.mode & 0o7777 | 0o700;
        let kept = there.filter(|there| there.kind().is_dir() && there.mode & 0o7777 == mode);
        let kept = kept.filter(|_| FolderLook::at(to).is_ok_and(|look| look.is_alike_but_for_mode(self.look)));
        if kept.is_some() {
            names_in(to)?.difference(&names).try_for_each(|stray| remove(&to.join(stray)))?;
        } else {
            there.map_or(Ok(()), |_| remove(to))?;
            fs::create_dir(to)?;
            fs::set_permissions(to, fs::Permissions::from_mode(mode))?;
        }
        let receipts = in_parallel(names.iter(), |name| {
            let to = to.join(name);
            self.entry(&from.join(name), &to, depth + 1, kept.and_then(|_| Stamp::at(&to)))
        })?;
        // npm trusts its list of what is installed only while no package's folder is newer.
        set_mtime(CWD, to, stamp.mtime)?;
        Ok(receipts.concat())
    }

    fn file(&self, from: &Path, to: &Path, stamp: &Stamp, there: Option<Stamp>) -> io::Result<Option<Receipt>> {
        if !Enclosure::may_read(from) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if let Some(original) = self.linked.original_of(from, stamp) {
            return remove(to).and_then(|()| fs::hard_link(original, to)).map(|()| None);
        }
        if let Some(there) = there {
            let receipt = Receipt::for_copy(from, stamp, &there);
            if self.trusted.has(receipt) {
                return Ok(Some(receipt));
            }
            remove(to)?;
        }
        // It may name this worktree, so it cannot serve the next. Its new mtime outdates what Python compiled of it.
        let names_paths = relocate::names_paths(from);
        if names_paths && relocate::copy_rerouted(from, to, self.routes)? {
            return Ok(None);
        }
        if !names_paths {
            // This shares blocks where the file system can. A hard link would share the writes too.
            fs::copy(from, to)?;
        }
        set_mtime(CWD, to, stamp.mtime)?;
        let copy = Stamp::at(to).filter(|_| !names_paths && stamp.is_settled(self.seen));
        Ok(copy.map(|copy| Receipt::for_copy(from, stamp, &copy)))
    }
}

/// pnpm installs a `file:` dependency as hard links to its sources, so that an edit to those shows in it.
pub struct LinkedFiles<'a> {
    source: &'a Repo,
    worktree: &'a Path,
    /// The tracked files, found when they are first needed.
    by_inode: OnceLock<HashMap<u64, PathBuf>>,
}

impl<'a> LinkedFiles<'a> {
    pub fn new(source: &'a Repo, worktree: &'a Path) -> Self {
        Self { source, worktree, by_inode: OnceLock::new() }
    }

    /// The worktree's file for the one that `installed` is a link to.
    fn original_of(&self, installed: &Path, stamp: &Stamp) -> Option<PathBuf> {
        memchr::memmem::find(installed.as_os_str().as_encoded_bytes(), b"file+")?;
        let list = || {
            let tracked = self.source.tracked_files().unwrap_or_default();
            tracked
                .iter()
                .map(|file| path_of(file.path))
                .filter_map(|path| Some((Stamp::at(&self.source.root.join(path))?.inode, path.to_owned())))
                .collect()
        };
        let path = self
            .by_inode
            .get_or_init(list)
            .get(&stamp.inode)
            .filter(|path| Stamp::at(&self.source.root.join(path)) == Some(*stamp))?;
        Some(self.worktree.join(path)).filter(|file| file.is_file())
    }
}

fn names_in(folder: &Path) -> io::Result<HashSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}
