//! `doctor`.

use std::num::NonZeroU64;

use crate::cli::prelude::*;
use crate::core::Group;
use crate::discovery::health::Health;
use crate::discovery::{Installation, Machine};
use crate::model::{Guarantees, Mode, Options, Sandbox};
use crate::plan::Request;
use crate::process::block_on;
use crate::threads::concurrently;
use crate::{git, sandbox, workspace};

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Only this engine
    pub engine: Option<String>,
    /// Also send each installed engine one tiny prompt
    #[arg(long)]
    pub live: bool,
    /// How long an engine has to answer [default: 20, and 120 for the prompt]
    #[arg(long, value_name = "TIME", value_parser = crate::numbers::seconds::<NonZeroU64>)]
    pub timeout: Option<NonZeroU64>,
}

const LIVE_TIMEOUT: Option<NonZeroU64> = NonZeroU64::new(120);

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.doctor.v1", rename_all = "camelCase")]
struct Diagnosis {
    engines: Vec<Examined>,
    git: Checked,
    sandbox: Sandbox,
    /// Those that held against dummy files.
    guarantees: Guarantees,
    config: Checked,
    warnings: Vec<String>,
    /// The verdict, if nothing can run.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Serialize)]
struct Examined {
    #[serde(flatten)]
    health: Health,
    /// Whether it answered a prompt, if it was sent one.
    live: Option<bool>,
}

#[derive(Serialize)]
struct Checked {
    ok: bool,
    detail: String,
}

impl From<Result<String, String>> for Checked {
    fn from(found: Result<String, String>) -> Self {
        Self { ok: found.is_ok(), detail: found.unwrap_or_else(|problem| problem) }
    }
}

pub fn run(app: &App, args: &DoctorArgs) -> Result<Reply> {
    let git = workspace::refuse_windows_git(&crate::host::Host::current()?)
        .map_err(|error| error.to_string())
        .and_then(|()| git::version().map_err(|error| error.to_string()));
    let mut diagnosis = Diagnosis {
        engines: Vec::new(),
        git: git.into(),
        sandbox: sandbox::available(),
        guarantees: if sandbox::available().is_ours() { sandbox::prove() } else { Guarantees::default() },
        config: Err(String::new()).into(),
        warnings: Vec::new(),
        message: None,
    };
    // With a broken config nothing launches, and which programs it means is unknown.
    match Machine::gather(app.global.auth_profile.as_deref()) {
        Err(error) => diagnosis.config.detail = error.to_string(),
        Ok(mut machine) => {
            machine.patience = args.timeout.map_or(machine.patience, |limit| Duration::from_secs(limit.get()));
            let engines: Vec<Installation> =
                machine.engines(args.engine.as_deref())?.into_iter().map(|(installation, _)| installation).collect();
            diagnosis.engines = concurrently(&engines, |installation| examine(installation, args));
            let file = machine.config.source.as_ref().map(|file| file.display().to_string());
            diagnosis.config = Ok(file.unwrap_or_else(|| "no file, so the defaults apply".to_owned())).into();
            diagnosis.warnings.clone_from(&machine.warnings);
        }
    }
    let healths = diagnosis.engines.iter().map(|examined| &examined.health);
    for Health { engine, stray_keys, .. } in healths.filter(|health| health.path.is_some()) {
        let warning = |name| format!("{name} is set, so {engine} may bill that key instead of your subscription");
        diagnosis.warnings.extend(stray_keys.iter().map(warning));
    }
    diagnosis.message = verdict(&diagnosis, args.engine.as_deref());
    Ok(app.presenter.reply(&diagnosis))
}

fn verdict(diagnosis: &Diagnosis, named: Option<&str>) -> Option<String> {
    let mut healths = diagnosis.engines.iter().map(|examined| &examined.health);
    if healths.clone().any(|health| health.usable) {
        return None;
    }
    Some(match (named, healths.any(|health| health.path.is_some())) {
        _ if !diagnosis.config.ok => "nothing can run until the config is corrected".to_owned(),
        (Some(name), true) => format!("{name} is installed, but does not work"),
        (Some(name), false) => format!("{name} is not installed; install it, or give its path in the config"),
        (None, true) => "none of the installed engines works".to_owned(),
        (None, false) => "no engine is installed; install any one of them".to_owned(),
    })
}

fn examine(installation: &Installation, args: &DoctorArgs) -> Examined {
    let mut health = installation.health();
    let answered =
        (args.live && health.usable).then(|| send_prompt(installation, health.sandbox.is_some(), args.timeout));
    if let Some(Err(error)) = &answered {
        health.usable = false;
        health.problems.push(error.message.clone());
    }
    Examined { health, live: answered.map(|answered| answered.is_ok()) }
}

fn send_prompt(installation: &Installation, read_only: bool, timeout: Option<NonZeroU64>) -> Result<()> {
    let auth_profile = installation.profile.map(str::to_owned);
    let options = Options { read_only, timeout: timeout.or(LIVE_TIMEOUT), auth_profile, ..Options::default() };
    let group =
        Group::plan(&Request::new(installation.adapter.name, Mode::Call, "Reply with the one word: ok", options))?;
    let run = block_on(group.run(std::future::pending(), |_, _| {}))?.remove(0)?.finished.run;
    run.failure().map_or(Ok(()), |failure| Err(failure.error.clone()))
}

impl View for Diagnosis {
    fn text(&self, page: &mut Page) {
        let row = |Examined { health, live }: &Examined| {
            let status = match (&health.path, health.usable, live) {
                (None, ..) => (FAINT, "not installed"),
                (_, false, _) => (BAD, "unusable"),
                (_, _, Some(_)) => (GOOD, "answered"),
                _ => (GOOD, "ready"),
            };
            let version = match (&health.version, health.verified_version) {
                (None, _) => String::new(),
                (Some(found), Some(verified)) if found == verified => format!("{found} (verified)"),
                (Some(found), Some(verified)) => format!("{found} (we verified {verified})"),
                (Some(found), None) => format!("{found} (unverified)"),
            };
            let flag_cell = |missing: &Vec<_>| if missing.is_empty() { (PLAIN, "ok") } else { (CAUTION, "missing") };
            let flags = health.missing_flags.as_ref().map_or((PLAIN, ""), flag_cell);
            let path = health.path.as_ref().map(|path| path.display().to_string());
            let place = path.unwrap_or_else(|| health.install.unwrap_or_default().to_owned());
            [
                (STRONG, health.engine.to_owned()),
                (status.0, status.1.to_owned()),
                (PLAIN, version),
                (flags.0, flags.1.to_owned()),
                (PLAIN, health.modes.iter().map(Mode::to_string).collect::<Vec<_>>().join(" ")),
                (
                    PLAIN,
                    health
                        .sandbox
                        .map(|sandbox| crate::view::sandbox_text(sandbox, health.guarantees))
                        .unwrap_or_default(),
                ),
                (FAINT, place),
            ]
        };
        if !self.engines.is_empty() {
            let heading = ["ENGINE", "STATUS", "VERSION", "FLAGS", "MODES", "SANDBOX", "FOUND AT, OR HOW TO GET IT"];
            table(page, heading, self.engines.iter().map(row).collect());
            page.span(PLAIN, "\n");
        }
        let sandbox = match self.guarantees.names().as_slice() {
            [] => self.sandbox.to_string(),
            names => format!("{}, proved with dummy files for {}", self.sandbox, names.join(", ")),
        };
        page.field("git", &self.git.detail).field("sandbox", sandbox).field("config", &self.config.detail);
        for Health { engine, problems, missing_flags, .. } in self.engines.iter().map(|examined| &examined.health) {
            problems.iter().for_each(|problem| _ = page.span(BAD, format!("{engine}: ")).block(problem));
            if let Some(flags) = missing_flags.as_ref().filter(|flags| !flags.is_empty()) {
                page.span(CAUTION, format!("{engine}: "))
                    .block(&format!("its help no longer lists {}, which we pass", flags.join(" ")));
            }
        }
        self.warnings.iter().for_each(|warning| _ = page.span(CAUTION, "warning: ").block(warning));
        self.message.iter().for_each(|verdict| _ = page.span(BAD, format!("{verdict}\n")));
    }

    fn exit_code(&self) -> u8 {
        u8::from(self.message.is_some())
    }
}
