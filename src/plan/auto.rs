//! The engine `auto`: the first installed one, in the config's order, that can do what is asked.

use super::{Plan, PlanContext, Program, Request};
use crate::config::Config;
use crate::host::Host;
use crate::model::AUTO;
use crate::prelude::*;

/// Any other request is given back as it is.
pub fn resolve(request: Request) -> Result<Request> {
    if request.engine != AUTO {
        return Ok(request);
    }
    let host = Host::current()?;
    let config = Config::load(&host)?;

    let mut first_installed = None;
    let mut none_installed =
        err!(MissingBinary, "none of these coding agents is installed: {}", config.settings.auto.0.join(", "));
    for name in &config.settings.auto.0 {
        let adapter = config.adapter(name, Code::InvalidEngine)?;
        if Program::find(adapter, &config.engine(adapter)?, &host, request.is_read_only()).0.path.is_none() {
            if none_installed.next_actions.len() < 3 && adapter.verified.is_some() {
                none_installed = none_installed.hint(format!("To get {}: {}", adapter.title, adapter.install));
            }
            continue;
        }
        let candidate = Request { engine: name.clone(), engine_is_chosen: true, ..request.clone() };
        if PlanContext::gather(&candidate).and_then(|context| Plan::build(&candidate, &context)).is_ok() {
            return Ok(candidate);
        }
        first_installed.get_or_insert(candidate);
    }
    // If all would be refused, one is left to be refused as any launch is, which the ledger then notes.
    first_installed.ok_or_else(|| none_installed.hint("`delegate doctor` lists them all."))
}
