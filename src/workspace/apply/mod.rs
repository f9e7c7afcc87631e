//! Brings recorded changes into a checkout as it is now, or takes them out again.
//!
//! What is there already is read from the files alone. Everything is decided first, in a [`Plan`], and only then does
//! `write` touch a file. `commit` does the same merge to a commit's files instead.

mod commit;
mod found;
mod merge;
mod plan;
mod submodules;
mod write;

use serde::Serialize;

pub use self::commit::{Committable, Inseparable};
pub use self::plan::{Plan, Step};
pub use self::write::NotWritten;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    /// Both changed the same lines.
    Content,
    /// Both changed it, and it is binary or a symlink.
    NotText,
    DeletedByYou,
    DeletedByAgent,
    /// The agent made a file where the user has something else.
    InTheWay,
    /// It lies in `.git` or `.delegate`, or outside the checkout.
    Forbidden,
    /// Both moved a submodule, or one of them removed it.
    Submodule,
}

impl ConflictKind {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Content => "you both changed the same lines",
            Self::NotText => "you both changed it, and it cannot be merged as text",
            Self::DeletedByYou => "the agent changed it, and you deleted or moved it",
            Self::DeletedByAgent => "the agent deleted it, and you changed it",
            Self::InTheWay => "something of yours is in its way",
            Self::Forbidden => "nothing may be written there",
            Self::Submodule => "you have this submodule at another commit, or elsewhere",
        }
    }
}
