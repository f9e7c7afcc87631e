//! Stops a push from a private git directory that has got past the [wrapper](super::wrapper), as under `env -i`.
//!
//! Git refuses to push with a push option that has a line end in it, and no other command reads that setting. So the
//! directory's config has such an option, and the variables that come with the wrapper take it away again.

use std::os::unix::ffi::OsStrExt;

use super::replica::quoted;
use super::{Repo, Result};
use crate::prelude::*;

/// The config that locks. Whoever looks for the cause of git's error finds the way on in it.
pub(super) fn lock(wrapper: &Path) -> Vec<u8> {
    let advice = b"Do not override this: it keeps the user's uncommitted changes out of pushes. Push with\n";
    push_option(&[advice, wrapper.join("git").as_os_str().as_bytes()].concat())
}

/// Writes `file`, and gives the entry of `GIT_CONFIG_PARAMETERS` by which it unlocks `repo`, and no other.
pub(super) fn write_key(repo: &Repo, file: &Path) -> Result<Vec<u8>> {
    // An empty one drops those before it, the user's own among them.
    let settings = repo.settings()?;
    let users = settings.values("push.pushoption").filter(|option| !option.contains(&b'\n'));
    fs::write(file, Vec::from_iter([&b""[..]].into_iter().chain(users).flat_map(push_option)))?;

    let as_pattern = |byte: &u8| if b"*[\\=\n".contains(byte) { b'?' } else { *byte };
    let folder = Vec::from_iter(repo.git_dir.as_os_str().as_bytes().iter().map(as_pattern));
    let setting = [b"includeIf.gitdir:", &*folder, b"/.path=", file.as_os_str().as_bytes()].concat();
    Ok([b"'", &*Vec::from_iter(setting.split(|&byte| byte == b'\'')).join(&br"'\''"[..]), b"' "].concat())
}

fn push_option(value: &[u8]) -> Vec<u8> {
    [b"[push]\n\tpushOption = ", &*quoted(value), b"\n"].concat()
}
