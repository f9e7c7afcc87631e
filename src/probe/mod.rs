//! Asks a harness a short question, such as its version, outside any run.

mod sandbox;

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

pub use self::sandbox::sandbox_starts;
use crate::files::create_private_dir;
use crate::harness::ADAPTERS;
use crate::host::Host;
use crate::process::die_with_parent;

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
    command
        .args(args)
        .current_dir(&folder)
        .envs(host.variables())
        .env("PWD", &folder)
        .env("NO_COLOR", "1")
        .process_group(0);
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
    if answered {
        Ok(Response { succeeded, stdout, stderr })
    } else {
        Err(format!("it gave no answer in {} s", patience.as_secs()))
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, chunks) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut pipe, mut buffer) = (pipe?.take(MOST_BYTES), vec![0; 64 * 1024]);
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            sender.send(buffer[..length].to_vec()).ok()?;
        }
        Some(())
    });
    chunks
}
