//! Mapping on threads. Results come in the order of the items.

use std::sync::LazyLock;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// More would only contend for the disk.
const MOST_BUSY_THREADS: usize = 8;

/// For work that keeps a core busy. It stops at the first error.
pub fn in_parallel<T: Send, U: Send, E: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<U, E> + Sync + Send,
) -> Result<Vec<U>, E> {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        ThreadPoolBuilder::new().num_threads(cores.min(MOST_BUSY_THREADS)).build().ok()
    });
    let items: Vec<T> = items.collect();
    match if items.len() > 1 { POOL.as_ref() } else { None } {
        Some(pool) => pool.install(|| items.into_par_iter().map(work).collect()),
        None => items.into_iter().map(work).collect(),
    }
}

/// For work that mostly waits: it does every item at once.
pub fn concurrently<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(joined).collect()
    })
}

pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
