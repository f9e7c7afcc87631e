//! Takes out of a used worktree all that is not exactly as it was checked out.

use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Dir};

use crate::files::{Stamp, remove};
use crate::git::{CachedFile, StatCache};
use crate::model::{RunId, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;
use crate::workspace::copy::open_folder;

/// What the folders of a new worktree have in common.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderLook {
    mode: u32,
    owner: (u32, u32),
    /// The length of the names of its extended attributes, among which are access lists.
    attributes: usize,
}

impl FolderLook {
    pub fn at(folder: &Path) -> io::Result<Self> {
        Self::of(&open_folder(folder)?)
    }

    pub fn is_alike_but_for_mode(self, other: Self) -> bool {
        Self { mode: other.mode, ..self } == other
    }

    fn of(dir: &OwnedFd) -> io::Result<Self> {
        let stat = rustix::fs::fstat(dir)?;
        let attributes = rustix::fs::flistxattr(dir, &mut [0_u8; 0]).unwrap_or(0);
        Ok(Self { mode: Stamp::of(&stat).mode, owner: (stat.st_uid, stat.st_gid), attributes })
    }
}

/// Gives, for each entry of `index`, whether its file stayed. Folders, which may be large, only move into `waste`.
pub fn scrub(root: &Path, index: &StatCache, look: FolderLook, waste: &Path) -> io::Result<Vec<bool>> {
    let files: Vec<CachedFile> = index.files().collect();
    let scrubber = Scrubber { look, written: index.written, waste };
    let kept = scrubber.folder(root, 0, &files)?.ok_or(io::ErrorKind::InvalidData)?;
    let mut present = vec![false; files.len()];
    kept.into_iter().for_each(|number| present[number] = true);
    Ok(present)
}

struct Scrubber<'a> {
    look: FolderLook,
    written: (i64, u32),
    waste: &'a Path,
}

impl Scrubber<'_> {
    /// `files` are all that belong under the folder, whose own path takes `skip` bytes of theirs. Gives the numbers
    /// of those that stay, or `None` if the folder itself is not as it was.
    fn folder(&self, path: &Path, skip: usize, files: &[CachedFile]) -> io::Result<Option<Vec<usize>>> {
        let Some(dir) = open_folder(path).ok().filter(|dir| FolderLook::of(dir).is_ok_and(|look| look == self.look))
        else {
            return Ok(None);
        };
        let (mut kept, mut others) = (Vec::new(), Vec::new());
        for entry in Dir::read_from(&dir)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let tracked = files.binary_search_by_key(&name, |file| &file.path[skip..]).map(|place| files[place]);
            match tracked {
                Ok(file) if self.is_untouched(&dir, name, file) => kept.push(file.number),
                _ if matches!(name, b"." | b"..") => {}
                _ => others.push(name.to_vec()),
            }
        }
        let within = in_parallel(others.into_iter(), |name| {
            let (path, prefix) = (path.join(path_of(&name)), [name.as_slice(), b"/"].concat());
            let files = &files[files.partition_point(|file| file.path[skip..] < *prefix)..];
            let files = &files[..files.partition_point(|file| file.path[skip..].starts_with(&prefix))];
            let kept = if files.is_empty() { None } else { self.folder(&path, skip + prefix.len(), files)? };
            match kept {
                Some(kept) if !kept.is_empty() => Ok(kept),
                _ => self.take_out(&path).map(|()| Vec::new()),
            }
        })?;
        kept.extend(within.into_iter().flatten());
        Ok(Some(kept))
    }

    fn is_untouched(&self, dir: &OwnedFd, name: &[u8], file: CachedFile) -> bool {
        let stamp = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Stamp::of(&stat));
        // A write in the clock tick of the checkout would have left the times as they were, unless we had moved one.
        let would_show = |stamp: &Stamp| stamp.ctime < self.written || stamp.mtime.0 < stamp.ctime.0;
        stamp.is_ok_and(|stamp| stamp.is_content() && file.looks_like(&stamp) && would_show(&stamp))
    }

    fn take_out(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
            .or_else(|_| fs::rename(path, self.waste.join(RunId::generate().as_str())))
            .or_else(|_| remove(path))
    }
}
