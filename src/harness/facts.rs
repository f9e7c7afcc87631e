//! What `doctor`, `models` and `skill` need to know of a harness, and a launch does not.

use crate::host::Host;
use crate::prelude::*;

pub struct Facts {
    /// The arguments that print the help for the flags that we pass.
    pub help: &'static [&'static str],
    /// Variables that, when set, are billed in place of a subscription login.
    pub overriding_keys: &'static [&'static str],
    pub skills: Option<SkillDirs>,
    pub listing: Option<Listing>,
}

impl Facts {
    pub const NONE: Self = Self { help: &[], overriding_keys: &[], skills: None, listing: None };
}

/// Where a harness looks for skills.
pub struct SkillDirs {
    pub user: fn(&Host) -> PathBuf,
    /// From a project's root.
    pub project: &'static str,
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

    /// From a listing's own JSON. Efforts are a list of names, or of objects that have one as `effort`.
    pub(super) fn from_json(id: &Value, efforts: &Value) -> Option<Self> {
        let name = |level: &Value| level.as_str().or(level["effort"].as_str()).map(str::to_owned);
        Some(Self {
            reasoning_efforts: efforts.as_array().map(|levels| levels.iter().filter_map(name).collect()),
            ..Self::named(id.as_str()?)
        })
    }
}
