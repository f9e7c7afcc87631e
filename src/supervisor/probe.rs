//! Asks a harness whether its own sandbox starts here, and remembers the answer, as asking is slow.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::tree::die_with_parent;
use crate::host::Host;
use crate::text::sha256_hex;
use crate::workspace::{Stamp, create_private_dir};

const PATIENCE: Duration = Duration::from_secs(5);
/// An administrator can change what sandboxes need at any time.
const MEMORY: Duration = Duration::from_secs(60 * 60);

pub fn probe(host: &Host, program: &Path, args: &[&str]) -> bool {
    let note = note_for(host, program, args);
    recall(&note).unwrap_or_else(|| {
        let passed = ask(program, args, note.parent().unwrap_or(&note));
        // Failing to remember only costs time.
        let _ = fs::write(note, passed.to_string());
        passed
    })
}

/// For a dry run, which starts nothing: what the last probe found, or else the usual answer.
pub fn remembered_probe(host: &Host, program: &Path, args: &[&str]) -> bool {
    recall(&note_for(host, program, args)).unwrap_or(true)
}

fn recall(note: &Path) -> Option<bool> {
    let age = fs::metadata(note).ok()?.modified().ok()?.elapsed().ok()?;
    fs::read_to_string(note).ok()?.parse().ok().filter(|_| age < MEMORY)
}

/// The answer holds for one build of the harness, under the restrictions that this process has itself.
fn note_for(host: &Host, program: &Path, args: &[&str]) -> PathBuf {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let restrictions: Vec<&str> = status
        .lines()
        .filter(|line| ["NoNewPrivs", "Seccomp", "CapEff", "Uid"].iter().any(|name| line.starts_with(name)))
        .collect();
    let build = program.canonicalize().ok().and_then(|real| Stamp::at(&real));
    let key = format!("{program:?} {args:?} {build:?} {restrictions:?} {:?}", fs::read_link("/proc/self/ns/user").ok());
    host.cache.join("probes").join(&sha256_hex(key.as_bytes())[..16])
}

/// In a folder of ours, so that no repository's config is loaded.
fn ask(program: &Path, args: &[&str], folder: &Path) -> bool {
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    die_with_parent(&mut command);
    let Ok(mut child) = create_private_dir(folder).and_then(|()| command.spawn()) else { return false };
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Ok(Some(status)) = child.try_wait() {
            return status.success();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.wait();
    false
}
