//! What the user adds to, or takes from, every run's sandbox.

use schemars::JsonSchema;

use super::invalid_key;
use crate::host::Host;
use crate::model::Grants;
use crate::prelude::*;

/// A misspelt `hidden` would hide nothing, so here an unknown key is an error.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct SandboxSettings {
    /// Whether work and call runs have the sandbox. Read-only runs always do.
    pub confine: bool,
    readable: Vec<String>,
    /// For runs that are not read-only.
    writable: Vec<String>,
    hidden: Vec<String>,
    /// Unix sockets for commands that have no network. `$NAME` stands for a variable's value.
    sockets: Vec<String>,
    /// Variables that commands get though they look like credentials.
    variables: Vec<String>,
    network: NetworkByMode,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        let (readable, writable, hidden, sockets, variables) = Default::default();
        Self { confine: true, readable, writable, hidden, sockets, variables, network: NetworkByMode::default() }
    }
}

/// Whether the agent's commands have the network. By default, only those of a run that is not read-only do.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct NetworkByMode {
    /// And read-only calls.
    safe: Option<bool>,
    work: Option<bool>,
    /// By default, as for work.
    call: Option<bool>,
}

impl SandboxSettings {
    pub(super) fn check(&self, file: &Path) -> Result<()> {
        let Self { readable, writable, hidden, sockets, .. } = self;
        for (key, paths) in [("readable", readable), ("writable", writable), ("hidden", hidden), ("sockets", sockets)] {
            if let Some(path) = paths.iter().find(|path| !path.starts_with(['/', '~', '$']) || path.contains('\0')) {
                let problem = format!("{path:?} must start with /, ~ or $");
                return Err(invalid_key(file, &format!("sandbox.{key}"), problem));
            }
        }
        Ok(())
    }

    /// `has_network` is what holds if this section does not say.
    pub fn grants(&self, host: &Host, read_only: bool, is_call: bool, has_network: bool) -> Grants {
        let expand = |path: &String| match path.strip_prefix('$').map(|it| it.split_once('/').unwrap_or((it, ""))) {
            Some((name, rest)) => {
                let value = host.var(name.trim_matches(['{', '}']))?;
                Some(Path::new(value.trim_start_matches("unix://")).iter().chain(Path::new(rest)).collect())
            }
            None => Some(host.expand_home(path)),
        };
        let paths =
            |paths: &[String]| paths.iter().filter_map(expand).filter(|it: &PathBuf| it.is_absolute()).collect();
        let NetworkByMode { safe, work, call } = self.network;
        let has_network =
            if read_only { safe.unwrap_or(false) } else { call.filter(|_| is_call).or(work).unwrap_or(has_network) };
        Grants {
            readable: paths(&self.readable),
            writable: paths(if read_only { &[] } else { &self.writable }),
            hidden: paths(&self.hidden),
            sockets: paths(&self.sockets),
            variables: self.variables.clone(),
            is_offline: !has_network,
        }
    }
}
