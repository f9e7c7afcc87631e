//! How each engine is chosen, started and understood.

mod auto;
mod custom;
mod dry_run;
mod environment;
mod replay;
mod vendors;
