//! Tells each open `watch` that a run has begun, so that one with nothing to show need not keep looking.
//!
//! Each has a FIFO in the user's cache.

use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tokio::net::unix::pipe;

use crate::files::{create_private_dir, entries};
use crate::host::Host;
use crate::prelude::*;

fn folder(host: &Host) -> PathBuf {
    host.cache.join("watchers")
}

/// A byte arrives for each launch. Once the result is dropped, the next launch removes the FIFO.
pub fn listen(host: &Host) -> io::Result<pipe::Receiver> {
    let name = format!("{:016x}", fastrand::u64(..));
    // Not under its real name until it has a reader.
    let (draft, path) = (host.cache.join(&name), folder(host).join(&name));
    create_private_dir(&folder(host)).and_then(|()| crate::process::make_fifo(&draft))?;
    // Open for writing too, so that it never reads as ended.
    let fifo = File::options().read(true).write(true).open(&draft)?;
    fs::rename(draft, path).and_then(|()| pipe::Receiver::from_file(fifo))
}

pub fn announce_launch(host: &Host) {
    for path in entries(&folder(host)).map(|entry| entry.path()) {
        match rustix::fs::open(
            &path,
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            // One that is full has news to read already.
            Ok(fifo) => _ = File::from(fifo).write(b"."),
            Err(Errno::NXIO) => _ = fs::remove_file(path),
            Err(_) => {}
        }
    }
}
