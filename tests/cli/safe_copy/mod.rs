//! The safe copy, and the confinement around it.
