//! Workflow scripts, their journal and their gates.

/// A world for workflows, or the end of the test on a machine with no Python.
macro_rules! world_with_python {
    () => {
        match crate::support::World::with_python() {
            Some(world) => world,
            None => return,
        }
    };
}

mod calls;
mod clean;
mod examples;
mod gates;
mod keys;
mod options;
mod recovery;
mod scripts;
mod structure;
mod trees;
mod verbs;

fn most_at_once(log: &[String]) -> i32 {
    let levels = log.iter().scan(0, |level, line| {
        *level += if line == "in" { 1 } else { -1 };
        Some(*level)
    });
    levels.max().unwrap()
}
