//! Runs that are detached, collected, resumed, handed over and cleaned away.

mod clean;
mod collect;
mod detach;
mod fallback;
mod format;
mod keys;
mod logs;
mod lost;
mod resume;
mod sessions;
pub mod stage;
