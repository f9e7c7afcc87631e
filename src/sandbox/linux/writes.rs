//! Keeps a harness's file tools off its own settings. Landlock cannot take a file out of a folder that is writable.

use libc::{AT_FDCWD, c_long};
use rustix::fs::{AtFlags, CWD, RenameFlags};
use rustix::io::{Errno, Result};

use super::caller::{Answer, Caller, Held};
use super::can_move_between_folders;
use crate::host::resolve_existing;
use crate::prelude::{Path, PathBuf, fs};
use crate::sandbox::Rules;

pub const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// Each with the argument that has its flags.
#[rustfmt::skip]
pub const OPENS: &[(c_long, u32)] = &[(libc::SYS_openat, 2), #[cfg(target_arch = "x86_64")] (libc::SYS_open, 1)];

#[rustfmt::skip]
pub const CALLS: &[c_long] = &[
    libc::SYS_mkdirat, libc::SYS_unlinkat, libc::SYS_symlinkat,
    #[cfg(target_arch = "x86_64")] libc::SYS_creat,
    #[cfg(target_arch = "x86_64")] libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")] libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")] libc::SYS_symlink,
];

#[rustfmt::skip]
pub const MOVES: &[c_long] = &[
    libc::SYS_renameat, libc::SYS_renameat2, libc::SYS_linkat,
    #[cfg(target_arch = "x86_64")] libc::SYS_rename,
    #[cfg(target_arch = "x86_64")] libc::SYS_link,
];

/// For a call that opens, removes or makes one name.
pub fn check(caller: &Caller, rules: &Rules) -> Result<Answer> {
    let (folder, argument, follows) = match caller.call {
        libc::SYS_mkdirat => return make_folder(&caller.named_at(caller.number(0), 1)?, rules),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir => return make_folder(&caller.named_at(AT_FDCWD, 0)?, rules),
        libc::SYS_openat => (caller.number(0), 1, true),
        libc::SYS_unlinkat => (caller.number(0), 1, false),
        libc::SYS_symlinkat => (caller.number(1), 2, false),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_symlink => (AT_FDCWD, 1, false),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => (AT_FDCWD, 0, false),
        _ => (AT_FDCWD, 0, true),
    };
    // A link to a file that is not there yet would create it.
    let target = |link: &PathBuf| {
        let target = link.with_file_name(fs::read_link(link).ok().filter(|_| follows)?);
        Some(resolve_existing(target.parent()?).join(target.file_name()?))
    };
    let mut names = std::iter::successors(Some(caller.named_at(folder, argument)?), target).take(MOST_LINKS);
    if names.any(|name| touches_settings(&name, rules, !follows)) { Err(Errno::ACCESS) } else { Ok(Answer::Proceed) }
}

/// A harness makes its empty folders of settings as it starts. One in the place of a file would break it.
fn make_folder(name: &Path, rules: &Rules) -> Result<Answer> {
    if name.extension().is_some() && rules.guarded.iter().any(|settings| settings == name) {
        Err(Errno::ACCESS)
    } else {
        Ok(Answer::Proceed)
    }
}

/// `with_folders` is for a call that would take the settings away along with a folder, or bring others.
fn touches_settings(name: &Path, rules: &Rules, with_folders: bool) -> bool {
    rules.guarded.iter().any(|settings| name.starts_with(settings) || (with_folders && settings.starts_with(name)))
}

/// For a rename or a hard link.
pub fn relink(caller: &Caller, rules: &Rules) -> Result<Answer> {
    let ([from, to], flags) = match caller.call {
        libc::SYS_renameat => ([(caller.number(0), 1), (caller.number(2), 3)], 0),
        libc::SYS_renameat2 | libc::SYS_linkat => {
            ([(caller.number(0), 1), (caller.number(2), 3)], caller.args[4] as u32)
        }
        _ => ([(AT_FDCWD, 0), (AT_FDCWD, 1)], 0),
    };
    let (from, to) = (caller.named_at(from.0, from.1)?, caller.named_at(to.0, to.1)?);
    #[cfg(target_arch = "x86_64")]
    let is_link = [libc::SYS_linkat, libc::SYS_link].contains(&caller.call);
    #[cfg(not(target_arch = "x86_64"))]
    let is_link = caller.call == libc::SYS_linkat;
    let followed = (is_link && flags != 0).then(|| resolve_existing(&from));
    if [&from, &to].into_iter().chain(&followed).any(|name| touches_settings(name, rules, true)) {
        return Err(Errno::ACCESS);
    }
    if can_move_between_folders() || from.parent() == to.parent() || followed.is_some() {
        return Ok(Answer::Proceed);
    }
    move_for_caller([&from, &to], rules, |from, to| match is_link {
        true => rustix::fs::linkat(CWD, from, CWD, to, AtFlags::empty()),
        false => rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::from_bits_retain(flags)),
    })
}

/// Does what an old Landlock would refuse, if both folders are the caller's own.
fn move_for_caller(names: [&Path; 2], rules: &Rules, act: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<Answer> {
    let hold = |name: &Path| {
        let (folder, name) = name.parent().zip(name.file_name()).ok_or(Errno::INVAL)?;
        let folder = Held::open(folder, true)?;
        let place = folder.place()?;
        let holds_protected = rules.protected.iter().any(|path| path.starts_with(place.join(name)));
        let path = folder.handle().join(name);
        if rules.may_write(&place) && !holds_protected { Ok((folder, path)) } else { Err(Errno::XDEV) }
    };
    let ((_from_folder, from), (_to_folder, to)) = (hold(names[0])?, hold(names[1])?);
    act(&from, &to).map(|()| Answer::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_the_first_landlock_we_move_a_file_only_between_writable_folders() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["own/a", "own/b", "other"].iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
        fs::write(root.join("own/a/file"), "").unwrap();
        let rules = Rules { writable: vec![root.join("own")], ..Rules::default() };
        let moved = |from, to| {
            move_for_caller([&root.join(from), &root.join(to)], &rules, |a, b| rustix::fs::rename(a, b)).err()
        };
        assert_eq!(moved("own/a/file", "other/file"), Some(Errno::XDEV));
        assert_eq!(moved("own", "own/b/self"), Some(Errno::XDEV));
        assert_eq!(moved("own/a/file", "own/b/file"), None);
        assert!(root.join("own/b/file").exists());
    }
}
