//! Runs that start runs.

mod limits;
mod trees;
