//! The files through which a repository makes git run a command: its hooks and its config.
//!
//! An agent that commits in place must be able to write to the folder that holds them. So we note them first, and
//! afterwards set aside what it added that would run.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::command::Git;
use super::{Repo, Result, fields};
use crate::files::{entries, remove, replace_whole};
use crate::model::GitDirs;
use crate::prelude::*;
use crate::text::{shell_path, shell_word};

const CONFIGS: [&str; 2] = ["config", "config.worktree"];
/// Of a larger hook, such as a compiled one, only the size is noted.
const LARGEST_KEPT: u64 = 1 << 20;

/// Sections in which any key may run something, or read another file of settings.
const COMMAND_SECTIONS: [&str; 9] =
    ["alias", "pager", "include", "includeif", "hook", "protocol", "sendemail", "guitool", "instaweb"];
/// How the last part of a key ends, in any other section.
#[rustfmt::skip]
const COMMAND_ENDINGS: [&str; 27] = [
    "command", "cmd", "program", "helper", "editor", "pager", "askpass", "hook", "hookspath", "fsmonitor", "gitproxy",
    "external", "textconv", "driver", "clean", "smudge", "process", "difffilter", "uploadpack", "receivepack", "vcs",
    "tunnel", "templatedir", "insteadof", "browser", "transferagent", "path",
];

#[derive(Default, Serialize, Deserialize)]
pub struct GitSettings(BTreeMap<String, Noted>);

#[derive(PartialEq, Serialize, Deserialize)]
enum Noted {
    File {
        content: Vec<u8>,
        mode: u32,
    },
    Large {
        size: u64,
        changed: (i64, i64),
    },
    Link(PathBuf),
    /// The git directory of a linked worktree.
    Worktree,
}

impl GitSettings {
    pub fn of(repo: &GitDirs) -> Self {
        let mut noted = Self::default();
        let pointer = repo.root.join(".git");
        // We change how a worktree's is spelt ourselves.
        if pointer.symlink_metadata().is_ok_and(|found| found.is_file())
            && Repo::at(&repo.root).is_some_and(|found| found.git_dir == repo.git_dir)
        {
            let content = format!("gitdir: {}\n", repo.git_dir.display()).into_bytes();
            noted.0.insert(pointer.to_string_lossy().into_owned(), Noted::File { content, mode: 0o644 });
        } else {
            noted.add(pointer);
        }
        noted.add_git_dir(&repo.common_dir);
        noted
    }

    fn add(&mut self, path: PathBuf) {
        let noted = match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => fs::read_link(&path).map(Noted::Link).ok(),
            Ok(found) if !found.is_file() => None,
            Ok(found) if found.len() > LARGEST_KEPT => {
                Some(Noted::Large { size: found.len(), changed: (found.ctime(), found.ctime_nsec()) })
            }
            Ok(found) => fs::read(&path).map(|content| Noted::File { content, mode: found.mode() }).ok(),
            Err(_) => None,
        };
        self.0.extend(path.into_os_string().into_string().ok().zip(noted));
    }

    /// With those of its worktrees and submodules. A symlink is noted, and not followed.
    fn add_git_dir(&mut self, dir: &Path) {
        if !dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return self.add(dir.to_owned());
        }
        let inside = |name: &str| {
            Vec::from_iter(entries(&dir.join(name)).filter(|_| !dir.join(name).is_symlink()).map(|it| it.path()))
        };
        CONFIGS.iter().chain(&["hooks", "modules", "worktrees", "commondir"]).for_each(|name| self.add(dir.join(name)));
        if dir.join("gitdir").is_file() && dir.parent().is_some_and(|folder| folder.ends_with("worktrees")) {
            self.0.insert(dir.to_string_lossy().into_owned(), Noted::Worktree);
        }
        inside("hooks")
            .into_iter()
            .filter(|hook| hook.extension().is_none_or(|it| it != "sample"))
            .for_each(|hook| self.add(hook));
        // A submodule's name may have slashes.
        let deeper =
            if dir.join("HEAD").exists() { [inside("modules"), inside("worktrees")].concat() } else { inside("") };
        deeper.iter().filter(|inner| inner.is_dir()).for_each(|inner| self.add_git_dir(inner));
    }

    /// Takes out what would run and is new since `self`, and keeps it in `folder`. Gives warnings.
    pub fn set_aside_changes(&self, repo: &GitDirs, folder: &Path) -> Vec<String> {
        let (mut warnings, mut set_aside) = (Vec::new(), Vec::new());
        let all = Self::of(repo).0;
        let changed = || all.iter().filter(|(name, now)| self.0.get(*name) != Some(now));
        // Another run may have made one meanwhile, and the user has yet to run git there.
        let new_worktrees = Vec::from_iter(changed().filter(|(_, now)| **now == Noted::Worktree).map(|(name, _)| name));
        for (name, now) in
            changed().filter(|(name, _)| !new_worktrees.iter().any(|new| Path::new(name).starts_with(new)))
        {
            let (path, before) = (Path::new(name), self.0.get(name));
            let is_config = matches!((now, before), (Noted::File { .. }, None | Some(Noted::File { .. })))
                && CONFIGS.iter().any(|it| path.ends_with(it));
            // Git cannot edit a config that is malformed or locked, so then the whole change goes.
            let unset = is_config.then(|| unset_commands(path, before).ok()).flatten();

            match unset.map_or_else(|| move_aside(path, now, before, folder).map(|taken| vec![taken]), Ok) {
                Ok(taken) => set_aside.extend(taken),
                Err(cause) => warnings
                    .push(format!("read {name} before you run git: it changed, and could not be set aside ({cause})")),
            }
        }
        if !set_aside.is_empty() {
            let (names, commands): (Vec<String>, Vec<String>) = set_aside.into_iter().unzip();
            let (names, commands) = (names.join(", "), commands.join(" && "));
            warnings.push(format!(
                "these would make git run a command, and were set aside: {names}; if you trust them, run: {commands}"
            ));
        }
        let is_lost_hook = |name: &str| {
            !all.contains_key(name)
                && Path::new(name).parent().is_some_and(|it| it.ends_with("hooks") && it.is_dir() && !it.is_symlink())
        };
        for (name, before) in self.0.iter().filter(|(name, _)| is_lost_hook(name)) {
            if restore(Path::new(name), before).is_ok() {
                warnings.push(format!("your hook {name} was deleted during the run, and is back"));
            }
        }
        warnings
    }
}

