//! File locks, which keep commands apart and show who is alive.
//!
//! The kernel lets go of a lock however its holder ends, so "is it alive?" always means "is its lock held?", and no
//! pid can be mistaken for another. An error is never taken for either answer.

use std::fmt::Display;
use std::fs::TryLockError;
use std::io::ErrorKind;
use std::sync::mpsc::{self, RecvTimeoutError};

use crate::log;
use crate::prelude::*;
use crate::threads::detach;

const QUIET_WAIT: Duration = Duration::from_secs(1);

/// Waits for the lock, which lasts until the file is closed. `what` is whatever may hold it.
pub fn acquire(file: File, what: impl Display) -> io::Result<File> {
    if !try_acquire(&file)? {
        let _notice = announce_wait(what);
        file.lock()?;
    }
    Ok(file)
}

/// Says that we are waiting for `what`, unless this is dropped within a second.
pub fn announce_wait(what: impl Display) -> mpsc::Sender<()> {
    let (message, (waiting, over)) = (format!("waiting for {what}"), mpsc::channel());
    let _ = detach(move || {
        if over.recv_timeout(QUIET_WAIT) == Err(RecvTimeoutError::Timeout) {
            log::notice(&message);
        }
    });
    waiting
}

pub fn try_acquire(file: &File) -> io::Result<bool> {
    was_taken(file.try_lock())
}

/// `opened` is the lock's file. One that does not exist has no holder.
pub fn is_held(opened: io::Result<File>) -> io::Result<bool> {
    match opened {
        Ok(file) => Ok(!was_taken(file.try_lock_shared())?),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Completes when the lock has no holder. Nothing is polled.
pub async fn released(opened: io::Result<File>) -> io::Result<()> {
    let file = match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    if was_taken(file.try_lock_shared())? {
        return Ok(());
    }
    // The wait cannot be interrupted, so it gets a thread that can be left behind.
    let (done, over) = tokio::sync::oneshot::channel();
    detach(move || done.send(file.lock_shared()))?;
    over.await.map_err(io::Error::other)?
}

/// `None` if `wait` takes longer than `patience`, which may be as long as anyone likes.
pub async fn within<T>(patience: Duration, wait: impl Future<Output = T>) -> Option<T> {
    // Past a century, the timer's own arithmetic could overflow.
    tokio::time::timeout(patience.min(Duration::from_secs(1 << 32)), wait).await.ok()
}

fn was_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
