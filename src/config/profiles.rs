//! Profiles: named sets of variables that point a harness at one account or another.

use schemars::JsonSchema;

use super::invalid_key;
use crate::env_vars::{AI_PROFILE, DELEGATE_PROFILE, names_a_secret};
use crate::host::Host;
use crate::model::Profile;
use crate::prelude::*;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Profiles {
    pub detect_from: Vec<String>,
    pub default: Option<String>,
    definitions: BTreeMap<String, Definition>,
}

impl Default for Profiles {
    fn default() -> Self {
        let detect_from = vec![DELEGATE_PROFILE.into(), AI_PROFILE.into()];
        Self { detect_from, default: None, definitions: BTreeMap::new() }
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, expecting = "an object with `env`")]
struct Definition {
    env: BTreeMap<String, String>,
}

impl Profiles {
    pub(super) fn has(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    pub(super) fn check_default(&self, file: &Path) -> Result<()> {
        match self.default.as_ref().filter(|name| !self.has(name)) {
            Some(name) => Err(invalid_key(file, "profiles.default", format!("{name} is not in profiles.definitions"))),
            None => Ok(()),
        }
    }

    pub(super) fn check_variables(&self, file: &Path) -> Result<()> {
        for (profile, definition) in &self.definitions {
            for (name, value) in &definition.env {
                let key = format!("profiles.definitions.{profile}.env.{name}");
                if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                    return Err(invalid_key(file, &key, "this cannot be an environment variable"));
                }
                if names_a_secret(name) {
                    return Err(err!(SecretInProfileEnv, "{}: {key} looks like a credential", file.display()).hint(
                        "Export it in your shell instead. A profile should only point at a harness's home folder.",
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn variable_names(&self) -> BTreeMap<String, Vec<String>> {
        let names = |definition: &Definition| definition.env.keys().cloned().collect();
        self.definitions.iter().map(|(name, definition)| (name.clone(), names(definition))).collect()
    }

    /// The variables of every profile.
    pub fn environments(&self, host: &Host) -> Vec<BTreeMap<String, String>> {
        let selected = |name: &String| self.select(Some(name), host, &mut Vec::new()).ok().flatten();
        self.definitions.keys().filter_map(selected).map(|profile| profile.env).collect()
    }

    /// The flag wins, then the variables in order, then the default.
    pub fn select(&self, flag: Option<&str>, host: &Host, warnings: &mut Vec<String>) -> Result<Option<Profile>> {
        if let Some(name) = flag.filter(|name| !self.has(name)) {
            let defined: Vec<&str> = self.definitions.keys().map(String::as_str).collect();
            let hint = match defined.as_slice() {
                [] => "Define it under profiles.definitions in your config.".to_owned(),
                names => format!("Choose one of: {}.", names.join(", ")),
            };
            return Err(err!(UnknownProfile, "no profile is named {name}").hint(hint));
        }
        let detected = self.detect_from.iter().map(|variable| (variable.as_str(), host.var(variable)));
        for (source, name) in [("flag", flag)].into_iter().chain(detected).chain([("default", self.default.as_deref())])
        {
            let Some(name) = name else { continue };
            let Some(definition) = self.definitions.get(name) else {
                warnings.push(format!("{source} names the profile {name}, which is not defined"));
                continue;
            };
            let env = definition.env.iter().map(|(key, value)| (key.clone(), expand(value, host, warnings))).collect();
            return Ok(Some(Profile { name: name.to_owned(), source: source.to_owned(), env }));
        }
        Ok(None)
    }
}

/// Expands a leading `~`, `$NAME` and `${NAME}`. An unset name stays as written, so that it cannot turn into `/`.
fn expand(value: &str, host: &Host, warnings: &mut Vec<String>) -> String {
    let mut pieces = value.split('$');
    let mut expanded = host.expand_home(pieces.next().unwrap_or_default()).to_string_lossy().into_owned();
    for piece in pieces {
        let (name, rest) = match piece.strip_prefix('{').and_then(|braced| braced.split_once('}')) {
            Some(braced) => braced,
            None => piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len())),
        };
        if let Some(found) = host.var(name) {
            expanded.extend([found, rest]);
        } else {
            expanded.extend(["$", piece]);
            if !name.is_empty() {
                warnings.push(format!("the profile uses ${name}, which is not set"));
            }
        }
    }
    expanded
}
