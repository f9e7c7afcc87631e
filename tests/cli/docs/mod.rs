//! The pages that are generated from the binary, or checked against it.

mod readme;
mod reference;
