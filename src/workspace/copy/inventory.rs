//! What the copy must hold: git's list of files, checked against the disk and grouped by folder.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::{CopyError, CopyProgress, CopyRules, links};
use crate::files::Stamp;
use crate::model::{CopyLimits, RepoPath, path_of};
use crate::prelude::*;
use crate::text::{count, some_of};
use crate::threads::in_parallel;
use crate::workspace::survey::Surveyed;

pub struct Inventory<'a> {
    /// By path from the root, which is itself the empty path. Every ancestor is present.
    pub folders: BTreeMap<Vec<u8>, Folder<'a>>,
    pub file_count: usize,
    /// A moment before any file was looked at.
    pub seen: SystemTime,
    pub withheld: Vec<RepoPath>,
    pub inert_links: Vec<RepoPath>,
    pub unreadable: Vec<RepoPath>,
}

#[derive(Default)]
pub struct Folder<'a> {
    /// Sorted by name.
    pub files: Vec<File<'a>>,
    pub subfolders: Vec<Vec<u8>>,
    /// `None` if it is not a real folder in the source.
    inode: Option<u64>,
}

pub struct File<'a> {
    pub name: &'a [u8],
    pub origin: Origin,
    pub stamp: Stamp,
    /// A symlink that is to become a placeholder.
    pub inert: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Tracked,
    /// Tracked, and different from the index.
    Modified,
    Untracked,
}

/// A path's folder and name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', path).map_or((&[], path), |slash| (&path[..slash], &path[slash + 1..]))
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() || name.is_empty() { [folder, name].concat() } else { [folder, b"/", name].concat() }
}

pub fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

impl<'a> Inventory<'a> {
    fn empty() -> Self {
        Self {
            folders: BTreeMap::from([(Vec::new(), Folder::default())]),
            file_count: 0,
            seen: SystemTime::now(),
            withheld: Vec::new(),
            inert_links: Vec::new(),
            unreadable: Vec::new(),
        }
    }

    pub(super) fn take(
        root: &Path,
        repos: &'a [Surveyed],
        rules: &CopyRules,
        progress: &CopyProgress,
    ) -> Result<Self, CopyError> {
        let mut inventory = Self::empty();
        for surveyed in repos {
            inventory.add(surveyed, &rules.withheld);
        }
        inventory.look_at_disk(root, progress)?;
        inventory.file_count = inventory.files().count();
        let (size, limits) = (inventory.size(), rules.limits);
        if inventory.file_count > limits.max_files {
            return Err(CopyError::TooManyFiles(limits.max_files));
        }
        if size > limits.max_bytes {
            return Err(CopyError::TooManyBytes { size, limit: limits.max_bytes });
        }
        inventory.mark_inert_links(root, rules.confined);
        progress.total.store(inventory.file_count, Ordering::Relaxed);
        Ok(inventory)
    }

    /// For a worktree, which has no limits, withholds nothing, and has its tracked symlinks from git.
    pub fn of_everything(root: &Path, repos: &'a [Surveyed]) -> io::Result<Self> {
        let limits = CopyLimits { max_files: usize::MAX, max_bytes: u64::MAX, ..CopyLimits::default() };
        Self::take(
            root,
            repos,
            &CopyRules { limits, withheld: Vec::new(), confined: true, revision: None },
            &CopyProgress::default(),
        )
        .map_err(io::Error::other)
    }

    /// Of just these files, none of which was seen to be a symlink.
    pub fn of(root: &Path, paths: &'a BTreeSet<RepoPath>) -> io::Result<Self> {
        let mut inventory = Self::empty();
        for (folder, name) in paths.iter().map(|path| split(&path.0)) {
            let file = File { name, origin: Origin::Untracked, stamp: Stamp::default(), inert: false };
            inventory.folder(folder.to_vec()).files.push(file);
        }
        inventory.look_at_disk(root, &CopyProgress::default())?;
        inventory.mark_inert_links(root, true);
        Ok(inventory)
    }

