//! The safe copy, and the confinement around it.

/// One test for each row, named after it, which passes the row's values to `$check`.
macro_rules! table {
    ($check:ident: $($name:ident => $($value:expr),+;)+) => {
        $(#[test] fn $name() { $check($($value),+) })+
    };
}

mod containment;
mod framing;
mod git_states;
mod limits;
mod links;
mod observe;
mod permissions;
mod places;
mod property;
mod reuse;

mod withheld;
