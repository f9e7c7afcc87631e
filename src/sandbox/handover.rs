//! How a harness's commands get into a ring of their own.
//!
//! Whichever shell the harness starts runs our hook first. That becomes a client, which hands the command to a server
//! that the supervisor has started in the other ring. All of a turn's commands are that server's children, so that they
//! can signal and connect to each other.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};

use super::Rules;
use super::variables::Withheld;
use crate::env_vars::{BASH_ENV, SHELL, SHLVL, ZDOTDIR};
use crate::files::replace_whole;
use crate::host::Host;
use crate::model::{Scratch, Spec};
use crate::prelude::*;
use crate::process::{self, Forwarded};
use crate::text::{shell_path, shell_word};
use crate::threads::detach;

/// The first argument of a client. Its settings, a shell and that shell's arguments follow.
pub const CLIENT_WORD: &str = "__shell";
/// The first argument of a server. Each client comes over the socket that is its stdin.
pub const SERVER_WORD: &str = "__commands";
/// How a client's output starts if its command was never run.
pub const NOT_STARTED: &str = "delegate: the sandbox could not start this command";
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Handover {
    folder: PathBuf,
    /// The user's bash or zsh.
    shell: PathBuf,
    /// The name of a script of the harness's own that only watches over a command, and must stay its child.
    own_script: Option<String>,
}

/// What a client needs to know.
#[derive(Serialize, Deserialize)]
struct Settings {
    socket: PathBuf,
    withheld: Withheld,
    /// `None` takes a variable away.
    variables: BTreeMap<String, Option<String>>,
    /// The user's start-up files are hidden.
    is_bare: bool,
}

impl Handover {
    /// `None` on a machine with no bash, where a harness would take a shell that has no hook.
    pub fn plan(scratch: &Scratch, host: &Host, own_script: Option<&str>) -> Option<Self> {
        let bash = host.find_program("/bin/bash").or_else(|| host.find_program("bash"))?;
        let chosen = host.var(SHELL).filter(|shell| shell.ends_with("/bash") || shell.ends_with("/zsh"));
        let shell = chosen.and_then(|shell| host.find_program(shell)).unwrap_or(bash);
        Some(Self { folder: scratch.files().join("shell"), shell, own_script: own_script.map(str::to_owned) })
    }

    /// Stands in for the user's shell, under the same name.
    pub fn stand_in(&self) -> PathBuf {
        self.folder.join(self.shell.file_name().unwrap_or_default())
    }

    pub fn socket(scratch: &Scratch) -> PathBuf {
        scratch.temp.join(".commands")
    }

    /// For the harness.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        // Bash expands this one, as if in double quotes.
        let hook = ['\\', '$', '`']
            .into_iter()
            .fold(text(self.folder.join("hook")), |path, c| path.replace(c, &format!("\\{c}")));
        // At the first level, bash takes a socket on its stdin for a remote login, and skips BASH_ENV.
        [
            (SHELL, text(self.stand_in())),
            (BASH_ENV, hook),
            (ZDOTDIR, text(self.folder.clone())),
            (SHLVL, "1".to_owned()),
        ]
    }

    /// `rules` are those of the commands.
    pub fn write_files(&self, spec: &Spec, rules: &Rules, host: &Host) -> io::Result<()> {
        let theirs = |name: &str| (name.to_owned(), host.var(name).filter(|_| !spec.read_only).map(str::to_owned));
        let mut variables = BTreeMap::from([BASH_ENV, ZDOTDIR].map(theirs));
        variables.insert(SHELL.to_owned(), Some(self.shell.to_string_lossy().into_owned()));
        if spec.read_only {
            variables
                .extend(for_offline_builds(&spec.scratch.temp).map(|(name, value)| (name.to_owned(), Some(value))));
        }
        let (socket, withheld) = (Self::socket(&spec.scratch), rules.withheld.clone());
        let settings = self.folder.join("settings.json");
        replace_whole(
            &settings,
            &serde_json::to_vec(&Settings { socket, withheld, variables, is_bare: spec.read_only })?,
        )?;

        let client = format!("exec {} {CLIENT_WORD} {}", shell_path(&std::env::current_exe()?), shell_path(&settings));
        let own_script = shell_word(self.own_script.as_deref().unwrap_or("-"));
        let bash = format!(
            r#"if [ -n "${{BASH_EXECUTION_STRING+set}}" ] && [ "$0" != {own_script} ]; then {client} "$BASH" -c "$BASH_EXECUTION_STRING" "$0" "$@"; fi"#
        );
        let zsh = format!(
            r#"if [ -n "${{ZSH_EXECUTION_STRING+set}}" ]; then {client} zsh -c "$ZSH_EXECUTION_STRING" "$0" "$@"; fi"#
        );
        let stand_in = format!("#!/bin/sh\n{client} {} \"$@\"", shell_path(&self.shell));
        for (path, script) in
            [(self.folder.join("hook"), bash), (self.folder.join(".zshenv"), zsh), (self.stand_in(), stand_in)]
        {
            replace_whole(&path, format!("{script}\n").as_bytes())?;
        }
        fs::set_permissions(self.stand_in(), fs::Permissions::from_mode(0o700))
    }
}

