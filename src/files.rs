//! Private files and folders, whole-file writes, and what `lstat` says of a file.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::time::SystemTime;

use rustix::fs::{FileType, Stat};
use tempfile::NamedTempFile;

use crate::prelude::*;

/// What `lstat` says of a file. No write can leave all of it unchanged, because nobody can set a ctime.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub mtime: (i64, u32),
    pub ctime: (i64, u32),
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        // The widths of these fields differ between systems.
        Self {
            mode: stat.st_mode as _,
            size: stat.st_size as _,
            inode: stat.st_ino as _,
            mtime: (stat.st_mtime as _, stat.st_mtime_nsec as _),
            ctime: (stat.st_ctime as _, stat.st_ctime_nsec as _),
        }
    }

    /// `None` if nothing can be seen there.
    pub fn at(path: &Path) -> Option<Self> {
        rustix::fs::lstat(path).ok().map(|stat| Self::of(&stat))
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    /// A regular file or a symlink: what git can hold.
    pub fn is_content(&self) -> bool {
        matches!(self.kind(), FileType::RegularFile | FileType::Symlink)
    }

    pub fn is_private(&self) -> bool {
        self.mode & 0o077 == 0
    }

    /// Whether a write after `seen` would show. One within the same tick of the file system's clock would not.
    pub fn is_settled(&self, seen: SystemTime) -> bool {
        let tick = if self.ctime.1 == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        seen.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|seen| self.changed() + tick < seen)
    }

    pub fn changed_after(&self, moment: SystemTime) -> bool {
        moment.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|moment| self.changed() > moment)
    }

    fn changed(&self) -> Duration {
        Duration::new(u64::try_from(self.ctime.0).unwrap_or(0), self.ctime.1)
    }
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// An empty private file, in place of any that is there.
pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Writes a private file, making its folder if need be. A reader sees all of it or what was there before.
pub fn replace_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    draft_beside(path, content)?.persist(path)?;
    Ok(())
}

/// As [`replace_whole`], but it gives false, and changes nothing, if there already is a file.
pub fn create_whole(path: &Path, content: &[u8]) -> io::Result<bool> {
    match draft_beside(path, content)?.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
    }
}

fn draft_beside(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_private_dir(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft)
}

/// Removes whatever is at `path`, following no symlink, even where a child took the permissions away.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn unlock(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let inner = entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
}

/// The bytes in the files under `path`.
pub fn size_on_disk(path: &Path) -> u64 {
    walk(path).flatten().filter(|found| !found.is_dir()).map(|found| found.len()).sum()
}

/// The entries of a folder. One that cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Everything at or under `top`, following no symlink.
pub fn walk(top: &Path) -> impl Iterator<Item = io::Result<fs::Metadata>> + use<> {
    let mut pending = vec![top.to_owned()];
    std::iter::from_fn(move || {
        let path = pending.pop()?;
        let found = fs::symlink_metadata(&path);
        if found.as_ref().is_ok_and(fs::Metadata::is_dir) {
            pending.extend(entries(&path).map(|entry| entry.path()));
        }
        Some(found)
    })
}

/// For comparing with a file's times.
pub fn file_time(moment: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(u64::try_from(moment.as_nanosecond()).unwrap_or(0))
}

/// The start of a file that an agent may have made. It must not have us read through a link, or wait on a FIFO.
pub fn read_plain(path: &Path) -> Option<String> {
    read_plain_bytes(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn read_plain_bytes(path: &Path) -> Option<Vec<u8>> {
    const MOST_BYTES: u64 = 16 << 20;
    use rustix::fs::{Mode, OFlags};
    path.canonicalize().ok().filter(|real| real == path)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let (file, mut bytes) = (fs::File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?), Vec::new());
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    io::Read::read_to_end(&mut io::Read::take(file, MOST_BYTES), &mut bytes).ok()?;
    Some(bytes)
}
