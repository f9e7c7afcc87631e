//! Whether an engine would work here, found out without sending it a prompt.

use super::Installation;
use crate::harness::{Arg, Efforts, Feature};
use crate::model::{Guarantees, Mode, Options, Sandbox};
use crate::plan::{Plan, PlanContext, Request};
use crate::prelude::*;
use crate::threads::both;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub engine: &'static str,
    pub usable: bool,
    pub path: Option<PathBuf>,
    pub version: Option<String>,
    pub verified_version: Option<&'static str>,
    /// The flags that we pass and its help does not list. `None` if that is unknown.
    pub missing_flags: Option<Vec<String>>,
    pub modes: Vec<Mode>,
    /// Of its read-only runs.
    pub sandbox: Option<Sandbox>,
    pub guarantees: Option<Guarantees>,
    /// By name only.
    pub stray_keys: Vec<&'static str>,
    pub problems: Vec<String>,
    pub install: Option<&'static str>,
}

impl Installation<'_> {
    pub fn health(&self) -> Health {
        let adapter = self.adapter;
        let is_set = |name: &&str| self.host.var(name).is_some();
        let mut health = Health {
            engine: adapter.name,
            usable: false,
            path: self.program.path.clone(),
            version: None,
            verified_version: adapter.verified,
            missing_flags: None,
            modes: Vec::new(),
            sandbox: None,
            guarantees: None,
            stray_keys: adapter.facts.overriding_keys.iter().copied().filter(is_set).collect(),
            problems: Vec::new(),
            install: Some(adapter.install).filter(|install| !self.is_present() && !install.is_empty()),
        };
        if !self.is_present() {
            return health;
        }
        // Nothing is known of what an engine from the config would make of a flag.
        let is_built_in = !adapter.facts.help.is_empty();
        let (help, (version, plans)) = both(
            || is_built_in.then(|| self.ask(adapter.facts.help, "").ok()).flatten(),
            // Before the plans, which would otherwise ask again.
            || {
                (
                    is_built_in.then(|| self.version()).transpose(),
                    [false, true].map(|read_only| self.sample_plan(read_only)),
                )
            },
        );
        let [writing, reading] = plans.map(|plan| plan.map_err(|error| health.problems.push(error.to_string())).ok());
        health.modes.extend((reading.is_some() && adapter.supports(Feature::SafeMode)).then_some(Mode::Safe));
        health.modes.extend(writing.iter().flat_map(|_| [Mode::Work, Mode::Call]));
        health.sandbox = reading.as_ref().map(|plan| plan.first_launch().engine.sandbox);
        health.guarantees = reading.as_ref().and_then(|plan| plan.first_launch().engine.guarantees);
        health.usable = version.is_ok() && !health.modes.is_empty();
        health.version = version.map_err(|problem| health.problems.push(problem)).ok().flatten();
        health.problems.dedup();

        let args = writing.iter().chain(&reading).flat_map(|plan| &plan.first_launch().args[self.leading.len()..]);
        let flags: BTreeSet<&str> = args.map(flag_in).filter(|flag| flag.len() > 1 && flag.starts_with('-')).collect();
        health.missing_flags = help.filter(|said| said.succeeded).map(|said| {
            let text = format!("{} {}", said.stdout, said.stderr);
            let listed: BTreeSet<&str> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
            flags.difference(&listed).map(|&flag| flag.to_owned()).collect()
        });
        health
    }

    /// A call with a model and an effort, since it has the flags of the other modes and needs no workspace.
    fn sample_plan(&self, read_only: bool) -> Result<Plan> {
        let takes_effort = matches!(self.adapter.efforts, Efforts::Levels(..) | Efforts::PerModel(_));
        let options = Options {
            read_only,
            model: (!self.adapter.facts.help.is_empty()).then(|| "sample".to_owned()),
            reasoning_effort: takes_effort.then(|| "high".to_owned()),
            auth_profile: self.profile.map(str::to_owned),
            ..Options::default()
        };
        let request = Request::new(self.adapter.name, Mode::Call, "sample", options);
        // Whether it works here, whatever the limits of a run that we are inside.
        let mut context = PlanContext::gather(&request)?;
        context.parent = None;
        Plan::build(&request, &context)
    }
}

fn flag_in(arg: &Arg) -> &str {
    let (Arg::Word(word) | Arg::Prompt { prefix: word } | Arg::Session { prefix: word }) = arg;
    word.split('=').next().unwrap_or(word)
}
