//! Asks a harness a short question, such as its version, outside any run.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::files::{Stamp, create_private_dir};
use crate::harness::ADAPTERS;
use crate::host::Host;
use crate::prelude::*;
use crate::process::die_with_parent;
use crate::text::{last_lines, sha256_hex};
use crate::threads::detach;

const MOST_BYTES: u64 = 32 << 20;

/// Held in memory only, as a listing can have keys in it.
pub struct Response {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// An error says why there is no answer. It runs in a folder of ours, so that no repository's config is loaded.
pub fn ask(host: &Host, program: &Path, args: &[&str], stdin: &str, patience: Duration) -> Result<Response, String> {
    let folder = host.cache.join("probes");
    // A dry run on a new machine makes nothing, and a confined run or a read-only home cannot.
    let folder = if host.cache.is_dir() && create_private_dir(&folder).is_ok() { folder } else { "/".into() };
    let mut command = Command::new(program);
    command.args(args).current_dir(&folder).process_group(0);
    command.envs(host.variables()).env("PWD", &folder).env("NO_COLOR", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    ADAPTERS.iter().flat_map(|adapter| adapter.nesting_variables).for_each(|name| _ = command.env_remove(name));
    die_with_parent(&mut command);
    let mut child = command.spawn().map_err(|cause| format!("it does not start: {cause}"))?;
    // Far less than a pipe holds. Whether it reads this is its own affair.
    let _ = child.stdin.take().map(|mut pipe| pipe.write_all(stdin.as_bytes()));
    let (stdout, stderr) = (collect(child.stdout.take()), collect(child.stderr.take()));

    let (pid, started) = (Pid::from_child(&child), Instant::now());
    // It is left unreaped, so that its group's number stays its own until the group is killed.
    let has_exited = || {
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
            .is_ok_and(|status| status.is_some())
    };
    while !has_exited() && started.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(2));
    }
    let answered = has_exited();
    let _ = kill_process_group(pid, Signal::KILL);
    let succeeded = child.wait().is_ok_and(|status| status.success());
    // A daemon that it left may hold the pipes open for ever.
    let [stdout, stderr] = [stdout, stderr].map(|chunks| {
        let bytes: Vec<u8> =
            std::iter::from_fn(|| chunks.recv_timeout(Duration::from_millis(500)).ok()).flatten().collect();
        anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string()
    });
    let silence = format!("it gave no answer in {} s", patience.as_secs());
    if answered { Ok(Response { succeeded, stdout, stderr }) } else { Err(silence) }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, chunks) = mpsc::channel();
    let _ = detach(move || {
        let (mut pipe, mut buffer) = (pipe?.take(MOST_BYTES), vec![0; 64 * 1024]);
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            sender.send(buffer[..length].to_vec()).ok()?;
        }
        Some(())
    });
    chunks
}

const VERSION_LINES: usize = 20;
const PATIENCE: Duration = Duration::from_secs(5);
/// An administrator can change what sandboxes need at any time.
const MEMORY: Duration = Duration::from_secs(60 * 60);

/// Whether a harness's own sandbox starts here. Asking is slow, so the answer is remembered.
pub fn sandbox_starts(host: &Host, program: &Path, args: &[&str]) -> bool {
    let note = note_for(host, program, args);
    recall(&note).unwrap_or_else(|| {
        let passed = ask(host, program, args, "", PATIENCE).is_ok_and(|said| said.succeeded);
        // Failing to remember only costs time.
        let _ = fs::write(note, passed.to_string());
        passed
    })
}

/// What `--version` prints, or nothing if that fails. It is remembered for this build of the program.
pub fn version(host: &Host, program: &Path, leading: &[String]) -> String {
    let said = ask(host, program, &version_args(leading), "", PATIENCE).ok().filter(|said| said.succeeded);
    let version = said.map(|said| said.stdout).unwrap_or_default();
    note_version(host, program, leading, &version);
    version
}

pub fn known_version(host: &Host, program: &Path, leading: &[String]) -> Option<String> {
    fs::read_to_string(note_for(host, program, &version_args(leading))).ok()
}

pub fn note_version(host: &Host, program: &Path, leading: &[String], version: &str) {
    // Failing to remember only costs time.
    let _ = fs::write(note_for(host, program, &version_args(leading)), last_lines(version, VERSION_LINES));
}

fn version_args(leading: &[String]) -> Vec<&str> {
    leading.iter().map(String::as_str).chain(["--version"]).collect()
}

fn recall(note: &Path) -> Option<bool> {
    let age = fs::metadata(note).ok()?.modified().ok()?.elapsed().ok()?;
    fs::read_to_string(note).ok()?.parse().ok().filter(|_| age < MEMORY)
}

/// The answer holds for one build of the harness, under the restrictions that this process has itself.
fn note_for(host: &Host, program: &Path, args: &[&str]) -> PathBuf {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let restricts = |line: &&str| ["NoNewPrivs", "Seccomp", "CapEff", "Uid"].iter().any(|name| line.starts_with(name));
    let restrictions: Vec<&str> = status.lines().filter(restricts).collect();
    let build = program.canonicalize().ok().and_then(|real| Stamp::at(&real));
    let key = format!("{program:?} {args:?} {build:?} {restrictions:?} {:?}", fs::read_link("/proc/self/ns/user").ok());
    host.cache.join("probes").join(&sha256_hex(key.as_bytes())[..16])
}
