//! Asks a harness whether its own sandbox starts here, and remembers the answer, as asking is slow.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files::Stamp;
use crate::host::Host;
use crate::text::sha256_hex;

const PATIENCE: Duration = Duration::from_secs(5);
/// An administrator can change what sandboxes need at any time.
const MEMORY: Duration = Duration::from_secs(60 * 60);

pub fn sandbox_starts(host: &Host, program: &Path, args: &[&str]) -> bool {
    let note = note_for(host, program, args);
    recall(&note).unwrap_or_else(|| {
        let passed = super::ask(host, program, args, "", PATIENCE).is_ok_and(|said| said.succeeded);
        // Failing to remember only costs time.
        let _ = fs::write(note, passed.to_string());
        passed
    })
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
