//! Making, listing and removing worktrees.

mod creation;
mod dependencies;
mod housekeeping;
mod layouts;
mod removal;
mod rerouting;
mod reuse;
