//! Modes, owners, times and extended attributes, which Landlock does not cover. We change them for the caller, if the
//! file is one that it may write.

use std::ffi::CString;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::{AtFlags, CWD, Mode, Timespec, Timestamps, UTIME_NOW, XattrFlags};
use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, Held, errno_of};
use crate::prelude::{File, Path};
use crate::sandbox::Rules;

const FCHMODAT2: c_long = 452;
const LARGEST_ATTRIBUTE: u64 = 1 << 16;

/// Landlock covers `truncate` only from Linux 6.2.
#[rustfmt::skip]
pub const CALLS: &[c_long] = &[
    libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat,
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, libc::SYS_truncate,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")] libc::SYS_utime,
    #[cfg(target_arch = "x86_64")] libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")] libc::SYS_futimesat,
];

enum Change {
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    Length(u64),
    SetAttribute(CString, Vec<u8>, XattrFlags),
    RemoveAttribute(CString),
}

pub fn change(caller: &Caller, rules: &Rules) -> Result<Answer> {
    let (file, change) = decode(caller)?;
    let place = file.place()?;
    if place == Path::new("/dev/null") {
        return Ok(Answer::Done);
    }
    let is_no_file = place.is_relative() || place.to_string_lossy().starts_with("/memfd:");
    let is_shared_memory =
        place.starts_with("/dev/shm") && !rules.protected.iter().any(|it| it.starts_with("/dev/shm"));
    let is_terminal = place.starts_with("/dev/pts") && rules.may_read(&place);
    if !is_no_file && !is_shared_memory && !is_terminal && !rules.may_write(&place) {
        return Err(Errno::PERM);
    }
    let path = file.handle();
    match change {
        Change::Mode(mode) => rustix::fs::chmod(path, Mode::from_bits_retain(mode)),
        Change::Owner(user, group) => std::os::unix::fs::chown(path, Some(user), Some(group)).map_err(errno_of),
        Change::Times(times) => rustix::fs::utimensat(CWD, path, &times, AtFlags::empty()),
        // Opening a FIFO would wait.
        Change::Length(_) if !path.is_file() => Err(Errno::INVAL),
        Change::Length(length) => {
            File::options().write(true).open(path).and_then(|it| it.set_len(length)).map_err(errno_of)
        }
        Change::SetAttribute(name, value, flags) => rustix::fs::setxattr(path, name, &value, flags),
        Change::RemoveAttribute(name) => rustix::fs::removexattr(path, name),
    }
    .map(|()| Answer::Done)
}

fn decode(caller: &Caller) -> Result<(Held, Change)> {
    let word = |argument: usize| caller.args[argument] as u32;
    let named = |folder: i32, argument: usize, follows: bool| {
        let path = caller.text(argument)?;
        if path.is_empty() && folder == AT_FDCWD {
            return Err(Errno::NOENT);
        }
        Held::open(&caller.reach(folder, path.as_bytes()), follows || path.is_empty())
    };
    let (by_path, by_link) = (|| named(AT_FDCWD, 0, true), || named(AT_FDCWD, 0, false));
    let by_descriptor = || Held::open(&caller.reach(caller.number(0), b""), true).map_err(|_| Errno::BADF);
    let at = |flags: i32| match caller.args[1] {
        0 => by_descriptor(),
        _ => named(caller.number(0), 1, flags & AT_SYMLINK_NOFOLLOW == 0),
    };
    let set_attribute = || {
        let value = caller
            .bytes(2, Some(caller.args[3]).filter(|&it| it <= LARGEST_ATTRIBUTE).ok_or(Errno::TOOBIG)? as usize)?;
        Ok::<_, Errno>(Change::SetAttribute(caller.text(1)?, value, XattrFlags::from_bits_retain(word(4))))
    };
    Ok(match caller.call {
        libc::SYS_fchmod => (by_descriptor()?, Change::Mode(word(1))),
        libc::SYS_fchmodat => (at(0)?, Change::Mode(word(2))),
        FCHMODAT2 => (at(caller.number(3))?, Change::Mode(word(2))),
        libc::SYS_fchown => (by_descriptor()?, Change::Owner(word(1), word(2))),
        libc::SYS_fchownat => (at(caller.number(4))?, Change::Owner(word(2), word(3))),
        libc::SYS_utimensat => (at(caller.number(3))?, times(caller, 2, Some(1))?),
        libc::SYS_truncate => (by_path()?, Change::Length(caller.args[1])),
        libc::SYS_setxattr => (by_path()?, set_attribute()?),
        libc::SYS_lsetxattr => (by_link()?, set_attribute()?),
        libc::SYS_fsetxattr => (by_descriptor()?, set_attribute()?),
        libc::SYS_removexattr => (by_path()?, Change::RemoveAttribute(caller.text(1)?)),
        libc::SYS_lremovexattr => (by_link()?, Change::RemoveAttribute(caller.text(1)?)),
        libc::SYS_fremovexattr => (by_descriptor()?, Change::RemoveAttribute(caller.text(1)?)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (by_path()?, Change::Mode(word(1))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (by_path()?, Change::Owner(word(1), word(2))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (by_link()?, Change::Owner(word(1), word(2))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => (by_path()?, times(caller, 1, None)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => (by_path()?, times(caller, 1, Some(1000))?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (at(0)?, times(caller, 2, Some(1000))?),
        _ => return Err(Errno::NOSYS),
    })
}

/// Two times, each of seconds and, if it has a `fraction`, of that many nanoseconds.
fn times(caller: &Caller, argument: usize, fraction: Option<i64>) -> Result<Change> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    if caller.args[argument] == 0 {
        return Ok(Change::Times(Timestamps { last_access: now, last_modification: now }));
    }
    let width = if fraction.is_some() { 2 } else { 1 };
    let bytes = caller.bytes(argument, 2 * width * size_of::<i64>())?;
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes));
    let time = |at: usize| Timespec {
        tv_sec: words[at],
        tv_nsec: fraction.map_or(0, |unit| words[at + 1].saturating_mul(unit)),
    };
    Ok(Change::Times(Timestamps { last_access: time(0), last_modification: time(width) }))
}
