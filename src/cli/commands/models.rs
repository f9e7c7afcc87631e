//! `models`. Null always means unknown, and an empty list means none.

use crate::cli::prelude::*;
use crate::config::Engine;
use crate::discovery::{Alias, Installation, Machine, aliases};
use crate::harness::ModelInfo;

#[derive(Debug, Args)]
pub struct ModelsArgs {
    /// List this engine's models, as it last listed them itself
    pub engine: Option<String>,
    /// Ask it now
    #[arg(long, requires = "engine")]
    pub live: bool,
    /// One entry for each engine and alias
    #[arg(long, conflicts_with = "engine")]
    pub summary: bool,
}

pub(super) fn efforts_text(efforts: Option<&Vec<String>>) -> String {
    let Some(efforts) = efforts else { return "unknown".to_owned() };
    if efforts.is_empty() { "(none)".to_owned() } else { efforts.join(" ") }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    summary: bool,
    version: &'static str,
    config_source: String,
    counts: Counts,
    /// How many models each engine last listed.
    discovery: BTreeMap<&'static str, Option<usize>>,
    aliases: Vec<Alias>,
    /// Each engine's section of the config, unless this is the summary.
    #[serde(flatten)]
    sections: BTreeMap<&'static str, Value>,
}

#[derive(Serialize)]
struct Counts {
    aliases: usize,
    providers: usize,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.engine-models.v1", rename_all = "camelCase")]
struct EngineModels {
    engine: &'static str,
    default: Option<String>,
    live: bool,
    /// Whether `models` has the harness's own list.
    known: bool,
    listed_at: Option<Time>,
    harness_version: Option<String>,
    aliases: Vec<Alias>,
    models: Vec<Listed>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    source: &'static str,
    reasoning_efforts: Option<Vec<String>>,
}

pub fn run(app: &App, args: &ModelsArgs) -> Result<Reply> {
    let machine = Machine::gather(app.global.auth_profile.as_deref())?;
    let engines = machine.engines(args.engine.as_deref())?;
    if let (Some(_), [(installation, engine)]) = (&args.engine, engines.as_slice()) {
        return Ok(app.presenter.reply(&of_engine(installation, engine, &machine.config, args.live)));
    }
    let aliases: Vec<Alias> =
        engines.iter().flat_map(|(installation, engine)| aliases(installation, engine, &machine.config)).collect();
    let effective = machine.config.effective()?;
    let names = engines.iter().map(|(installation, _)| installation.adapter.name);
    let listed = |installation: &Installation| Some(installation.remembered_models()?.models.len());
    let section = |name| Some((name, effective.get(name).filter(|_| !args.summary)?.clone()));
    Ok(app.presenter.reply(&Overview {
        summary: args.summary,
        version: env!("CARGO_PKG_VERSION"),
        config_source: machine.config.source_name(),
        counts: Counts { aliases: aliases.len(), providers: engines.len() },
        discovery: engines.iter().map(|(installation, _)| (installation.adapter.name, listed(installation))).collect(),
        aliases,
        sections: names.filter_map(section).collect(),
    }))
}

fn of_engine(installation: &Installation, engine: &Engine, config: &Config, live: bool) -> EngineModels {
    let (name, mut warnings) = (installation.adapter.name, Vec::new());
    let fresh = match live.then(|| installation.list_models()).transpose() {
        Ok(fresh) => fresh,
        Err(problem) => {
            warnings.push(format!("{name}'s models could not be listed: {problem}"));
            None
        }
    };
    let (live, catalogue) = (fresh.is_some(), fresh.or_else(|| installation.cached_models()));
    let source = if live { "live" } else { "cache" };
    let listed = |ModelInfo { id, reasoning_efforts }| Listed { id, source, reasoning_efforts };
    let mut models: Vec<Listed> = catalogue.iter().flat_map(|found| found.models.clone()).map(listed).collect();
    let mut aliases = aliases(installation, engine, config);
    for id in aliases.iter().filter_map(|alias| alias.default_model.clone()) {
        if !models.iter().any(|model| model.id == id) {
            models.push(Listed { id, source: "config", reasoning_efforts: None });
        }
    }
    let (listed_at, harness_version) =
        catalogue.map(|catalogue| (Time(catalogue.listed_at), catalogue.version)).unzip();
    let default = aliases.remove(0).default_model;
    let (engine, known) = (name, listed_at.is_some());
    EngineModels { engine, default, live, known, listed_at, harness_version, aliases, models, warnings }
}

impl View for Overview {
    fn text(&self, page: &mut Page) {
        let row = |alias: &Alias| {
            [
                (STRONG, alias.provider.to_owned()),
                (PLAIN, if alias.alias == alias.provider { "-".to_owned() } else { alias.alias.clone() }),
                (PLAIN, alias.default_model.clone().unwrap_or_else(|| "its own default".to_owned())),
                (PLAIN, if alias.available { "yes" } else { "no" }.to_owned()),
                (FAINT, efforts_text(alias.reasoning_efforts.as_ref())),
            ]
        };
        table(page, ["ENGINE", "ALIAS", "MODEL", "INSTALLED", "EFFORTS"], self.aliases.iter().map(row).collect());
        page.note(FAINT, "for an engine's own list: ", "delegate models ENGINE --live");
    }
}

impl View for EngineModels {
    fn text(&self, page: &mut Page) {
        let row = |model: &Listed| {
            let aliases = self.aliases.iter().filter(|alias| alias.default_model.as_ref() == Some(&model.id));
            let aliases = aliases.map(|alias| alias.alias.as_str());
            let names: Vec<&str> =
                (self.default.as_ref() == Some(&model.id)).then_some("(default)").into_iter().chain(aliases).collect();
            let efforts = efforts_text(model.reasoning_efforts.as_ref());
            [(STRONG, model.id.clone()), (PLAIN, efforts), (PLAIN, names.join(" "))]
        };
        table(page, ["MODEL", "EFFORTS", "ALIASES"], self.models.iter().map(row).collect());
        if self.known && self.models.is_empty() {
            page.block(&format!("{} lists no models", self.engine));
        } else if !self.known && self.warnings.is_empty() {
            page.block(&format!("{0}'s own list is unknown; `delegate models {0} --live` asks for it", self.engine));
        }
        page.warnings(&self.warnings);
    }
}
