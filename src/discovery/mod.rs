//! What the installed harnesses say of themselves. It advises, and never blocks a launch.

mod aliases;
pub mod health;
mod models;

use std::time::Duration;

pub use self::aliases::{Alias, aliases, levels};
use crate::config::{Config, Engine};
use crate::error::{Code, Result};
use crate::harness::Adapter;
use crate::host::Host;
use crate::plan::Program;
use crate::probe::{self, Response};
use crate::text::gist;

/// Several harnesses starting at once on a small machine can take this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The config and the machine, as a launch under one profile would see them.
pub struct Machine {
    pub config: Config,
    pub host: Host,
    pub profile: Option<String>,
    pub warnings: Vec<String>,
    /// For each question to a harness.
    pub patience: Duration,
}

impl Machine {
    pub fn gather(auth_profile: Option<&str>) -> Result<Self> {
        let host = Host::current()?;
        let config = Config::load(&host)?;
        let mut warnings = config.warnings.clone();
        let (profile, env) = config
            .settings
            .profiles
            .select(auth_profile, &host, &mut warnings)?
            .map(|profile| (profile.name, profile.env))
            .unzip();
        Ok(Self { config, host: host.with_variables(&env.unwrap_or_default()), profile, warnings, patience: PATIENCE })
    }

    /// The named engine, or else all.
    pub fn engines(&self, name: Option<&str>) -> Result<Vec<(Installation<'_>, Engine)>> {
        let look_up = |name: &str| {
            let adapter = self.config.adapter(name, Code::InvalidEngine)?;
            let engine = self.config.engine(adapter)?;
            let (program, leading) = Program::find(adapter, &engine, &self.host, false);
            Ok((
                Installation {
                    adapter,
                    program,
                    leading,
                    host: &self.host,
                    profile: self.profile.as_deref(),
                    patience: self.patience,
                },
                engine,
            ))
        };
        name.map_or_else(|| self.config.engine_names(), |name| vec![name]).into_iter().map(look_up).collect()
    }
}

/// An engine's program, which may not be there.
pub struct Installation<'a> {
    pub adapter: &'static Adapter,
    pub program: Program,
    pub leading: Vec<String>,
    pub host: &'a Host,
    pub profile: Option<&'a str>,
    pub patience: Duration,
}

impl Installation<'_> {
    pub fn is_present(&self) -> bool {
        self.program.path.is_some()
    }

    fn ask(&self, args: &[&str], stdin: &str) -> Result<Response, String> {
        let program = self.program.path.as_ref().ok_or_else(|| format!("{} is not installed", self.program.name))?;
        let args: Vec<&str> = self.leading.iter().map(String::as_str).chain(args.iter().copied()).collect();
        probe::ask(self.host, program, &args, stdin, self.patience)
    }

    /// The first word of `--version` that reads as one.
    pub fn version(&self) -> Result<String, String> {
        let Response { succeeded, stdout, stderr } = self.ask(&["--version"], "")?;
        if !succeeded {
            let said = gist(if stderr.trim().is_empty() { &stdout } else { &stderr }, 200);
            return Err(format!("--version failed{}{said}", if said.is_empty() { "" } else { ": " }));
        }
        let mut words = stdout.split([' ', '\n', '/', '(', ')']).map(|word| word.trim().trim_start_matches('v'));
        Ok(gist(
            words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.')).unwrap_or(&stdout),
            40,
        ))
    }
}