/// A reviewer can neither fetch nor write to the user's caches, and tools must not insist on either.
fn for_offline_builds(temp: &Path) -> impl Iterator<Item = (&'static str, String)> {
    let caches = ["GOCACHE", "UV_CACHE_DIR", "npm_config_cache"]
        .map(|name| (name, temp.join(name).to_string_lossy().into_owned()));
    let switches = ["CARGO_NET_OFFLINE", "UV_NO_SYNC"].map(|name| (name, "true".to_owned()));
    caches.into_iter().chain(switches)
}

/// The whole life of a client.
pub fn hand_over(args: &[OsString]) -> ExitCode {
    let run = || {
        let [settings, shell, words @ ..] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
        let Settings { socket, withheld, variables, is_bare } = json::from_slice(&fs::read(settings)?)?;
        let is_kept = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            !variables.contains_key(&*name) && !withheld.covers(&name, &value.to_string_lossy())
        };
        let set = variables.iter().filter_map(|(name, value)| Some((name.into(), value.as_ref()?.into())));
        let bare: &[&str] = match Path::new(shell).ends_with("zsh") {
            _ if !is_bare => &[],
            true => &["-f"],
            false => &["--noprofile", "--norc"],
        };
        let args = [shell.clone()].into_iter().chain(bare.iter().map(OsString::from)).chain(without_login(words));
        process::forward(
            UnixStream::connect(socket)?,
            args.collect(),
            std::env::vars_os().filter(is_kept).chain(set).collect(),
        )
    };
    ExitCode::from(run().unwrap_or_else(|cause: io::Error| {
        let _ = writeln!(io::stderr(), "{NOT_STARTED}: {cause}");
        126
    }))
}

/// A login shell would reset PATH, and so lose the user's venv and tools. The options end at the script.
fn without_login(words: &[OsString]) -> impl Iterator<Item = OsString> {
    let options = words.iter().take_while(|word| word.as_encoded_bytes().starts_with(b"-")).count();
    let kept = words[..options].iter().filter(|word| *word != "-l" && *word != "--login");
    kept.map(|word| if word == "-lc" { "-c".into() } else { word.clone() }).chain(words[options..].iter().cloned())
}

/// The whole life of a server. It ends when the supervisor lets go of it.
pub fn serve() -> Result<()> {
    let supervisor =
        io::stdin().as_fd().try_clone_to_owned().context(Code::ChildLaunchFailed, "cannot serve commands")?;
    let supervisor = UnixStream::from(supervisor);
    let command_of = |Forwarded { args, variables, .. }: &Forwarded| {
        let (shell, words) = args.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(shell);
        command.args(words).env_clear().envs(variables.iter().cloned());
        Ok(command)
    };
    while let Ok(clients) = process::receive_descriptors(&supervisor) {
        for client in clients {
            // A client that gets no answer says so itself.
            let _ = detach(move || process::serve_forwarded(client.into(), Some(GRACE), command_of));
        }
    }
    Ok(())
}
