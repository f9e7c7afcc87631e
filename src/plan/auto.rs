//! The engine `auto`: the first installed one, in the config's order, that can do what is asked.

use super::{Context, Plan, Program, Request, Spec};
use crate::config::{AUTO, Config};
use crate::error::{Code, Error, Result};
use crate::host::Host;

/// Finds the run that this process is inside. Only `auto` needs to know so early.
pub type FindParent = fn() -> Result<Option<Spec>>;

/// Any other request is given back as it is.
pub fn resolve(request: Request, find_parent: FindParent) -> Result<Request> {
    if request.engine != AUTO {
        return Ok(request);
    }
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let parent = find_parent()?;
    let mut first_installed = None;
    let mut none_installed = Error::new(
        Code::MissingBinary,
        format!("none of these coding agents is installed: {}", config.settings.auto.0.join(", ")),
    );
    for name in &config.settings.auto.0 {
        let adapter = config.adapter(name, Code::InvalidEngine)?;
        if Program::find(adapter, &config.engine(adapter)?, &host, request.is_read_only()).0.path.is_none() {
            if none_installed.next_actions.len() < 3 && adapter.verified.is_some() {
                none_installed = none_installed.hint(format!("To get {}: {}", adapter.title, adapter.install));
            }
            continue;
        }
        let candidate = Request { engine: name.clone(), engine_is_chosen: true, ..request.clone() };
        // Only to see whether it would be refused. The real plan asks the harness about its sandbox.
        let plan = |context| Plan::build(&candidate, &context, parent.as_ref(), &|_, _, _| true);
        if Context::gather(&candidate).and_then(plan).is_ok() {
            return Ok(candidate);
        }
        first_installed.get_or_insert(candidate);
    }
    // If all would be refused, one is left to be refused as any launch is, which the ledger then notes.
    first_installed.ok_or_else(|| none_installed.hint("`delegate doctor` lists them all."))
}
