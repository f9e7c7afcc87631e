//! Making, listing and removing worktrees.

mod creation;
mod housekeeping;
mod removal;
