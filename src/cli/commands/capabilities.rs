//! `capabilities`. Null always means unknown, and an empty list means none.

use super::models::efforts_text;
use crate::cli::prelude::*;
use crate::config::Engine;
use crate::discovery::{Installation, Machine, aliases, levels};
use crate::plan::catalogue::{Catalogue, cache_dir};
use crate::threads::concurrently;

#[derive(Debug, Subcommand)]
pub enum CapabilitiesAction {
    /// Ask every installed engine for its models and their efforts
    Refresh,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    config_source: String,
    cache_path: PathBuf,
    reasoning: Reasoning,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
struct Reasoning {
    aliases: BTreeMap<&'static str, BTreeMap<String, Option<Vec<String>>>>,
    harnesses: BTreeMap<&'static str, HarnessEfforts>,
}

#[derive(Serialize)]
struct HarnessEfforts {
    installed: bool,
    supported: Option<Vec<String>>,
    version: Option<String>,
    models: Option<BTreeMap<String, Option<Vec<String>>>>,
}

pub fn run(app: &App, refresh: bool) -> Result<Reply> {
    let machine = Machine::gather(app.global.auth_profile.as_deref())?;
    let (installations, engines): (Vec<Installation>, Vec<Engine>) = machine.engines(None)?.into_iter().unzip();
    let can_list =
        |installation: &&Installation| installation.is_present() && installation.adapter.facts.listing.is_some();
    let askable: Vec<&Installation> = installations.iter().filter(|_| refresh).filter(can_list).collect();
    let refreshed = concurrently(&askable, |installation| {
        installation.list_models().map_err(|problem| format!("{}: {problem}", installation.adapter.name))
    });
    let warnings: Vec<String> = refreshed.into_iter().filter_map(Result::err).collect();
    if refresh && warnings.len() == askable.len() {
        let cause = if askable.is_empty() { "none is installed".to_owned() } else { warnings.join("; ") };
        return Err(
            err!(CapabilityRefreshFailed, "no engine listed its models: {cause}").hint("See `delegate doctor`.")
        );
    }
    let (mut reasoning, catalogues) = (Reasoning::default(), concurrently(&installations, Installation::cached_models));
    for ((installation, engine), catalogue) in installations.iter().zip(&engines).zip(catalogues) {
        let name = installation.adapter.name;
        let by_model = |Catalogue { version, models, .. }| {
            (version, models.into_iter().map(|model| (model.id, model.reasoning_efforts)).collect())
        };
        let (version, models) = catalogue.map(by_model).unzip();
        let (installed, supported) = (installation.is_present(), levels(installation));
        reasoning.harnesses.insert(name, HarnessEfforts { installed, supported, version, models });
        let aliases = aliases(installation, engine, &machine.config).into_iter();
        reasoning.aliases.insert(name, aliases.map(|alias| (alias.alias, alias.reasoning_efforts)).collect());
    }
    let (config_source, cache_path) = (machine.config.source_name(), cache_dir(&machine.host));
    Ok(app.presenter.reply(&Capabilities { config_source, cache_path, reasoning, warnings }))
}

impl View for Capabilities {
    fn text(&self, page: &mut Page) {
        let row = |(name, harness): (&&str, &HarnessEfforts)| {
            let models =
                harness.models.as_ref().map_or_else(|| "unknown".to_owned(), |models| models.len().to_string());
            [(STRONG, (*name).to_owned()), (PLAIN, models), (PLAIN, efforts_text(harness.supported.as_ref()))]
        };
        table(page, ["ENGINE", "MODELS", "EFFORTS"], self.reasoning.harnesses.iter().map(row).collect());
        page.note(FAINT, "for each model's efforts: ", "delegate models ENGINE");
        page.warnings(&self.warnings);
    }
}
