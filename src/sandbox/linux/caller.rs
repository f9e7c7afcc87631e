//! A thread of the run that waits in a system call: its arguments, its files, and our answer.

use std::ffi::{CString, OsStr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::host::resolve_existing;
use crate::prelude::{File, Path, PathBuf, fs, io};
use crate::threads::detach;

const PAGE: u64 = 4096;
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
/// Runs the monitor on the caller's own core, which halves the wait. From Linux 6.6.
const SYNC_WAKE_UP: usize = 1;

pub struct Caller {
    pub call: libc::c_long,
    pub args: [u64; 6],
    thread: u32,
    id: u64,
    listener: Arc<OwnedFd>,
}

pub enum Answer {
    /// The kernel carries the call out. The caller's other threads can change its memory first.
    Proceed,
    /// We have.
    Done,
    /// We will, on a thread of its own, since it may block.
    Later(Box<BlockingCall>),
}

type BlockingCall = dyn FnOnce(&Caller) -> Result<()> + Send;

#[expect(unsafe_code, reason = "rustix has no seccomp")]
impl Caller {
    pub fn prepare(listener: &OwnedFd) {
        // SAFETY: this request takes a number, and no memory.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
    }

    pub fn next(listener: &Arc<OwnedFd>) -> Result<Self> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notice = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the kernel fills in the structure that this request is defined for.
        checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) })?;
        let libc::seccomp_notif { id, pid: thread, data, .. } = notice;
        Ok(Self { call: data.nr.into(), args: data.args, thread, id, listener: Arc::clone(listener) })
    }

    pub fn answer(self, answer: Result<Answer>) {
        let (error, flags) = match answer {
            Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Done) => (0, 0),
            Ok(Answer::Later(work)) => {
                let finish = move || {
                    let done = work(&self);
                    self.answer(done.map(|()| Answer::Done));
                };
                return drop(detach(finish));
            }
            Err(errno) => (-errno.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // SAFETY: the kernel reads the structure that this request is defined for. It fails only if the caller is gone.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
    }

    /// Puts `file` in the place of the caller's descriptor `number`.
    pub fn replace_descriptor(&self, number: i32, file: impl AsFd) -> Result<()> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: file.as_fd().as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: libc::O_CLOEXEC as u32,
        };
        // SAFETY: the kernel reads the structure that this request is defined for.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw mut request) })
    }
}

impl Caller {
    /// An argument that is an `int`.
    pub fn number(&self, argument: usize) -> i32 {
        self.args[argument] as i32
    }

    fn entry(&self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.thread))
    }

    pub fn program(&self) -> Result<PathBuf> {
        fs::read_link(self.entry("exe")).map_err(errno_of)
    }

    /// The memory that an argument points at.
    pub fn bytes(&self, argument: usize, length: usize) -> Result<Vec<u8>> {
        let (memory, mut bytes) = (File::open(self.entry("mem")).map_err(errno_of)?, vec![0; length]);
        memory.read_exact_at(&mut bytes, self.args[argument]).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    pub fn text(&self, argument: usize) -> Result<CString> {
        let (memory, mut bytes) = (File::open(self.entry("mem")).map_err(errno_of)?, Vec::new());
        // Page by page, since the next one may not be there.
        while bytes.len() < libc::PATH_MAX as usize {
            let address = self.args[argument].wrapping_add(bytes.len() as u64);
            let mut page = vec![0; (PAGE - address % PAGE) as usize];
            memory.read_exact_at(&mut page, address).map_err(|_| Errno::FAULT)?;
            bytes.extend(page);
            if let Ok(text) = std::ffi::CStr::from_bytes_until_nul(&bytes) {
                return Ok(text.to_owned());
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A path by which we reach what the caller means by `path`, from its descriptor `folder`.
    pub fn reach(&self, folder: i32, path: &[u8]) -> PathBuf {
        let path = Path::new(OsStr::from_bytes(path));
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        if let Some((rest, name)) = own.iter().find_map(|(start, name)| Some((path.strip_prefix(start).ok()?, name))) {
            return self.entry(name).join(rest);
        }
        let start = if folder == libc::AT_FDCWD { self.entry("cwd") } else { self.entry(&format!("fd/{folder}")) };
        if path.as_os_str().is_empty() { start } else { start.join(path) }
    }

    /// The name that a path argument gives, with the symlinks in its folder resolved.
    pub fn named_at(&self, folder: i32, argument: usize) -> Result<PathBuf> {
        let path = self.reach(folder, self.text(argument)?.as_bytes());
        Ok(match path.parent().zip(path.file_name()) {
            Some((folder, name)) => resolve_existing(folder).join(name),
            None => resolve_existing(&path),
        })
    }

    /// A copy of one of its descriptors. Some containers forbid this.
    pub fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        let process = self.field("status", "Tgid:", 10).and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())
    }

    /// What one of its descriptors was opened with.
    pub fn flags_of(&self, number: i32) -> OFlags {
        OFlags::from_bits_retain(self.field(&format!("fdinfo/{number}"), "flags:", 8).unwrap_or(0) as u32)
    }

    fn field(&self, file: &str, label: &str, radix: u32) -> Option<i32> {
        let text = fs::read(self.entry(file)).ok()?;
        let text = String::from_utf8_lossy(&text);
        i32::from_str_radix(text.lines().find_map(|line| line.strip_prefix(label))?.trim(), radix).ok()
    }
}

/// A file that we hold, so that what we check is what we change, whatever is renamed meanwhile.
pub struct Held(OwnedFd);

impl Held {
    pub fn open(path: &Path, follows: bool) -> Result<Self> {
        let last = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
        rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | last, Mode::empty()).map(Self)
    }

    /// A path that leads to this very file.
    pub fn handle(&self) -> PathBuf {
        PathBuf::from(format!("/proc/self/fd/{}", self.0.as_raw_fd()))
    }

    /// Where it is now. Not absolute for a pipe or a socket.
    pub fn place(&self) -> Result<PathBuf> {
        fs::read_link(self.handle()).map_err(errno_of)
    }
}

pub fn checked(result: impl Into<i64>) -> Result<()> {
    if result.into() < 0 { Err(errno_of(io::Error::last_os_error())) } else { Ok(()) }
}

pub fn errno_of(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
