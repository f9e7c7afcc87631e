//! Has another process's git ignore some untracked files of one linked worktree. `info/exclude` serves all checkouts,
//! and a setting for one would need an extension in the user's config.

use std::os::unix::ffi::OsStrExt;

use super::replica::quoted;
use super::{Repo, Result, Settings};
use crate::env_vars::XDG_CONFIG_HOME;
use crate::host::Host;
use crate::prelude::*;

/// Both are in the worktree's git directory.
const RULES: &str = "delegate-exclude";
const CONFIG: &str = "delegate-config";

impl Repo {
    pub fn write_excludes(&self, files: &[Vec<u8>], settings: &Settings, host: &Host) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // Git takes one such file, so the user's own rules go into it.
        let users = match settings.path("core.excludesfile") {
            Some(file) => host.expand_home(&file.to_string_lossy()),
            None => host.dir(XDG_CONFIG_HOME, ".config").join("git/ignore"),
        };
        let mut rules = host.read_settings(&self.root.join(users)).unwrap_or_default().into_bytes();
        for file in files {
            rules.extend(b"\n/");
            for &byte in file {
                match byte {
                    b'\n' | b'\r' => rules.push(b'?'),
                    b'\\' | b'*' | b'?' | b'[' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
        }
        fs::write(self.git_dir.join(RULES), rules)?;
        Ok(fs::write(self.git_dir.join(CONFIG), self.excludes_config())?)
    }

    /// The value of `GIT_CONFIG_PARAMETERS` that puts them in force, here and in no other repository.
    pub fn excludes_parameter(&self) -> Option<String> {
        let config = self.git_dir.join(CONFIG);
        // Once the repository has moved, it would only take the user's own rules away.
        fs::read(&config).ok().filter(|text| *text == self.excludes_config())?;
        let own = Path::new("worktrees").join(self.git_dir.file_name()?);
        // The second is for the agent's private git directory.
        String::from_utf8([include_parameter(&own, &config), include_parameter(&own.join(""), &config)].concat()).ok()
    }

    fn excludes_config(&self) -> Vec<u8> {
        [b"[core]\nexcludesFile = ", &*quoted(self.git_dir.join(RULES).as_os_str().as_bytes()), b"\n"].concat()
    }
}

/// An entry of `GIT_CONFIG_PARAMETERS` by which git reads `file` in `git_dir` or, if that ends in a slash, in any under it.
pub(super) fn include_parameter(git_dir: &Path, file: &Path) -> Vec<u8> {
    let as_pattern = |byte: &u8| if b"*[\\=\n".contains(byte) { b'?' } else { *byte };
    let pattern = Vec::from_iter(git_dir.as_os_str().as_bytes().iter().map(as_pattern));
    let setting = [b"includeIf.gitdir:", &*pattern, b".path=", file.as_os_str().as_bytes()].concat();
    [b"'", &*Vec::from_iter(setting.split(|&byte| byte == b'\'')).join(&br"'\''"[..]), b"' "].concat()
}
