//! What makes a config invalid though every value has the right type.

use super::{Config, Settings, invalid_key};
use crate::harness::Tool;
use crate::harness::{self, Efforts};
use crate::model::AUTO;
use crate::model::Limits;
use crate::prelude::*;
use crate::text::{is_plain, nearest};

/// An engine of the Python tool that we lack. Its config files must still load.
pub(super) const ABSENT_ENGINE: &str = "muse";

/// First words that already mean something. A test holds this to the command line.
pub const COMMAND_NAMES: &str = "agent-help apply approve cancel capabilities clean completions config deny describe \
    diff doctor dry-run fix followup help init ledger logs man mcp models path profiles ps resume review roles run \
    run-output runs skill snapshot steer undo usage verify wait watch workflow worktree";

pub(super) fn values(settings: &Settings, file: &Path) -> Result<()> {
    settings.policy.check(file)?;
    super::Defaults::read(&settings.work, &settings.review, file)?;
    settings.sandbox.check(file)?;
    settings.profiles.check_variables(file)?;
    for (name, engine) in &settings.engines {
        if let Some(problem) = name_problem(name, settings) {
            return Err(invalid_key(file, &format!("engines.{name}"), problem));
        }
        if let Some((key, problem)) = engine.problem() {
            return Err(invalid_key(file, &format!("engines.{name}.{key}"), problem));
        }
    }
    if settings.worktrees.data_home.as_ref().is_some_and(|home| !home.starts_with(['/', '~'])) {
        return Err(invalid_key(file, "worktrees.dataHome", "it must be an absolute path"));
    }
    if let Some((name, _)) = settings.prices.0.iter().find(|(_, price)| price.is_negative()) {
        return Err(invalid_key(file, &format!("prices.{name}"), "a price cannot be negative"));
    }
    let progress = &settings.progress;
    for (key, seconds) in [("initialDelaySec", progress.initial_delay_sec), ("intervalSec", progress.interval_sec)] {
        if Duration::try_from_secs_f64(seconds).is_err() {
            let problem = "it must be a number of seconds, and not a negative one";
            return Err(invalid_key(file, &format!("progress.{key}"), problem));
        }
    }
    Ok(())
}

fn name_problem(name: &str, settings: &Settings) -> Option<&'static str> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_lowercase()) && is_plain(name, "_-");
    let is_an_alias = name.rsplit_once('-').is_some_and(|(engine, number)| {
        number.parse::<u64>().is_ok()
            && (harness::shipped().any(|adapter| adapter.name == engine) || settings.engines.contains_key(engine))
    });
    if !is_valid || name.len() > 32 {
        Some("an engine needs a short name of its own, of letters, digits and dashes")
    } else if name == AUTO || harness::find(name).is_some() {
        Some("a built-in engine has this name, so choose another")
    } else if COMMAND_NAMES.split(' ').any(|command| command == name) {
        Some("a command has this name, so choose another")
    } else {
        is_an_alias.then_some("a run of another engine will have this name, so choose another")
    }
}

/// Serde would take a list for an object's fields in order.
pub(super) fn shapes(written: &Value, understood: &Value, key: &str, file: &Path) -> Result<()> {
    match (written, understood) {
        (Value::Array(_), Value::Object(_)) => Err(invalid_key(file, key, "it must be an object")),
        (Value::Object(written), _) => written.iter().try_for_each(|(name, value)| {
            shapes(value, &understood[name], format!("{key}.{name}").trim_start_matches('.'), file)
        }),
        _ => Ok(()),
    }
}

/// A name may be defined in another file than the one that uses it, so these wait for all the files.
pub(super) fn references(config: &Config) -> Result<()> {
    let (settings, engines) = (&config.settings, config.engine_names());
    let file = |key: &[&str]| config.origin(key).unwrap_or(Path::new(""));
    settings.profiles.check_default(file(&["profiles", "default"]))?;
    for (key, names) in
        [(&["auto"][..], Some(&settings.auto.0)), (&["limits", "engines"], settings.limits.engines.as_ref())]
    {
        if let Some(name) = names.into_iter().flatten().find(|name| !engines.contains(&name.as_str())) {
            let problem = format!("no engine is named {name}{}", guess(name, &engines));
            return Err(invalid_key(file(key), &key.join("."), problem));
        }
    }
    let kinds = ["safe", "work", "call", Limits::UNCONFINED].into_iter().chain(Tool::ALL.map(Tool::name));
    let known = Vec::from_iter(kinds.chain(engines));
    if let Some(word) = settings.limits.gated.iter().find(|word| !known.contains(&word.as_str())) {
        let problem = format!("{word} is no mode, engine or tool, nor `unconfined`{}", guess(word, &known));
        return Err(invalid_key(file(&["limits", "gated"]), "limits.gated", problem));
    }
    Ok(())
}

impl Config {
    /// What would stop only the launches of one engine, and so does not keep the config from loading.
    pub fn check_launch_defaults(&self) -> Result<()> {
        for adapter in harness::shipped() {
            let (name, engine) = (adapter.name, self.engine(adapter)?);
            let invalid = |key: &str, problem: String| {
                Err(invalid_key(self.origin(&[name, key]).unwrap_or(Path::new("")), &format!("{name}.{key}"), problem))
            };
            if let Some(profile) = engine.harness.fallback_profile().filter(|name| !self.settings.profiles.has(name)) {
                return invalid("fallbackProfile", format!("profiles.definitions has no {profile}"));
            }
            let effort = engine.shared.default_reasoning_effort.as_deref();
            match (adapter.efforts, effort.filter(|_| !self.settings.reasoning.capabilities.contains_key(name))) {
                (Efforts::Unsupported, Some(_)) => {
                    return invalid("defaultReasoningEffort", format!("{name} takes none"));
                }
                (Efforts::Levels(levels, _), Some(effort)) if !levels.contains(&effort) => {
                    return invalid("defaultReasoningEffort", format!("it must be one of {}", levels.join(", ")));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A warning for each key that should be an engine's name, and is not.
pub(super) fn misspelt_engines(config: &Config) -> Vec<String> {
    let (settings, engines) = (&config.settings, config.engine_names());
    let caps = settings.workflows.engine_caps.keys().map(|name| ["workflows", "engineCaps", name]);
    let efforts = settings.reasoning.capabilities.keys().map(|name| ["reasoning", "capabilities", name]);
    let warning = |key: [&str; 3]| {
        let file = config.origin(&key)?.display();
        Some(format!("{file}: unknown key {} is ignored{}", key.join("."), guess(key[2], &engines)))
    };
    let unknown = caps.chain(efforts).filter(|[.., name]| !engines.contains(name) && *name != ABSENT_ENGINE);
    unknown.filter_map(warning).collect()
}

fn guess(name: &str, engines: &[&str]) -> String {
    nearest(name, engines.iter().copied()).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}
