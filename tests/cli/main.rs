//! The real binary against stand-in harnesses. These tests need git and a POSIX shell, and no network.

mod changes;
mod control;
mod daily;
mod docs;
mod engines;
mod fan_out;
mod input;
mod mcp;
mod nesting;
mod output;
mod pick;
mod resume;
mod review;
mod safe_copy;
mod sandbox;
mod setup;
mod store;
mod supervision;
mod support;
mod workflow;
mod worktrees;
