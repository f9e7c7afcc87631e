//! Runs that start runs. A child can only narrow what its parent had.

use jiff::SignedDuration;

use super::{Parent, PlanContext, Request};
use crate::model::{Limits, Mode, Nesting, RunId, Spec};
use crate::prelude::*;

/// Depth and budget are the root's. The run's own config can only take engines away.
pub(super) fn nest(id: &RunId, request: &Request, context: &PlanContext) -> Result<Nesting> {
    let own = &context.config.settings.limits;
    let engines = request.alternatives.len() as u64 + 1;
    let seconds = request.options.timeout.and_then(|each| i64::try_from(each.get().checked_mul(engines)?).ok());
    let own_deadline = seconds.and_then(|all| Timestamp::now().checked_add(SignedDuration::from_secs(all)).ok());
    let Some(Parent { spec: Spec { id: parent, nesting: above, .. }, .. }) = &context.parent else {
        let budget = context.host.cache.join("trees").join(id.as_str());
        let (root, limits) = (id.clone(), own.clone());
        return Ok(Nesting { root, parent: None, depth: 1, limits, deadline: own_deadline, budget });
    };
    if above.depth >= above.limits.max_depth.get() {
        let limit = above.limits.max_depth;
        return Err(err!(DepthExceeded, "runs may nest only {limit} deep, and this one would be deeper")
            .hint("Do this task yourself. The limit is limits.maxDepth, as it was when the first run started."));
    }
    let engines = match (&above.limits.engines, &own.engines) {
        (Some(granted), Some(own)) => Some(granted.iter().filter(|name| own.contains(name)).cloned().collect()),
        (granted, own) => granted.clone().or(own.clone()),
    };
    Ok(Nesting {
        root: above.root.clone(),
        parent: Some(parent.clone()),
        depth: above.depth + 1,
        limits: Limits { engines, ..above.limits.clone() },
        deadline: [above.deadline, own_deadline].into_iter().flatten().min(),
        budget: above.budget.clone(),
    })
}

pub(super) fn check_engine(limits: &Limits, engine: &str) -> Result<()> {
    match &limits.engines {
        Some(allowed) if !allowed.iter().any(|name| name == engine) => {
            Err(err!(EscalationRefused, "limits.engines does not allow {engine}")
                .hint(format!("It allows: {}.", allowed.join(", "))))
        }
        _ => Ok(()),
    }
}

/// The request as a run inside the context's parent, if there is one, may have it.
pub(super) fn narrow(request: &Request, context: &PlanContext) -> Result<Request> {
    let mut request = request.clone();
    let Some(parent) = context.parent.as_ref().filter(|_| !request.is_read_only()) else { return Ok(request) };
    if parent.spec.read_only {
        return Err(err!(EscalationRefused, "a read-only run cannot start one that writes")
            .hint("Use safe mode, or call --read-only."));
    }
    if parent.is_confined() || parent.spec.mode == Mode::Call {
        if request.mode == Mode::Work {
            parent.check_reach(&context.source.root)?;
        }
        request.options.writable.iter().try_for_each(|path| parent.check_reach(path))?;
    }
    request.options.confine |= parent.is_confined();
    Ok(request)
}
