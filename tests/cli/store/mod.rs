//! What is kept of runs, for how long, and in which format.

mod checkouts;
mod clean;
mod deleted_projects;
mod format;
mod identity;
mod keys;
mod migration;
mod mirror;
mod old_supervisor;
mod old_world;
mod permissions;
mod records;
mod unrecorded;
