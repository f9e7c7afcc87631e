//! What a work run changed: capturing, checking, showing and applying it.

mod apply;
mod apply_safety;
mod capture;
mod checks;
mod diff;
mod interrupts;
mod property;
