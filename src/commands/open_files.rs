//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each open record holds a descriptor, and the usual limit of 256 or 1024 is less than a large group.
pub fn allow_many_open_records() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = Some(maximum.unwrap_or(u64::MAX).min(10_000)).max(current);
    if current.is_some() {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum });
    }
}
