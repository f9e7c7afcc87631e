//! What the test folders share. None of them imports from another.

mod assertions;
mod json;
pub mod mcp;
mod needs;
mod nesting;
mod process;
mod project;
mod queries;
mod records;
mod stand_ins;
mod terminal;
pub mod work;
mod workflow;
mod world;

pub use self::assertions::{assert_absent, assert_contains, assert_fields};
pub use self::json::{column, field, list, of_runs, optional, strings, text, warnings};
pub use self::needs::{can_confine, has};
pub use self::nesting::{inner, nesting};
pub use self::process::{Output, Process, await_death, eventually, finish, kill, signal};
pub use self::project::{blocks, in_project, recordings};
pub use self::queries::argv;
pub use self::stand_ins::{AWAIT, CODEX, installed, noted, start_busy, versioned};
pub use self::terminal::{Terminal, open_terminal, screen};
pub use self::world::{World, words};