    /// What is not as it is in the source.
    pub fn warnings(&self) -> Vec<String> {
        let listed = |paths: &[RepoPath], noun: &str, what: &str| {
            (!paths.is_empty()).then(|| format!("{} {what}: {}", count(paths.len(), noun), some_of(paths, 10)))
        };
        let links = listed(&self.inert_links, "symlink", "leading outside the copied files became a placeholder");
        let unreadable = listed(&self.unreadable, "path", "could not be read and stayed out of the copy");
        links.into_iter().chain(unreadable).collect()
    }

    fn add(&mut self, surveyed: &'a Surveyed, withheld: &[String]) {
        let Surveyed { prefix, tracked, status, .. } = surveyed;
        let prefix = prefix.strip_suffix(b"/").unwrap_or(prefix);
        let is_withheld = |path: &[u8]| {
            let top = if prefix.is_empty() { path } else { prefix }.split(|&byte| byte == b'/').next().unwrap_or(path);
            super::is_among(top, withheld)
        };
        if prefix.is_empty() || !is_withheld(prefix) {
            self.folder(prefix.to_vec());
        }
        // Even one that is not checked out has its empty folder.
        for submodule in tracked.iter().filter(|file| file.is_submodule() && !is_withheld(file.path)) {
            self.folder(join(prefix, submodule.path));
        }
        let modified: BTreeSet<&[u8]> = status.modified().collect();
        let tracked = tracked
            .iter()
            .map(|file| (file.path, if modified.contains(file.path) { Origin::Modified } else { Origin::Tracked }));
        let untracked = status.untracked.iter().map(|path| (path.as_slice(), Origin::Untracked));
        // Git lists a folder's files mostly together, which saves a lookup for each.
        let (mut run, mut run_folder): (Vec<File>, &[u8]) = Default::default();
        for (path, origin) in tracked.chain(untracked) {
            if is_withheld(path) {
                self.withheld.push(RepoPath(join(prefix, path)));
                continue;
            }
            let (folder, name) = split(path);
            if folder != run_folder {
                self.put(prefix, std::mem::replace(&mut run_folder, folder), &mut run);
            }
            run.push(File { name, origin, stamp: Stamp::default(), inert: false });
        }
        self.put(prefix, run_folder, &mut run);
    }

    fn put(&mut self, prefix: &[u8], folder: &[u8], files: &mut Vec<File<'a>>) {
        if !files.is_empty() {
            self.folder(join(prefix, folder)).files.append(files);
        }
    }

