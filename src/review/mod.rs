//! What a review does before and after its runs. Nothing here starts an agent.
//!
//! ```text
//! range -> change -> prompts  ... the runs ...  anchor -> merge
//! ```

mod anchor;
mod change;
mod instructions;
mod merge;
mod patch;
pub mod prompts;
mod range;

pub use self::anchor::{Sighting, anchor, is_still_in};
pub use self::change::Change;
pub use self::merge::merge;
pub use self::range::{Range, Subject};
