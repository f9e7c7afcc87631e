//! The real binary against stand-in harnesses. These tests need git and a POSIX shell, and no network.

mod launch;
mod lifecycle;
mod many;
mod ready;
mod safe_copy;
mod support;
mod work;
mod workflow;
