//! Stops a push from a private git directory that has got past the [wrapper](super::wrapper), as under `env -i`.
//!
//! The directory's config has two settings that only a push reads, and the variables that come with the wrapper take them
//! back. Git refuses a push option with a line end in it. Where `-o` replaces that, it fails to sign the push.

use std::os::unix::ffi::OsStrExt;

use super::excludes::include_parameter;
use super::replica::quoted;
use super::{Repo, Result};
use crate::prelude::*;

/// True, but spelt so that it is not taken for the user's setting in a nested run.
const SIGNED: &[u8] = b"0x1";

/// The config that locks. Whoever looks for the cause of git's error finds the way on in it.
pub(super) fn lock(wrapper: &Path) -> Vec<u8> {
    let advice = b"Do not override this: it keeps the user's uncommitted changes out of pushes. Push with\n";
    config([&*[advice, wrapper.join("git").as_os_str().as_bytes()].concat()], SIGNED)
}

/// Writes `file`, and gives the entry of `GIT_CONFIG_PARAMETERS` by which it unlocks `repo`, and no other.
pub(super) fn write_key(repo: &Repo, file: &Path) -> Result<Vec<u8>> {
    let settings = repo.settings()?;
    // An empty one drops those before it, the user's own among them.
    let options = [&b""[..]].into_iter().chain(settings.values("push.pushoption").filter(|it| !it.contains(&b'\n')));
    let signing = settings.values("push.gpgsign").filter(|value| *value != SIGNED).last();
    fs::write(file, config(options, signing.unwrap_or(b"false")))?;
    Ok(include_parameter(&repo.git_dir.join(""), file))
}

fn config<'a>(options: impl IntoIterator<Item = &'a [u8]>, signing: &[u8]) -> Vec<u8> {
    let mut config = [b"[push]\n\tgpgSign = ", &*quoted(signing), b"\n"].concat();
    config.extend(options.into_iter().flat_map(|option| [b"\tpushOption = ", &*quoted(option), b"\n"].concat()));
    config
}
