//! Runs that start runs. A child can only narrow what its parent had.

use jiff::SignedDuration;

use super::Launch;
use super::{Parent, PlanContext, Request};
use crate::harness::{Tool, ToolLimits};
use crate::model::Sandbox;
use crate::model::{GitDirs, Limits, Mode, Nesting, RunId, Spec};
use crate::prelude::*;
use crate::sandbox::{Enclosure, enclosure};

/// Depth and budget are the root's. The run's own config can only take engines away, and add gates.
pub(super) fn nest(id: &RunId, request: &Request, context: &PlanContext) -> Result<Nesting> {
    let own = &context.config.settings.limits;
    let own_deadline = deadline_after(request.alternatives.len() + 1, request);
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
    let gated = BTreeSet::from_iter(above.limits.gated.iter().chain(&own.gated).cloned()).into_iter().collect();
    Ok(Nesting {
        root: above.root.clone(),
        parent: Some(parent.clone()),
        depth: above.depth + 1,
        limits: Limits { engines, gated, ..above.limits.clone() },
        deadline: [above.deadline, own_deadline].into_iter().flatten().min(),
        budget: above.budget.clone(),
    })
}

/// When `turns` times the request's timeout will have passed.
fn deadline_after(turns: usize, request: &Request) -> Option<Timestamp> {
    let seconds = i64::try_from(request.options.timeout?.get().checked_mul(turns as u64)?).ok()?;
    Timestamp::now().checked_add(SignedDuration::from_secs(seconds)).ok()
}

/// A run at a gate may wait for as long as its timeout, and then has all of that again.
pub(super) fn deadline_at_gate(request: &Request, context: &PlanContext) -> Option<Timestamp> {
    let above = context.parent.as_ref().and_then(|parent| parent.spec.nesting.deadline);
    above.into_iter().chain(deadline_after(request.alternatives.len() + 2, request)).min()
}

/// What a nested run has that needs approval. That is asked for anew at each level, and by each resume.
pub(super) fn gates(spec: &Spec, launches: &[Launch], role: Option<&ToolLimits>) -> Vec<String> {
    let has_tool = |tool: &Tool| {
        let mode_allows = !spec.read_only || matches!(tool, Tool::Read | Tool::Grep | Tool::Glob | Tool::Bash);
        mode_allows && !spec.pure && role.is_none_or(|role| role.has(*tool))
    };
    let mut has = Vec::new();
    if !spec.is_check_only {
        has.push(spec.mode.to_string());
        has.extend(launches.iter().map(|launch| launch.engine.name.clone()));
        has.extend(Tool::ALL.into_iter().filter(has_tool).map(|tool| tool.name().to_owned()));
    }
    // A harness's own sandbox hides nothing, and does not hold `--setup`.
    let is_loose = |sandbox: Sandbox| sandbox == Sandbox::None || !(sandbox.is_ours() || spec.read_only);
    has.extend(launches.iter().any(|it| is_loose(it.engine.sandbox)).then(|| Limits::UNCONFINED.to_owned()));
    let gated = spec.nesting.limits.gated.iter().filter(|_| spec.nesting.parent.is_some());
    gated.filter(|gate| has.contains(gate)).cloned().collect()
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

/// Refuses a request that goes beyond what the context's parent, if there is one, may do.
pub(super) fn check(request: &Request, context: &PlanContext) -> Result<()> {
    let refused = |problem: &str, hint: &str| Err(Error::new(Code::EscalationRefused, problem).hint(hint));
    let is_held = enclosure().is_some() || context.parent.as_ref().is_some_and(Parent::is_confined);
    if is_held && request.options.notify.is_some() {
        return refused("--notify would run outside this run's sandbox", "Drop it, and use `delegate wait`.");
    }
    let Some(parent) = &context.parent else {
        let has_outlived = enclosure().is_some() && Parent::find()?.is_none();
        return if has_outlived {
            refused("the run that this command was in has ended", "Start it from outside.")
        } else {
            Ok(())
        };
    };
    // A `.git` file can name any repository.
    let source = &context.source;
    let git_dirs =
        source.repo.iter().filter(|repo| !parent.is_own_repository(repo)).flat_map(GitDirs::written_by_commits);
    let mut folders = git_dirs.chain([source.root.clone()]).filter(|_| request.mode != Mode::Call);
    if request.is_read_only() {
        return folders.try_for_each(|folder| Enclosure::check_reading(&folder));
    }
    if parent.spec.read_only {
        return refused("a read-only run cannot start one that writes", "Use safe mode, or call --read-only.");
    }
    if parent.is_confined() && request.options.no_confine && !request.from_json && !parent.gates_unconfined() {
        return refused("a confined run cannot start one that is not", "Drop --no-confine.");
    }
    if parent.is_confined() || parent.spec.mode == Mode::Call {
        folders.chain(request.options.writable.clone()).try_for_each(|path| parent.check_reach(&path))?;
    }
    Ok(())
}
