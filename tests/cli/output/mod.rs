//! What people and programs are shown of runs.

mod collect;
mod inspection;
mod logs;
mod terminal;
