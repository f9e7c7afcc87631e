//! What a work run changed: capturing, checking, showing and applying it.

mod apply;
mod apply_safety;
mod capture;
mod checks;
mod diff;
mod interrupts;
mod landing;
mod model;
mod mounts;
mod property;
mod pushes;
mod submodules;
mod transfers;
mod undo;