/// Gives what it was, and the command that brings it back.
fn move_aside(path: &Path, now: &Noted, before: Option<&Noted>, folder: &Path) -> io::Result<(String, String)> {
    crate::files::create_private_dir(folder)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let kept = folder.join(format!("{}-{name}", entries(folder).count() + 1));
    match now {
        Noted::Link(target) => symlink(target, &kept)?,
        _ => drop(fs::copy(path, &kept)?),
    }
    remove(path)?;
    before.map_or(Ok(()), |before| restore(path, before))?;
    Ok((name.into_owned(), format!("mv {} {}", shell_path(&kept), shell_path(path))))
}

fn restore(path: &Path, noted: &Noted) -> io::Result<()> {
    match noted {
        Noted::File { content, mode } => {
            replace_whole(path, content).and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(*mode)))
        }
        Noted::Link(target) => symlink(target, path),
        Noted::Large { .. } | Noted::Worktree => Err(io::Error::other("it was too large to keep as it had been")),
    }
}

/// As [`move_aside`], for each key. Other changes to the file stay.
fn unset_commands(path: &Path, before: Option<&Noted>) -> Result<Vec<(String, String)>> {
    let config = |file: &Path, args: &[&str]| Git::new(Path::new("/"), &["config", "--file"]).args([file]).args(args);
    let settings = |content: Vec<u8>| {
        let listing = config(Path::new("-"), &["--list", "-z"]).input(content).run()?;
        let pair = |entry: &[u8]| {
            let entry = String::from_utf8_lossy(entry);
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            (key.to_owned(), value.to_owned())
        };
        Result::Ok(Vec::from_iter(fields(&listing).map(pair)))
    };
    let old = if let Some(Noted::File { content, .. }) = before { settings(content.clone())? } else { Vec::new() };
    let mut added = settings(fs::read(path)?)?;
    added.retain(|setting| !old.contains(setting) && runs_command(&setting.0, &setting.1));
    for key in BTreeSet::from_iter(added.iter().map(|(key, _)| key.as_str())) {
        config(path, &["--unset-all", "--", key]).run()?;
        for (_, value) in old.iter().filter(|(name, _)| name == key) {
            config(path, &["--add", "--", key, value]).run()?;
        }
    }
    let described = |(key, value): (String, String)| {
        (key.clone(), format!("git config --file {} {} {}", shell_path(path), shell_word(&key), shell_word(&value)))
    };
    Ok(added.into_iter().map(described).collect())
}

fn runs_command(key: &str, value: &str) -> bool {
    let (section, name) = (key.split('.').next().unwrap_or(key), key.rsplit('.').next().unwrap_or(key));
    // An alias of one word only renames a command of git's.
    let is_switch = matches!(value, "true" | "false") || (section == "alias" && !value.contains(char::is_whitespace));
    let names_one = COMMAND_SECTIONS.contains(&section) || COMMAND_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (names_one && !is_switch) || value.starts_with('!') || value.starts_with("ext::")
}

#[cfg(test)]
mod tests {
    use super::runs_command;

    #[test]
    fn settings_that_run_something_are_told_from_those_that_do_not() {
        let running = "core.pager core.sshcommand core.hookspath core.fsmonitor filter.x.clean diff.x.textconv alias.st \
            credential.helper gpg.ssh.program includeif.gitdir:/.path merge.x.driver remote.origin.uploadpack";
        assert_eq!(running.split_whitespace().find(|key| !runs_command(key, "planted word")), None);
        let harmless = "user.name branch.x.remote remote.origin.url submodule.lib.url core.autocrlf pull.rebase";
        assert_eq!(harmless.split(' ').find(|key| runs_command(key, "value")), None);
        assert!(runs_command("submodule.lib.update", "!planted") && !runs_command("core.fsmonitor", "true"));
    }
}
