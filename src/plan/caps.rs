//! Which caps a run counts against, and whether its engines can be held to them.

use super::{PlanContext, Request};
use crate::harness::Feature;
use crate::model::{Caps, Pool, PoolScope, Prices, RunId, Spec};
use crate::prelude::*;
use crate::store::Store;
use crate::text::sha256_hex;

/// What a run is one of, if their caps are for all of them together.
#[derive(Debug, Clone)]
pub struct Whole {
    pub scope: PoolScope,
    /// No other in the project has it.
    pub name: String,
    pub caps: Caps,
}

/// The config's defaults hold for the outermost whole, and so for everything in it.
pub(super) fn pools(id: &RunId, request: &Request, context: &PlanContext, store: &Store) -> Vec<Pool> {
    let own = Whole { scope: PoolScope::Run, name: id.to_string(), caps: request.options.caps() };
    let mut wholes = Vec::from_iter(request.whole.iter().cloned().chain([own]));
    if context.parent.is_none() {
        wholes[0].caps = wholes[0].caps.or(context.config.settings.limits.caps());
    }
    let pool = |Whole { scope, name, caps }| {
        let file = sha256_hex(format!("{:?} {name}", store.folder()).as_bytes());
        Pool { scope, tally: context.host.cache.join("trees").join(file), caps }
    };
    let inherited = context.parent.iter().flat_map(|parent| parent.spec.pools.clone());
    let all = inherited.chain(wholes.into_iter().filter(|whole| whole.caps != Caps::default()).map(pool));
    all.filter(|_| !request.is_check_only).collect()
}

/// Refuses an engine whose spending would show only when it is too late. `model` is the one that was asked for.
pub(super) fn check(spec: &Spec, context: &PlanContext, model: Option<&str>, prices: &Prices) -> Result<()> {
    let (adapter, name) = (context.adapter, context.adapter.name);
    let Some(pool) = spec.pools.first() else { return Ok(()) };
    let obstacle = match context.engine.harness.obstacle_to_metering() {
        _ if spec.pass_through => Some("--pass-through does not read its output"),
        None if !adapter.supports(Feature::LiveTokens) => Some("it does not tell its usage while it works"),
        obstacle => obstacle,
    };
    if let Some(obstacle) = obstacle {
        let (flag, key) =
            if pool.caps.max_cost.is_some() { ("--max-cost", "maxCost") } else { ("--max-tokens", "maxTokens") };
        return Err(err!(UnsupportedCap, "{name} cannot be held to a cap, as {obstacle}").hint(format!(
            "Use another engine. Or give --timeout, with no {flag} and no limits.{key} in your config."
        )));
    }
    // With no model named, which price applies shows at the first request.
    let may_be_priced = if model.is_some() { prices.find(name, &[model]).is_some() } else { !prices.is_empty() };
    let has_cost = adapter.supports(Feature::LiveCost) || may_be_priced;
    if !has_cost && spec.pools.iter().any(|pool| pool.caps.max_cost.is_some()) {
        return Err(err!(
            UnsupportedCap,
            "{name} cannot be held to a cost, as it tells only its tokens while it works"
        )
        .hint(how_to_price(model.unwrap_or(name))));
    }
    Ok(())
}

pub fn how_to_price(key: &str) -> String {
    let entry = format!(r#""prices": {{{}: {{"input": 1.25, "output": 10}}}}"#, json!(key));
    format!("Cap its tokens instead, or put its price for a million tokens in your config: {entry}")
}
