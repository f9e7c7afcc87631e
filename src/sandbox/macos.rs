//! Seatbelt, through `sandbox-exec`.

use std::ffi::OsStr;
use std::process::Command;
use std::sync::LazyLock;

use super::{Network, Ring, Rules, Watch};
use crate::model::{Guarantees, Sandbox};
use crate::prelude::*;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// `mktemp`, and the cache behind `/usr/bin/git`, use the user's folders under `/var/folders` whatever TMPDIR is.
/// Other programs must not be asked to act for the agent.
const OPENING: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (regex #"^/dev/(null|zero|u?random|ptmx|dtracehelper|tty.*|fd/[0-9]+)$"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/(T/(tmp\.|xcrun_db|TemporaryItems)|C/)"))
(deny appleevent-send lsopen job-creation)
"#;

/// `ps` is setuid, and would not start inside. It shows other processes' variables, so commands go without.
const FOR_HARNESS: &str = "(allow process-exec (with no-sandbox) (literal \"/bin/ps\"))\n";

const FOR_COMMANDS: &str = r#"(deny mach-lookup (global-name "com.apple.SecurityServer" "com.apple.securityd.xpc"))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
"#;

/// It is deprecated, does not start inside another sandbox, and changes with the system. So we try it first.
pub fn available() -> Sandbox {
    static HOLDS: LazyLock<bool> =
        LazyLock::new(|| super::prove() == Guarantees { writes: true, reads: true, network: true, settings: true });
    if *HOLDS { Sandbox::Seatbelt } else { Sandbox::None }
}

/// A profile needs no help with modes, settings or sockets.
pub fn can_watch() -> bool {
    true
}

pub fn command(program: &OsStr, rules: &Rules, _: &Watch) -> io::Result<Command> {
    let mut command = Command::new(SANDBOX_EXEC);
    command.arg("-p").arg(profile(rules)?).arg("--").arg(program);
    Ok(command)
}

/// The last rule that matches wins, so the nearer of two folders comes later.
fn profile(rules: &Rules) -> io::Result<String> {
    fn each<'a>(action: &'a str, paths: &'a [PathBuf]) -> impl Iterator<Item = (&'a str, &'a PathBuf)> {
        paths.iter().map(move |path| (action, path))
    }
    let (allow_reading, allow_writing, deny_writing) =
        ("allow file-read-data", "allow file-write*", "deny file-write*");
    let mut nested =
        Vec::from_iter(each("deny file-read-data", &rules.hidden).chain(each(deny_writing, &rules.protected)));
    nested.extend(each(allow_reading, &rules.readable).chain(each(allow_reading, &rules.state)));
    nested.extend(each(allow_writing, &rules.state));
    nested.sort_by_key(|(_, path)| path.as_os_str().len());
    nested.extend(each("allow file-read-data file-write*", &rules.writable).chain(each(deny_writing, &rules.guarded)));

    let is_harness = matches!(rules.ring, Ring::Harness | Ring::Reviewer { .. });
    let mut profile = [OPENING, if is_harness { FOR_HARNESS } else { FOR_COMMANDS }].concat();
    for (action, path) in nested {
        profile += &format!("({action} (subpath {}))\n", quoted(path)?);
    }
    // Names can be listed, as on Linux: programs look through the folders above their own.
    profile += "(allow file-read-data (vnode-type DIRECTORY))\n";
    if let Network::Closed { sockets } = &rules.network {
        profile += "(deny network*)\n";
        for path in rules.writable.iter().chain(sockets) {
            profile += &format!("(allow network* (subpath {}))\n", quoted(path)?);
        }
    }
    if matches!(rules.ring, Ring::Reviewer { picks_shell: Some(_) }) {
        profile += "(deny process-exec (literal \"/bin/sh\" \"/bin/dash\"))\n";
        for path in &rules.writable {
            profile += &format!("(deny process-exec (subpath {}))\n", quoted(path)?);
        }
    }
    Ok(profile)
}

fn quoted(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8", path.display())))?;
    Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_end_its_string() {
        let rules = Rules { writable: vec![r#"/a") (allow default) ("\"#.into()], ..Rules::default() };
        assert!(profile(&rules).unwrap().contains(r#"(subpath "/a\") (allow default) (\"\\"))"#));
    }

    #[test]
    fn the_nearer_folder_has_the_later_rule() {
        let rules = Rules {
            writable: vec!["/w".into()],
            state: vec!["/h/state".into()],
            guarded: vec!["/h/state/hooks".into()],
            hidden: vec!["/h/state/lent/key".into(), "/h/state".into()],
            network: Network::Closed { sockets: vec!["/run/docker.sock".into()] },
            ..Rules::default()
        };
        let profile = profile(&rules).unwrap();
        let order = [
            r#"(deny file-read-data (subpath "/h/state"))"#,
            r#"(allow file-read-data (subpath "/h/state"))"#,
            r#"(deny file-read-data (subpath "/h/state/lent/key"))"#,
            r#"(deny file-write* (subpath "/h/state/hooks"))"#,
            "(deny network*)",
            r#"(allow network* (subpath "/run/docker.sock"))"#,
        ];
        assert!(order.map(|rule| profile.find(rule).unwrap()).is_sorted(), "{profile}");
    }
}
