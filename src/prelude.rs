//! Our error type, and the few outside names that nearly every file needs. What a layer offers is imported by name.

pub use std::collections::{BTreeMap, BTreeSet};
pub use std::fs::{self, File};
pub use std::io;
pub use std::path::{Path, PathBuf};
pub use std::time::Duration;

pub use jiff::Timestamp;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};

pub use crate::error::{Code, Context, Error, Result};
pub(crate) use crate::json;
