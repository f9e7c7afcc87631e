//! What people and programs are shown of runs.

mod collect;
mod diagnostics;
mod events;
mod inspection;
mod logs;
mod terminal;
