//! The engine `auto`: the first installed one, in the config's order, that can do what is asked and is not spent.

use super::{Plan, PlanContext, Program, Request, Spent};
use crate::config::Config;
use crate::host::Host;
use crate::model::{AUTO, SavedRequest};
use crate::prelude::*;
use crate::store::Part;

/// Any other request is given back as it is.
pub fn resolve(request: Request) -> Result<Request> {
    if request.engine != AUTO {
        return Ok(request);
    }
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let candidate = |name: &str| Request { engine: name.to_owned(), engine_is_chosen: true, ..request.clone() };

    let (mut first_refused, mut spent) = (None, Vec::new());
    let mut none_installed =
        err!(MissingBinary, "none of these coding agents is installed: {}", config.settings.auto.0.join(", "));
    for name in &config.settings.auto.0 {
        let adapter = config.adapter(name, Code::InvalidEngine)?;
        let (program, leading) = Program::find(adapter, &config.engine(adapter)?, &host, request.is_read_only());
        if program.confirmed(adapter, &leading, &host).path.is_none() {
            if none_installed.next_actions.len() < 3 && adapter.verified.is_some() {
                none_installed = none_installed.hint(format!("To get {}: {}", adapter.title, adapter.install));
            }
            continue;
        }
        let request = candidate(name);
        let Ok(plan) = PlanContext::gather(&request).and_then(|context| Plan::build(&request, &context)) else {
            first_refused.get_or_insert(request);
            continue;
        };
        if let Some(earlier) = chosen_for_key(&plan) {
            return Ok(candidate(&earlier));
        }
        match Spent::find(&plan.first_launch().engine, &host) {
            Some(limit) => spent.push((name, limit)),
            None => {
                let say = |(name, limit): &(_, Spent)| format!("auto passed over {name}, {}", limit.describe());
                return Ok(Request { warnings: spent.iter().map(say).collect(), ..request });
            }
        }
    }
    if let Some((name, limit)) = spent.iter().min_by_key(|(_, limit)| limit.until()) {
        let warning = format!("every engine that could do this is spent, so auto chose {name}, {}", limit.describe());
        return Ok(Request { warnings: vec![warning], ..candidate(name) });
    }
    // If all would be refused, one is left to be refused as any launch is, which the ledger then notes.
    first_refused.ok_or_else(|| none_installed.hint("`delegate doctor` lists them all."))
}

/// A repeat with the same key must make the same request, whichever limits have come or gone since.
fn chosen_for_key(plan: &Plan) -> Option<String> {
    let holder = plan.store.key_holder(plan.key.as_ref()?, Some(&plan.spec)).ok()??;
    let saved = holder.record.read_json::<SavedRequest>(Part::Request).ok()?;
    holder.spec().engine_is_chosen.then_some(saved.engine)
}
