//! What `doctor`, `models` and `skill` need to know of a harness, and a launch does not.

use serde::{Deserialize, Serialize};

pub struct Facts {
    /// The arguments that print the help for the flags that we pass.
    pub help: &'static [&'static str],
    /// Flags that work though that help does not list them.
    pub unlisted_flags: &'static [&'static str],
    /// Variables that, when set, are billed in place of a subscription login.
    pub overriding_keys: &'static [&'static str],
    /// Where it looks for skills: under the home folder, and under a project.
    pub skill_dirs: Option<(&'static str, &'static str)>,
    pub listing: Option<Listing>,
}

impl Facts {
    pub const NONE: Self =
        Self { help: &[], unlisted_flags: &[], overriding_keys: &[], skill_dirs: None, listing: None };
}

/// How to ask a harness for its models. What it prints can hold keys, so only what `parse` gives is ever kept.
pub struct Listing {
    pub args: &'static [&'static str],
    pub stdin: &'static str,
    /// `None` if the output is not a listing, which is not the same as an empty one.
    pub parse: fn(&str) -> Option<Vec<ModelInfo>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    pub id: String,
    /// `None` if the listing does not say, and empty if the model takes none.
    pub reasoning_efforts: Option<Vec<String>>,
}

impl ModelInfo {
    pub(super) fn named(id: &str) -> Self {
        Self { id: id.to_owned(), reasoning_efforts: None }
    }
}
