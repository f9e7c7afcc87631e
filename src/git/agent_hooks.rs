//! Hooks of ours for an agent's git, in one worktree and for no other process. Each is a link to this program, which then
//! runs the project's own hook.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::command::Git;
use super::replica::quoted;
use super::{Repo, Result, private};
use crate::env_vars::GIT_CONFIG_PARAMETERS;
use crate::files::{entries, remove};
use crate::model::path_of;
use crate::prelude::*;

/// In the worktree's git directory. It has a folder of hooks for each repository.
const FOLDER: &str = "delegate-hooks";
const CONFIG: &str = "config";
const NOTE: &str = "note.json";
/// The hooks leave the user's changes uncommitted, and those would otherwise stop a rebase or a merge.
const SETTINGS: &str = "[rebase]\nautoStash = true\n[merge]\nautoStash = true\n[core]\nhooksPath = ";
/// An install may add these during the turn. To link all that git knows would slow its every command.
const USUAL: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];

impl Repo {
    /// Each of `repos` is this one or a submodule, with a note for its hooks to read.
    pub fn write_agent_hooks(&self, repos: &[(Self, Vec<u8>)], names: &[&str]) -> Result<()> {
        let (top, program, mut config) = (self.git_dir.join(FOLDER), std::env::current_exe()?, Vec::new());
        remove(&top)?;
        fs::create_dir(&top)?;
        for (number, (repo, note)) in repos.iter().enumerate() {
            let folder = top.join(number.to_string());
            fs::create_dir(&folder)?;
            let projects = repo.hooks_path()?.unwrap_or_else(|| repo.common_dir.join("hooks"));
            let present = entries(&projects).map(|hook| hook.file_name());
            let linked = present.chain(USUAL.iter().chain(names).map(OsString::from));
            for name in BTreeSet::from_iter(linked.filter(|name| name != CONFIG && !name.as_bytes().contains(&b'.'))) {
                symlink(&program, folder.join(name))?;
            }
            fs::write(folder.join(NOTE), note)?;
            fs::write(folder.join(CONFIG), [SETTINGS.as_bytes(), &quoted(folder.as_os_str().as_bytes())].concat())?;
            for git_dir in [repo.git_dir.clone(), private::dir_in(&repo.git_dir)] {
                let condition = quoted(&[b"gitdir:", &*as_pattern(git_dir.as_os_str().as_bytes())].concat());
                config.extend(
                    [b"[includeIf ", &*condition, format!("]\npath = {number}/{CONFIG}\n").as_bytes()].concat(),
                );
            }
        }
        Ok(fs::write(top.join(CONFIG), config)?)
    }

    /// The value of `GIT_CONFIG_PARAMETERS` that puts those hooks in force, and [our ignore rules](Repo::write_excludes).
    pub fn parameters_for_agent(&self) -> Option<String> {
        let hooks = Some(self.git_dir.join(FOLDER)).filter(|top| top.exists()).map(|top| including(&top));
        self.excludes_parameter().into_iter().chain(hooks).reduce(|first, second| format!("{first} {second}"))
    }
}

/// A pattern that matches just this path.
pub(super) fn as_pattern(path: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern
}

pub(super) fn as_parameter(setting: &str) -> String {
    format!("'{}'", setting.replace('\'', r"'\''"))
}

fn including(top: &Path) -> String {
    as_parameter(&format!("include.path={}", top.join(CONFIG).display()))
}

/// One of those hooks, which git has started in the top folder of its working tree.
pub struct AgentHook<'a> {
    name: &'a str,
    folder: &'a Path,
    top: &'a Path,
}

impl<'a> AgentHook<'a> {
    /// If `program`, as this process was called, is one.
    pub fn called_as(program: &'a Path) -> Option<Self> {
        let (name, folder) = (program.file_name()?.to_str()?, program.parent()?);
        Some(Self { name, folder, top: folder.parent().filter(|top| top.ends_with(FOLDER))? })
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    pub fn note(&self) -> io::Result<Vec<u8>> {
        fs::read(self.folder.join(NOTE))
    }

    pub fn repo(&self) -> io::Result<Repo> {
        Repo::as_agents_git_sees(&std::env::current_dir()?).ok_or_else(|| io::Error::other("it is in no working tree"))
    }

    /// Becomes the project's hook of this name, and returns only if there is none. `input` is what we have read of ours.
    pub fn hand_on(&self, args: &[OsString], input: Option<String>) -> Result<()> {
        let folder = Git::as_user(Path::new("."), &["rev-parse", "--git-path", "hooks"]).run()?;
        let hook = Path::new(".").join(path_of(folder.trim_ascii_end())).join(self.name);
        if rustix::fs::access(&hook, rustix::fs::Access::EXEC_OK).is_err() {
            return Ok(());
        }
        let mut command = Command::new(hook);
        if let Some(input) = input {
            let mut file = tempfile::tempfile()?;
            file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
            command.stdin(file);
        }
        // Hook managers look where the hooks are, and must find their own.
        let parameters = std::env::var(GIT_CONFIG_PARAMETERS).unwrap_or_default().replace(&including(self.top), "");
        Err(command.args(args).env(GIT_CONFIG_PARAMETERS, parameters.trim()).exec().into())
    }
}
