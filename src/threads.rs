//! Mapping on threads. Results come in the order of the items.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

/// For work that keeps a core busy: it takes a few threads, and stops at the first error.
pub fn in_parallel<T: Send, U: Send, E: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let threads = if items.len() < 2 {
        1
    } else {
        std::thread::available_parallelism().map_or(1, usize::from).min(items.len()).min(8)
    };
    map_on(threads, items, work)
}

/// For work that mostly waits: it does every item at once.
pub fn concurrently<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let Ok(results) = map_on(items.len(), items.iter(), |item| Ok::<_, Infallible>(work(item)));
    results
}

/// The calling thread is one of the `threads`.
fn map_on<T: Send, U: Send, E: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let queue = Mutex::new(items.enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        let done: Result<Vec<_>, E> = std::iter::from_fn(next).map(|(place, item)| Ok((place, work(item)?))).collect();
        done.inspect_err(|_| while next().is_some() {})
    };
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(drain)).collect();
        let mut results = drain()?;
        for helper in helpers {
            results.extend(joined(helper)?);
        }
        // Each thread's share is in order already, so this only merges them.
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    })
}

pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