    fn folder(&mut self, path: Vec<u8>) -> &mut Folder<'a> {
        let mut ancestor = path.as_slice();
        while !self.folders.contains_key(ancestor) {
            self.folders.insert(ancestor.to_vec(), Folder::default());
            ancestor = split(ancestor).0;
        }
        self.folders.entry(path).or_default()
    }

    /// Stamps every file, and drops what git lists but the disk does not have as such.
    fn look_at_disk(&mut self, root: &Path, progress: &CopyProgress) -> io::Result<()> {
        let unreadable = in_parallel(self.folders.iter_mut(), |(path, folder)| {
            progress.check()?;
            let dir = match open_folder(&root.join(path_of(path))) {
                Ok(dir) => dir,
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(Vec::new()),
                Err(Errno::ACCESS) => return Ok(vec![RepoPath(path.clone())]),
                Err(error) => return Err(io::Error::from(error)),
            };
            folder.inode = Some(Stamp::of(&rustix::fs::fstat(&dir)?).inode);
            folder.files.sort_by_key(|file| file.name);
            folder.files.dedup_by_key(|file| file.name);
            let mut unreadable = Vec::new();
            folder.files.retain_mut(|file| {
                match rustix::fs::statat(&dir, file.name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(stat) => file.stamp = Stamp::of(&stat),
                    Err(Errno::NOENT) => {}
                    Err(_) => unreadable.push(RepoPath(join(path, file.name))),
                }
                // A crafted index can name anything.
                file.stamp.is_content() && !is_reserved(file.name)
            });
            Ok(unreadable)
        })?;
        self.unreadable.extend(unreadable.into_iter().flatten());
        // Parents sort before their children, so a folder behind a symlink finds its parent already gone.
        for (path, folder) in std::mem::take(&mut self.folders) {
            let (parent, name) = split(&path);
            match self.folders.get_mut(parent) {
                Some(parent) if folder.inode.is_some() && !is_reserved(name) => parent.subfolders.push(name.to_vec()),
                None if path.is_empty() => {}
                _ => continue,
            }
            self.folders.insert(path, folder);
        }
        Ok(())
    }

    fn mark_inert_links(&mut self, root: &Path, confined: bool) {
        let is_doubtful =
            |file: &File| file.stamp.kind() == FileType::Symlink && (file.origin == Origin::Untracked || !confined);
        let doubtful = self.files().filter(|(_, file)| is_doubtful(file)).map(|(folder, file)| join(folder, file.name));
        self.inert_links = doubtful.filter(|link| !links::stays_inside(root, link, self)).map(RepoPath).collect();
        for link in &self.inert_links {
            let (folder, name) = split(&link.0);
            let files = self.folders.get_mut(folder).map(|folder| folder.files.as_mut_slice()).unwrap_or_default();
            if let Ok(index) = files.binary_search_by_key(&name, |file| file.name) {
                files[index].inert = true;
            }
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&[u8], &File<'a>)> {
        self.folders.iter().flat_map(|(path, folder)| folder.files.iter().map(move |file| (path.as_slice(), file)))
    }

    pub fn file(&self, path: &[u8]) -> Option<&File<'a>> {
        let (folder, name) = split(path);
        self.folders.get(folder)?.file(name)
    }

    fn size(&self) -> u64 {
        self.files().fold(0, |size, (_, file)| size.saturating_add(file.stamp.size))
    }

    /// On a file system that ignores case, git can list one folder under two names. Updating a kept
    /// copy would then delete each name's files in turn.
    pub fn has_aliased_folders(&self) -> bool {
        let mut names = HashSet::new();
        !self.folders.iter().all(|(path, folder)| names.insert((folder.inode, path.to_ascii_lowercase())))
    }

    /// Refuses before the disk is full, unless the copy can share the source's blocks.
    pub(super) fn check_space(&self, root: &Path, slot: &Path) -> Result<(), CopyError> {
        let disk = rustix::fs::statvfs(slot).map_err(io::Error::from)?;
        // Even the smallest file takes a whole block. Network file systems claim blocks far larger than they use.
        let block = disk.f_frsize.clamp(1, 4096);
        let blocks = self.files().fold(0, |sum: u64, (_, file)| sum.saturating_add(file.stamp.size.div_ceil(block)));
        let (size, free) = (blocks.saturating_mul(block), disk.f_bavail.saturating_mul(disk.f_frsize));
        let can_reflink = || {
            let largest =
                self.files().max_by_key(|(_, file)| file.stamp.size).map(|(folder, file)| join(folder, file.name));
            let trial = slot.join("reflink-trial");
            let Some(largest) = largest else { return false };
            reflink_copy::reflink(root.join(path_of(&largest)), &trial).is_ok() && std::fs::remove_file(&trial).is_ok()
        };
        // Some network file systems report no size at all.
        if size > free && disk.f_blocks > 0 && !can_reflink() { Err(CopyError::NoSpace { size, free }) } else { Ok(()) }
    }

    pub fn with_unreadable(mut self, files: Vec<RepoPath>) -> Self {
        self.unreadable.extend(files);
        self.unreadable.sort();
        self
    }
}

impl<'a> Folder<'a> {
    pub fn file(&self, name: &[u8]) -> Option<&File<'a>> {
        self.files.binary_search_by_key(&name, |file| file.name).ok().map(|index| &self.files[index])
    }
}

fn is_reserved(name: &[u8]) -> bool {
    matches!(name, b"" | b"." | b"..") || name.eq_ignore_ascii_case(b".git")
}
