//! Defaults for launches: the user's `work` and `review` sections, and a repository's `.delegate.json`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::invalid_key;
use crate::input;
use crate::model::review::Severity;
use crate::model::{BadOption, JsonObject, Options};
use crate::numbers::{in_plain_words, make_whole};
use crate::prelude::*;
use crate::text::nearest;

/// In a repository's root.
pub const PROJECT_FILE: &str = ".delegate.json";

/// Each of these is about one launch, or one kind of call.
const NO_DEFAULTS: &str =
    "cwd group key name notify pick pure readOnly promptInstructionMode workflowAgentKey outputSchema";
const ONLY_FOR_WORK: &str = "verify retries setup forbidCommit includeDirty isolation confine noConfine writable";
const REVIEW_KEYS: [&str; 5] = ["engine", "judge", "failOn", "instructions", "exclude"];
/// All that a repository may set: none of it widens access, or chooses a vendor.
const PROJECT_KEYS: [(&str, &[&str]); 2] = [
    ("work", &["verify", "setup", "retries", "isolation", "timeout"]),
    ("review", &["base", "failOn", "instructions", "exclude"]),
];

/// As written. [`Defaults::read`] checks it.
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Section<const IS_REVIEW: bool>(JsonObject);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReviewDefaults {
    /// The reviewers, with commas.
    pub engine: Option<String>,
    pub judge: Option<String>,
    pub fail_on: Option<Severity>,
    /// For every reviewer.
    pub instructions: Option<String>,
    /// Paths and patterns from the root, as git takes them, that are left out of the patch.
    pub exclude: Vec<String>,
    #[serde(skip)]
    pub options: Options,
}

#[derive(Debug, Default)]
pub struct Defaults {
    pub work: Options,
    pub review: ReviewDefaults,
}

fn takes(key: &str, is_review: bool) -> bool {
    let is_in = |list: &str| list.split(' ').any(|listed| listed == key);
    !(is_in(NO_DEFAULTS) || is_review && is_in(ONLY_FOR_WORK))
}

impl Defaults {
    pub(super) fn read(work: &Section<false>, review: &Section<true>, file: &Path) -> Result<Self> {
        let mut review = review.0.clone();
        let own: JsonObject = REVIEW_KEYS.iter().filter_map(|key| review.remove_entry(*key)).collect();
        let own: ReviewDefaults = serde_path_to_error::deserialize(&Value::Object(own))
            .map_err(|cause| invalid_key(file, &format!("review.{}", cause.path()), cause.inner()))?;
        let options = options_in(review, "review", file)?;
        Ok(Self { work: options_in(work.0.clone(), "work", file)?, review: ReviewDefaults { options, ..own } })
    }

    /// Those of the checkout at `root`, as its file is now.
    pub fn of_checkout(root: &Path) -> Result<Self> {
        let file = root.join(PROJECT_FILE);
        match file.symlink_metadata() {
            Err(_) => Ok(Self::default()),
            Ok(found) if found.is_file() => Self::of_project(&input::CONFIG.read(&file)?, &file),
            // It could lead to a secret, which an error would then quote.
            Ok(_) => {
                Err(err!(InvalidProjectConfig, "{} is not a plain file", file.display()).hint("Replace it by one."))
            }
        }
    }

    /// The value of one key in that file, such as `work.verify`.
    pub fn written_in(root: &Path, names: &[&str]) -> Result<Option<Value>> {
        let (file, [section @ ("work" | "review"), key]) = (root.join(PROJECT_FILE), names) else { return Ok(None) };
        Self::of_checkout(root)?;
        let whole = input::CONFIG.read(&file).and_then(|text| input::CONFIG.parse_json(&text, &file));
        Ok(whole.ok().and_then(|whole: Value| whole[section].get(key).cloned()))
    }

    /// `file` names it in errors.
    pub fn of_project(text: &str, file: &Path) -> Result<Self> {
        let mut whole = if text.trim().is_empty() { json!({}) } else { input::CONFIG.parse_json(text, file)? };
        make_whole(&mut whole);
        let refuse = |problem: String| {
            let allowed = PROJECT_KEYS.map(|(section, keys)| format!("under {section}, {}", keys.join(", ")));
            err!(InvalidProjectConfig, "{}: {problem}", file.display())
                .hint(format!("A repository may set: {}. All else belongs in your own config.", allowed.join("; ")))
        };
        for (section, value) in whole.as_object().ok_or_else(|| refuse("it must hold one JSON object".to_owned()))? {
            let known = PROJECT_KEYS.iter().find(|(name, _)| name == section);
            let (_, allowed) = known.ok_or_else(|| refuse(format!("the key {section:?} is not allowed")))?;
            let mut keys = value.as_object().ok_or_else(|| refuse(format!("{section} must be an object")))?.keys();
            if let Some(key) = keys.find(|key| !allowed.contains(&key.as_str())) {
                return Err(refuse(format!("the key {:?} is not allowed", format!("{section}.{key}"))));
            }
        }
        let section = |name: &str| whole[name].as_object().cloned().unwrap_or_default();
        let read = Self::read(&Section(section("work")), &Section(section("review")), file);
        read.map_err(|error| error.with_code(Code::InvalidProjectConfig))
    }
}

fn options_in(mut given: JsonObject, section: &str, file: &Path) -> Result<Options> {
    let invalid = |key: &str, problem: &str| invalid_key(file, &format!("{section}.{key}"), problem);
    given.retain(|_, value| !value.is_null());
    if let Some(key) = given.keys().find(|key| !takes(key, section == "review")) {
        return Err(invalid(key, &format!("this option has no default for {section}")));
    }
    let options = Options::from_json(given).map_err(|bad| match bad {
        BadOption::Invalid { key, problem } => invalid(&key, &in_plain_words(&problem)),
        BadOption::Unknown { key } => {
            let meant = if key == "effort" {
                Some("reasoningEffort")
            } else {
                nearest(&key, Options::defaults().keys().map(String::as_str))
            };
            invalid(&key, &meant.map_or("no option has this name".to_owned(), |meant| format!("did you mean {meant}?")))
        }
    })?;
    for (key, command) in [("verify", &options.verify), ("setup", &options.setup)] {
        if command.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err(invalid(key, "it needs a command"));
        }
    }
    Ok(options)
}

impl<const IS_REVIEW: bool> JsonSchema for Section<IS_REVIEW> {
    fn schema_name() -> Cow<'static, str> {
        if IS_REVIEW { "Review" } else { "Work" }.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema =
            if IS_REVIEW { ReviewDefaults::json_schema(generator) } else { schemars::json_schema!({"type": "object"}) };
        let options = Options::json_schema(generator);
        let options = options.get("properties").and_then(Value::as_object).into_iter().flatten();
        let properties = schema.ensure_object().entry("properties").or_insert(json!({}));
        options.filter(|(key, _)| takes(key, IS_REVIEW)).for_each(|(key, option)| properties[key] = option.clone());
        schema
    }
}
