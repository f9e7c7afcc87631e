//! What is kept of runs, for how long, and in which format.

mod clean;
mod format;
mod keys;
mod migration;
mod old_world;
mod records;
mod unrecorded;
