//! What is mounted inside a folder. Deleting the folder would delete that too.

use std::os::unix::ffi::OsStringExt;

use crate::host::resolve_existing;
use crate::prelude::*;

/// Fails if anything is mounted at or under `folder`.
pub fn refuse_mounts(folder: &Path) -> io::Result<()> {
    let folder = resolve_existing(folder);
    match mount_points().into_iter().find(|point| point.starts_with(&folder)) {
        Some(point) => Err(io::Error::other(format!("{} is a mount point; unmount it first", point.display()))),
        None => Ok(()),
    }
}

/// The system's own table, since a bind mount has the device number of what is around it.
fn mount_points() -> Vec<PathBuf> {
    if cfg!(target_os = "linux") {
        let table = fs::read("/proc/self/mounts").unwrap_or_default();
        let points = table.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
        return points.map(unescape).collect();
    }
    let table = std::process::Command::new("/sbin/mount").output().map(|output| output.stdout).unwrap_or_default();
    let point = |line: &str| Some(line.split_once(" on ")?.1.rsplit_once(" (")?.0.into());
    String::from_utf8_lossy(&table).lines().filter_map(point).collect()
}

/// Linux writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.extend(str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()));
        path.extend(rest);
    }
    std::ffi::OsString::from_vec(path).into()
}
