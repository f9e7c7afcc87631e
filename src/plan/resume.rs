//! Going on from an earlier run: in the harness's own session where that is sound, and from a brief otherwise.

use super::brief;
use crate::harness::{Adapter, Feature};
use crate::model::{Delivery, EngineSpec, InstructionMode, Resumes, RunId, Session, Spec, Usage};
use crate::store::Run;
use crate::text::is_plain;

/// What a request to resume knows of the runs before it.
#[derive(Debug, Clone)]
pub struct Resume {
    /// The run that the user named.
    pub parent: RunId,
    /// The latest run of its chain that had an agent.
    pub last: Run,
    /// The latest run of its chain.
    pub previous: Run,
    pub brief: String,
    /// About the records that the brief was made from.
    pub warnings: Vec<String>,
    /// The user does not want the old session.
    pub fresh: bool,
}

impl Resume {
    pub(super) fn link(&self) -> Resumes {
        let first = self.last.spec().first_run().clone();
        Resumes { parent: self.parent.clone(), first, previous: self.previous.id().clone() }
    }

    /// The session to continue, or why there is none. `can_continue` is whether the harness keeps sessions as it is set up.
    pub(super) fn session_for(
        &self,
        spec: &Spec,
        engine: &EngineSpec,
        adapter: &Adapter,
        can_continue: bool,
    ) -> Result<Session, String> {
        let (last, name) = (self.last.engine(), &engine.name);
        let is_elsewhere = self.last.has_moved || self.last.spec().workspace != spec.workspace;
        let obstacles = [
            (self.fresh, "you asked for that".to_owned()),
            (last.name != *name, format!("the task moves from {} to {name}", last.name)),
            (!can_continue, format!("{name} keeps no session here that we can continue")),
            (last.profile != engine.profile, "the profile is another".to_owned()),
            // Several harnesses would go on working in the old folder.
            (is_elsewhere, "the folder is another".to_owned()),
            (
                last.sandbox != engine.sandbox && adapter.supports(Feature::FixedSandbox),
                "the sandbox is another".to_owned(),
            ),
            (self.last.spec().role != spec.role, "the role is another".to_owned()),
        ];
        match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, obstacle)) => Err(obstacle),
            None => self.session(adapter).ok_or_else(|| format!("{name} gave no id for its session")),
        }
    }

    /// The last run's session, or else the one that it was to continue.
    fn session(&self, adapter: &Adapter) -> Option<Session> {
        // We choose some ids ourselves, and a harness that printed nothing may never have made that session.
        let own = self.last.state.as_ref().filter(|state| state.activity.stdout_bytes > 0).and_then(|state| {
            session_of(
                state.activity.session_id.as_ref()?,
                state.activity.usage.plus(state.already_counted),
                adapter.features,
            )
        });
        own.or_else(|| self.last.engine().session.clone())
    }

    /// What is asked, as put to the earlier session and to an agent that remembers nothing.
    pub(super) fn tasks(&self, asked: &str, spec: &Spec) -> (String, String) {
        let check = self.previous.outcome().and_then(|outcome| brief::failed_check(outcome.verify.as_ref()?));
        let news = check.as_ref().map(|check| format!("{check}\n\n")).unwrap_or_default();
        let unread = self.last.steers().into_iter().filter(|(_, steered)| !steered.delivered);
        let unread: String = unread.map(|(steer, _)| brief::steer(&steer.text) + "\n\n").collect();
        let told = format!("{news}The user now asks:\n\n{asked}");
        // A slash command must come first.
        let has_news = (check.is_some() || !unread.is_empty()) && spec.instruction_mode == InstructionMode::Wrapped;
        (if has_news { unread + &told } else { asked.to_owned() }, format!("{}\n\n{told}", self.brief))
    }

    /// Even a session needs the brief if the last request may never have reached the model.
    pub(super) fn needs_brief(&self, engine: &EngineSpec) -> bool {
        engine.session.is_none() || self.last.outcome().is_none_or(|outcome| outcome.delivery != Delivery::Delivered)
    }
}

/// `used` is the session's usage so far. An id comes from a harness's output, and must not pass for a flag or a path.
pub fn session_of(id: &str, used: Usage, features: &[Feature]) -> Option<Session> {
    let is_valid = id.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_plain(id, "_-");
    let cost_usd = used.cost_usd.filter(|_| features.contains(&Feature::CumulativeCost) && !used.cost_from_prices);
    let already_counted =
        if features.contains(&Feature::CumulativeUsage) { used } else { Usage { cost_usd, ..Usage::default() } };
    is_valid.then(|| Session { id: id.to_owned(), already_counted })
}
