//! Process control on macOS, which has no subreaper: the child's process group, and a regular look through libproc.

use std::ffi::{CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::Process;
use super::start_block::StartBlock;
use crate::prelude::*;

pub const ADOPTS_ORPHANS: bool = false;

/// `kern.argmax`. The system gives the wrong end of a block that does not fit.
const LARGEST_START_BLOCK: usize = 1 << 20;

pub fn adopt_orphans() {}

pub fn release_code() {}

/// There is no such signal here. The next command finds the child by its environment and ends it.
pub fn die_with_parent(_: &mut Command) {}

#[expect(unsafe_code, reason = "rustix has no mkfifo here")]
pub fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string that outlives the call.
    if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[expect(unsafe_code, reason = "libproc has no safe binding that builds without Apple's SDK")]
fn pids() -> Vec<i32> {
    // SAFETY: with no buffer, it only counts.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    // With room for those that start meanwhile.
    let mut pids = vec![0; usize::try_from(count).unwrap_or(0) + 256];
    // SAFETY: it writes no more than the size that it is given, which is the buffer's.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
    pids.truncate(usize::try_from(count).unwrap_or(0));
    pids
}

/// A struct of plain numbers that `proc_pidinfo` fills.
trait Info: Sized {
    const FLAVOR: c_int;
}

impl Info for libc::proc_bsdinfo {
    const FLAVOR: c_int = libc::PROC_PIDTBSDINFO;
}

impl Info for libc::proc_vnodepathinfo {
    const FLAVOR: c_int = libc::PROC_PIDVNODEPATHINFO;
}

/// `None` for a process that is dead, or another user's.
#[expect(unsafe_code, reason = "as for `pids`")]
fn info<T: Info>(pid: i32) -> Option<T> {
    let (mut info, size) = (std::mem::MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: it writes no more than `size` bytes, and any bytes are a valid `T`.
    unsafe {
        (libc::proc_pidinfo(pid, T::FLAVOR, 0, info.as_mut_ptr().cast(), size) == size).then(|| info.assume_init())
    }
}

pub(super) fn process(pid: i32) -> Option<Process> {
    let found = info::<libc::proc_bsdinfo>(pid).filter(|found| found.pbi_status != libc::SZOMB)?;
    let started = format!("{}.{}", found.pbi_start_tvsec, found.pbi_start_tvusec);
    Some(Process { pid, parent: found.pbi_ppid.cast_signed(), group: found.pbi_pgid.cast_signed(), started })
}

pub(super) fn processes() -> Vec<Process> {
    pids().into_iter().filter_map(process).collect()
}

#[expect(unsafe_code, reason = "only sysctl gives another process's arguments")]
fn start_block(pid: i32) -> Option<StartBlock> {
    let (mut name, mut block) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid], vec![0_u8; LARGEST_START_BLOCK]);
    let mut size = block.len();
    // SAFETY: the name has three parts, and it writes no more than `size` bytes, which is the buffer's.
    let status =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, std::ptr::null_mut(), 0) };
    StartBlock::parse(block.get(..size).filter(|_| status == 0)?)
}

pub fn arguments(pid: i32) -> Vec<String> {
    start_block(pid).map(|block| block.arguments).unwrap_or_default()
}

pub(super) fn current_folders() -> Vec<PathBuf> {
    let folder = |found: libc::proc_vnodepathinfo| {
        let path = found.pvi_cdir.vip_path.as_flattened().iter().map(|&byte| byte.cast_unsigned());
        PathBuf::from(OsStr::from_bytes(&Vec::from_iter(path.take_while(|&byte| byte != 0))))
    };
    pids().into_iter().filter_map(info).map(folder).collect()
}

pub fn marked_with(mark: &str) -> Vec<i32> {
    let has_mark = |block: StartBlock| block.variables.iter().any(|variable| variable == mark);
    pids().into_iter().filter(|&pid| start_block(pid).is_some_and(has_mark)).collect()
}
