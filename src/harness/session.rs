//! The files that a harness keeps of a session, which can hold what its stream leaves out.
//!
//! The agent can write to them, so they are read as warily as its output is.

use std::io::Read;

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;

use super::lines::Lines;
use crate::host::Host;
use crate::prelude::*;

pub const MOST_BYTES: u64 = 1 << 30;
const MOST_JSON_BYTES: u64 = 1 << 20;

/// A turn that is over or, in a run with a cap, still going on.
pub struct TurnSoFar<'a> {
    /// As the harness saw it.
    pub host: &'a Host,
    pub workspace: &'a Path,
    /// If it is known. It is safe in a file's name.
    pub session: Option<&'a str>,
    pub started: Timestamp,
}

/// Only a plain file, since reading a FIFO or a device may never end.
pub fn open(path: &Path) -> Option<File> {
    let file =
        File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?);
    file.metadata().ok()?.is_file().then_some(file)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    json::from_reader(open(path)?.take(MOST_JSON_BYTES)).ok()
}

/// The first value of a file of JSON lines.
pub fn first_line<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let reader = io::BufReader::new(open(path)?.take(MOST_JSON_BYTES));
    serde_json::Deserializer::from_reader(reader).into_iter().next()?.ok()
}

/// Calls `visit` with each line that is a `T`.
pub fn each_line<T: DeserializeOwned>(path: &Path, mut visit: impl FnMut(T)) {
    each_raw_line(path, |line| json::from_slice(line).into_iter().for_each(&mut visit));
}

pub fn each_raw_line(path: &Path, mut visit: impl FnMut(&[u8])) {
    let Some(mut file) = open(path).map(|file| file.take(MOST_BYTES)) else { return };
    let (mut lines, mut buffer) = (Lines::default(), vec![0; 64 * 1024]);
    while let Ok(length @ 1..) = file.read(&mut buffer) {
        lines.push(&buffer[..length], &mut visit);
    }
    lines.finish(visit);
}

/// What is in a folder, last name first.
pub fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = crate::files::entries(folder).map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    paths
}
