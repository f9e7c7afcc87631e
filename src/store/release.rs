//! Waiting, without polling, for another process to let go of a lock.

use std::fs::File;
use std::io;
use std::sync::mpsc;
use std::time::Duration;

/// The moment when a lock's holder is gone. If its file could not be opened, that is now.
pub struct Release(Option<File>);

impl Release {
    pub fn of(lock: io::Result<File>) -> Self {
        Self(lock.ok())
    }

    pub fn block(self) {
        if let Some(lock) = self.0 {
            let _ = lock.lock_shared();
        }
    }

    pub fn wait_for_all(releases: Vec<Self>, patience: Duration) {
        let (done, over) = mpsc::channel();
        after(releases, move || done.send(()));
        let _ = over.recv_timeout(patience);
    }

    pub fn wait_for_any(releases: Vec<Self>, patience: Duration) {
        let (done, over) = mpsc::channel();
        for (release, done) in releases.into_iter().zip(std::iter::repeat(done)) {
            after(vec![release], move || done.send(()));
        }
        let _ = over.recv_timeout(patience);
    }

    pub fn wait(self) -> impl Future<Output = ()> {
        let (done, over) = tokio::sync::oneshot::channel();
        after(vec![self], move || done.send(()));
        async { drop(over.await) }
    }
}

/// A wait for a lock has no time limit and cannot be interrupted, so it gets a thread that can be left behind.
fn after<T>(releases: Vec<Release>, tell: impl FnOnce() -> T + Send + 'static) {
    std::thread::spawn(move || {
        releases.into_iter().for_each(Release::block);
        tell();
    });
}
