//! What every adapter is written with.

pub use super::Feature::*;
pub use super::decoder::{Decoded, Decoder, PlainText, Unrecognised};
pub use super::dialogue::{Dialogue, Opening, Outbox, Protocol};
pub use super::facts::{Facts, Listing, ModelInfo, SkillDirs};
pub use super::fault::Signs;
pub use super::{
    Adapter, Arg, Efforts, Harness, Invocation, Job, Needs, OwnSandbox, PlannedFile, ShellUse, Tool, Transport,
    TurnSoFar,
};
pub use crate::host::Host;
pub use crate::model::DOTFILES;
pub use crate::model::{Bypass, Event, Fault, FaultClass, HarnessPolicy, Sandbox, ToolStatus, Usage};
pub use schemars::JsonSchema;

pub(super) use super::session;
pub(super) use super::wire::{self, Block, Lenient, Output, Parts, Tokens, ToolInput, parse};
pub use crate::prelude::*;
