//! Which model runs, and with what reasoning effort.

use super::catalogue::Cache;
use super::validate::check_argument;
use super::{PlanContext, Program, Request};
use crate::config::{Capability, ModelAlias};
use crate::harness::Efforts;
use crate::model::{Effort, EffortCheck, EffortSource, Model};
use crate::prelude::*;

pub(super) fn choose(
    request: &Request,
    context: &PlanContext,
    warnings: &mut Vec<String>,
) -> Result<(Model, Option<Effort>)> {
    let PlanContext { adapter, engine, config, .. } = context;
    let (mut model, alias) = choose_model(request, context)?;
    let asked = if request.from_json { EffortSource::InputJson } else { EffortSource::Cli };
    let candidates = [
        (request.options.reasoning_effort.as_deref(), asked),
        (alias.and_then(ModelAlias::effort), EffortSource::Alias),
        (engine.shared.default_reasoning_effort.as_deref(), EffortSource::Config),
    ];
    let Some((level, source)) = candidates.into_iter().find_map(|(level, source)| Some((level?, source))) else {
        return Ok((model, None));
    };
    check_argument(level, "a reasoning effort", Code::InvalidReasoningEffort)?;
    let name = adapter.name;
    let unsupported = |problem: String, remedy: String| {
        let origin =
            if source == asked { String::new() } else { format!(" (it comes from {name}'s section of your config)") };
        Err(err!(UnsupportedReasoningEffort, "{problem}{origin}").hint(remedy))
    };
    let declared =
        model.resolved.as_ref().and_then(|model| config.settings.reasoning.capabilities.get(name)?.get(model));
    let listed = listed_efforts(context, model.resolved.as_deref());
    let is_listed = listed.as_ref().map(|listed| listed.iter().any(|known| known == level));
    let (checked_against, transport) = match (adapter.efforts, declared) {
        (Efforts::Unsupported, _) => {
            return unsupported(format!("{name} takes no reasoning effort"), "Leave the effort out.".into());
        }
        // A model that the user names beats one that a default effort implies.
        (Efforts::ByModel, _) if request.options.model.is_some() && source != asked => return Ok((model, None)),
        (Efforts::ByModel, _) if request.options.model.is_some() => {
            return Err(err!(ModelConflict, "for {name}, an effort selects a model, and so does --model")
                .hint("Give one or the other."));
        }
        (Efforts::ByModel, _) => match engine.harness.model_for_effort(level) {
            Some(chosen) => {
                check_argument(chosen, "a model", Code::InvalidModel)?;
                model = Model { resolved: Some(chosen.to_owned()), ..Model::default() };
                (EffortCheck::Config, "model-selection")
            }
            None => {
                let remedy = format!("Map it to a model in {name}.reasoningEffortModels, or use --model.");
                return unsupported(format!("{name} has no model for the effort {level}"), remedy);
            }
        },
        (Efforts::Levels(_, transport) | Efforts::PerModel(transport), Some(Capability { supported, .. })) => {
            if !supported.iter().any(|known| known == level) {
                let problem = format!("reasoning.capabilities does not list the effort {level} for this model");
                return unsupported(problem, format!("Choose one of: {}.", supported.join(", ")));
            }
            (EffortCheck::Config, transport)
        }
        (Efforts::Levels(_, transport) | Efforts::PerModel(transport), None) if is_listed == Some(true) => {
            (EffortCheck::Discovery, transport)
        }
        (Efforts::Levels(levels, transport), None) if levels.contains(&level) => {
            (EffortCheck::HarnessCompatibility, transport)
        }
        (Efforts::Levels(levels, _), None) => {
            let remedy = format!("Choose one of: {}.", levels.join(", "));
            return unsupported(format!("{name} has no reasoning effort {level}"), remedy);
        }
        (Efforts::PerModel(transport), None) => (EffortCheck::PassThrough, transport),
    };
    // A listing may be out of date, so it only warns.
    if let (Some(model), Some(listed), EffortCheck::HarnessCompatibility | EffortCheck::PassThrough) =
        (&model.resolved, listed, checked_against)
    {
        let has = if listed.is_empty() { "none".to_owned() } else { listed.join(", ") };
        warnings
            .push(format!("{name} did not list the effort {level} for {model} (it listed {has}); it is sent anyway"));
    }
    Ok((model, Some(Effort { level: level.to_owned(), source, checked_against, transport: transport.to_owned() })))
}

/// The efforts that the harness last listed for this model or, as its default could be any, for all of them.
fn listed_efforts(context: &PlanContext, model: Option<&str>) -> Option<Vec<String>> {
    let PlanContext { adapter, engine, host, profile, .. } = context;
    let (program, leading) = Program::find(adapter, engine, host, false);
    let profile = profile.as_ref().map(|profile| profile.name.as_str());
    let catalogue = Cache::of(adapter, &program, &leading, profile, host).remembered()?;
    let matching = catalogue.models.into_iter().filter(|listed| model.is_none_or(|model| listed.id == model));
    matching.filter_map(|listed| listed.reasoning_efforts).reduce(|all, more| [all, more].concat())
}

fn choose_model<'a>(request: &Request, context: &'a PlanContext) -> Result<(Model, Option<&'a ModelAlias>)> {
    let PlanContext { adapter, engine, .. } = context;
    let aliases = &engine.shared.models;
    let Some(name) = request.options.model.as_ref().or(engine.shared.default_model.as_ref()) else {
        return Ok((Model::default(), None));
    };
    let alias = aliases.get(name);
    if request.model_is_alias && alias.is_none() {
        let known: Vec<&str> = aliases.keys().map(String::as_str).collect();
        let choose = if known.is_empty() { String::new() } else { format!(", or choose one of: {}", known.join(", ")) };
        return Err(err!(InvalidAlias, "{name} is not in {}.models", adapter.name)
            .hint(format!("Add it to your config, or pass a model's id with --model{choose}.")));
    }
    let resolved = alias.map_or(name.as_str(), ModelAlias::model);
    check_argument(resolved, "a model", Code::InvalidModel)?;
    if resolved.starts_with("replace-with-") {
        return Err(err!(UnconfiguredModel, "the model {name} is still the placeholder {resolved}")
            .hint(format!("Put a real model's id in {}'s section of your config.", adapter.name)));
    }
    let (requested, resolved) = (request.options.model.clone(), Some(resolved.to_owned()));
    Ok((Model { requested, alias: alias.map(|_| name.clone()), resolved }, alias))
}
