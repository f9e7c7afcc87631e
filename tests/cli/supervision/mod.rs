//! How a run is watched, how it ends, and what its outcome is.

mod crashes;
mod detach;
mod endings;
mod lost;
mod outcomes;
mod schemas;
