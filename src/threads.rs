//! Work on other threads.
//!
//! Each closure is handed on as a trait object. Otherwise the machinery of rayon, tokio and `std::thread` would be compiled
//! anew for every one.

use std::io;
use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// More would only contend for the disk.
const MOST_BUSY_THREADS: usize = 8;

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// For work that keeps a core busy. Results come in the order of the items, and it stops at the first error.
pub fn in_parallel<T: Send, U: Send, E: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<U, E> + Sync + Send,
) -> Result<Vec<U>, E> {
    let slots = Vec::from_iter(items.map(|item| Mutex::new((Some(item), None))));
    count_in_parallel(slots.len(), &|number| {
        let (item, result) = &mut *slots[number].lock().unwrap_or_else(PoisonError::into_inner);
        *result = item.take().map(&work);
        matches!(result, Some(Ok(_)))
    });
    let mut results = Vec::with_capacity(slots.len());
    for slot in slots {
        if let (_, Some(result)) = slot.into_inner().unwrap_or_else(PoisonError::into_inner) {
            results.push(result?);
        }
    }
    Ok(results)
}

fn count_in_parallel(count: usize, goes_on: &(dyn Fn(usize) -> bool + Sync)) {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        ThreadPoolBuilder::new().num_threads(cores.min(MOST_BUSY_THREADS)).build().ok()
    });
    match if count > 1 { POOL.as_ref() } else { None } {
        Some(pool) => pool.install(|| (0..count).into_par_iter().all(goes_on)),
        None => (0..count).all(goes_on),
    };
}

/// For work that mostly waits: it does every item at once.
pub fn concurrently<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let (mut results, work) = (Vec::from_iter(items.iter().map(|_| None)), &work);
    let jobs = items.iter().zip(&mut results).map(|(item, result)| Box::new(move || *result = Some(work(item))) as Job);
    alongside(jobs.collect(), Box::new(|| {}));
    results.into_iter().flatten().collect()
}

/// Does `there` on another thread, and meanwhile `here`.
pub fn both<A: Send, B>(there: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    let (mut first, mut second) = (None, None);
    alongside(vec![Box::new(|| first = Some(there()))], Box::new(|| second = Some(here())));
    first.zip(second).expect("both have returned")
}

fn alongside(jobs: Vec<Job>, own: Box<dyn FnOnce() + '_>) {
    thread::scope(|scope| {
        jobs.into_iter().for_each(|job| drop(scope.spawn(job)));
        own();
    });
}

/// Starts a thread that need not be waited for.
pub fn detach<T>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().spawn(Box::new(|| drop(work())) as Job)
}

/// Starts `work`, so that the tasks of this thread go on meanwhile.
pub fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> {
    let result = Arc::new(Mutex::new(None));
    let shared = Arc::clone(&result);
    let job: Job = Box::new(move || *shared.lock().unwrap_or_else(PoisonError::into_inner) = Some(work()));
    let done = tokio::task::spawn_blocking(job);
    async move {
        done.await.unwrap_or_else(|crash| resume_unwind(crash.into_panic()));
        result.lock().unwrap_or_else(PoisonError::into_inner).take().expect("it has returned")
    }
}
