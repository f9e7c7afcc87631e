//! A private folder held by descriptor. Nothing in it is opened through a symlink, and no FIFO can block us.

use std::fmt::Display;
use std::io::{ErrorKind, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::lock;
use crate::prelude::*;

const NO_SURPRISES: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
/// Far above any file that we write and read back whole.
const LARGEST_FILE: u64 = 256 << 20;

pub struct Dir {
    fd: OwnedFd,
    path: PathBuf,
}

impl Dir {
    pub fn open(path: &Path) -> io::Result<Self> {
        let fd = rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { fd, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn child(&self, name: &str) -> io::Result<Self> {
        match rustix::fs::openat(&self.fd, name, OFlags::DIRECTORY | NO_SURPRISES, Mode::empty()) {
            Ok(fd) => Ok(Self { fd, path: self.path.join(name) }),
            Err(Errno::LOOP | Errno::NOTDIR) => {
                Err(io::Error::other(format!("{name} is a symlink or a file, not a folder")))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn create_child(&self, name: &str) -> io::Result<Self> {
        rustix::fs::mkdirat(&self.fd, name, Mode::RWXU)?;
        self.child(name)
    }

    /// Fails for another user's folder, even for root, whose files in it would be in that user's way.
    pub fn owned(self) -> io::Result<Self> {
        let is_ours = rustix::fs::fstat(&self.fd)?.st_uid == rustix::process::geteuid().as_raw();
        if is_ours { Ok(self) } else { Err(ErrorKind::PermissionDenied.into()) }
    }

    /// Opens the child, creating it if need be, and makes sure that it is private.
    pub fn ensure_child(&self, name: &str) -> io::Result<Self> {
        match self.create_child(name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let child = self.child(name)?.owned()?;
                // A folder that was made read-only stays so. Some file systems have no modes to change.
                let mode = Mode::from_raw_mode(rustix::fs::fstat(&child.fd)?.st_mode);
                let _ = rustix::fs::fchmod(&child.fd, mode & Mode::RWXU);
                Ok(child)
            }
            created => created,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        rustix::fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let names =
            rustix::fs::Dir::read_from(&self.fd)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect()
    }

    pub fn open_file(&self, name: &str) -> io::Result<File> {
        self.open_regular(name, OFlags::RDONLY)
    }

    /// Opens a file to read and append to, creating it if need be, and waits for its lock, which `holder` may have.
    pub fn lock(&self, name: &str, holder: impl Display) -> io::Result<File> {
        lock::acquire(self.append_to(name)?, holder)
    }

    pub fn append_to(&self, name: &str) -> io::Result<File> {
        self.open_regular(name, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)
    }

    fn open_regular(&self, name: &str, access: OFlags) -> io::Result<File> {
        let file = File::from(rustix::fs::openat(&self.fd, name, access | NO_SURPRISES, Mode::RUSR | Mode::WUSR)?);
        let is_regular = file.metadata()?.is_file();
        if is_regular { Ok(file) } else { Err(io::Error::other(format!("{name} is not a regular file"))) }
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(name)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Fails if anything has this name.
    pub fn create_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | NO_SURPRISES;
        Ok(rustix::fs::openat(&self.fd, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    /// A reader sees the old content or the new, never a mixture.
    pub fn replace(&self, name: &str, content: &[u8], durability: Durability) -> io::Result<()> {
        self.replace_from(name, content, durability)
    }

    pub fn replace_from(&self, name: &str, mut content: impl Read, durability: Durability) -> io::Result<()> {
        let draft = format!(".{name}.{:08x}", fastrand::u32(..));
        let mut file = self.create_file(&draft)?;
        let written = io::copy(&mut content, &mut file)
            .and_then(|_| if durability == Durability::Synced { file.sync_data() } else { Ok(()) })
            .and_then(|()| Ok(rustix::fs::renameat(&self.fd, &draft, &self.fd, name)?));
        written.inspect_err(|_| self.remove(&draft))
    }

    /// Removes what any killed [`Dir::replace`] or [`crate::files::replace_whole`] left.
    pub fn remove_drafts(&self) {
        let is_draft = |name: &&String| {
            let suffix = name.strip_prefix('.').and_then(|name| name.rsplit_once('.'));
            name.starts_with(".tmp")
                || suffix.is_some_and(|(_, suffix)| suffix.len() == 8 && u32::from_str_radix(suffix, 16).is_ok())
        };
        self.names().unwrap_or_default().iter().filter(is_draft).for_each(|draft| self.remove(draft));
    }

    pub fn remove(&self, name: &str) {
        let _ = rustix::fs::unlinkat(&self.fd, name, AtFlags::empty());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// On disk before it gets its name, so that it survives a power cut.
    Synced,
    Cached,
}
