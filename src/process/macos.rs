//! Process control on macOS, which has no subreaper: the child's process group, and a regular look at `ps`.

use std::process::{Command, Stdio};

use super::Process;
use crate::prelude::*;

pub const ADOPTS_ORPHANS: bool = false;

pub fn adopt_orphans() {}

/// There is no such signal here. The next command finds the child by its environment and ends it.
pub fn die_with_parent(_: &mut Command) {}

pub fn make_fifo(path: &Path) -> io::Result<()> {
    let made = Command::new("/usr/bin/mkfifo").args(["-m", "600"]).arg(path).stdin(Stdio::null()).status()?;
    if made.success() { Ok(()) } else { Err(io::Error::other("mkfifo failed")) }
}

/// The lines of `ps`, less the one for `ps` itself.
fn ps(args: &[&str]) -> Vec<(i32, String)> {
    let spawned = Command::new("/bin/ps").args(args).env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let Ok((own, output)) = spawned.and_then(|ps| Ok((ps.id(), ps.wait_with_output()?))) else { return Vec::new() };
    let split = |line: &str| {
        line.trim_start().split_once(' ').and_then(|(pid, rest)| Some((pid.parse().ok()?, rest.to_owned())))
    };
    let listing = String::from_utf8_lossy(&output.stdout);
    listing.lines().filter_map(split).filter(|(pid, _)| i64::from(*pid) != i64::from(own)).collect()
}

pub(super) fn processes() -> Vec<Process> {
    let rows = ps(&["-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=", "-o", "lstart="]);
    rows.iter().filter_map(|(pid, rest)| parse(*pid, rest)).collect()
}

fn parse(pid: i32, rest: &str) -> Option<Process> {
    match rest.split_whitespace().collect::<Vec<_>>().as_slice() {
        [parent, group, state, started @ ..] if !state.starts_with('Z') => {
            Some(Process { pid, parent: parent.parse().ok()?, group: group.parse().ok()?, started: started.join(" ") })
        }
        _ => None,
    }
}

/// Split at spaces, which is good enough to tell a supervisor by.
pub fn arguments(pid: i32) -> Vec<String> {
    let rows = ps(&["-ww", "-o", "pid=", "-o", "command=", "-p", &pid.to_string()]);
    rows.iter().flat_map(|(_, line)| line.split_whitespace()).map(str::to_owned).collect()
}

/// Orphans lose their ancestors here, so a nested run is known by its environment alone.
pub fn supervisor_above(_: i32) -> Option<std::path::PathBuf> {
    None
}

pub(super) fn current_folders() -> Vec<PathBuf> {
    let listing = Command::new("/usr/sbin/lsof").args(["-w", "-d", "cwd", "-Fn"]).stdin(Stdio::null()).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect()
}

pub fn marked_with(mark: &str) -> Vec<i32> {
    let rows = ps(&["-A", "-E", "-ww", "-o", "pid=", "-o", "command="]);
    rows.into_iter().filter(|(_, line)| line.split(' ').any(|word| word == mark)).map(|(pid, _)| pid).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_give_parent_group_and_start_and_zombies_give_nothing() {
        let started = "Thu Dec 3 09:15:02 2026".to_owned();
        assert_eq!(
            parse(70, "   1    69 Ss+  Thu Dec  3 09:15:02 2026"),
            Some(Process { pid: 70, parent: 1, group: 69, started })
        );
        assert_eq!(parse(71, "  70    69 Z    Thu Dec  3 09:15:02 2026"), None);
    }

    #[test]
    fn ps_shows_this_process() {
        let is_us = |process: &Process| i64::from(process.pid) == i64::from(std::process::id());
        assert!(!Path::new("/bin/ps").exists() || processes().iter().any(is_us));
    }
}
