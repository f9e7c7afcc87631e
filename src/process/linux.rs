//! Process control on Linux: a subreaper, and `/proc`.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{CWD, Mode};
use rustix::process::{Signal, getpid, getppid, set_child_subreaper, set_parent_process_death_signal};

use super::Process;
use crate::prelude::*;

pub const ADOPTS_ORPHANS: bool = true;

pub fn adopt_orphans() {
    // This fails only on kernels older than Rust supports.
    let _ = set_child_subreaper(Some(getpid()));
}

/// Has the kernel kill the command if we are killed ourselves.
#[expect(unsafe_code, reason = "only the child itself can ask for the signal")]
pub fn die_with_parent(command: &mut Command) {
    let parent = getpid();
    // SAFETY: two system calls, with no lock and no allocation.
    unsafe {
        command.pre_exec(move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
        });
    }
}

pub fn make_fifo(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

fn pids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// These files claim to be empty, so `fs::read` would take them in many small steps.
fn read(pid: i32, name: &str) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    fs::File::open(format!("/proc/{pid}/{name}"))?.take(u64::MAX).read_to_end(&mut content)?;
    Ok(content)
}

pub(super) fn process(pid: i32) -> Option<Process> {
    let stat = read(pid, "stat").ok()?;
    // The name before the last parenthesis can hold anything.
    let fields: Vec<&str> =
        std::str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?.split_whitespace().collect();
    // A process whose first thread has exited shows as a zombie while its other threads run on.
    let is_dead = *fields.first()? == "Z" && *fields.get(17)? == "1";
    let (parent, group) = (fields.get(1)?.parse().ok()?, fields.get(2)?.parse().ok()?);
    (!is_dead).then_some(Process { pid, parent, group, started: (*fields.get(19)?).to_owned() })
}

pub(super) fn processes() -> Vec<Process> {
    pids().filter_map(process).collect()
}

pub fn arguments(pid: i32) -> Vec<String> {
    let line = read(pid, "cmdline").unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
}

pub(super) fn current_folders() -> Vec<PathBuf> {
    pids().filter_map(|pid| fs::read_link(format!("/proc/{pid}/cwd")).ok()).collect()
}

pub fn marked_with(mark: &str) -> Vec<i32> {
    let has_mark =
        |environment: Vec<u8>| environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes());
    pids().filter(|pid| read(*pid, "environ").is_ok_and(has_mark)).collect()
}

/// Unmaps the code that this process has run so far. What it needs again comes back from the page cache.
#[expect(unsafe_code, reason = "only the linker knows where the code is")]
pub fn release_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: all between these is mapped read-only from our file, so it reads the same afterwards.
    unsafe { libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_DONTNEED) };
}
