//! Reading JSON into our types, always from text.
//!
//! serde compiles a type anew for each kind of source: bytes, a reader, a `Value`. Those copies were a tenth of the binary
//! and of its build, so `.clippy.toml` sends all reading here.

use std::io::Read;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Serialize};
pub use serde_json::from_str;
use serde_json::{Error, Result};

pub fn from_slice<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    from_str(str::from_utf8(bytes).map_err(Error::custom)?)
}

pub fn from_reader<T: DeserializeOwned>(reader: impl Read) -> Result<T> {
    from_str(&std::io::read_to_string(reader).map_err(Error::io)?)
}

/// `value` as another type. An error names a line and a column that nobody wrote, so this is not for a user's input.
pub fn convert<T: DeserializeOwned>(value: &impl Serialize) -> Result<T> {
    from_str(&serde_json::to_string(value)?)
}
