//! Going on from an earlier run: in the harness's own session where that is sound, and from a brief otherwise.

use serde::{Deserialize, Serialize};

use super::{InstructionMode, Spec, brief};
use crate::harness::{Adapter, Feature, Usage};
use crate::store::{Delivery, Run, RunId};

/// What a request to resume knows of the runs before it.
#[derive(Debug, Clone)]
pub struct Resume {
    /// The run that the user named.
    pub parent: RunId,
    /// The latest run of its chain.
    pub last: Run,
    pub brief: String,
    /// About the records that the brief was made from.
    pub warnings: Vec<String>,
    /// The user does not want the old session.
    pub fresh: bool,
}

/// A run's place in a chain of resumes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resumes {
    pub parent: RunId,
    pub first: RunId,
    /// The run before it in the chain.
    pub previous: RunId,
    /// `None` if it starts from a brief.
    pub session: Option<Session>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    /// What the harness will count again, having counted it for earlier turns.
    pub already_counted: Usage,
}

impl Session {
    /// `used` is the session's usage so far. An id comes from a harness's output, and must not pass for a flag or a path.
    pub fn new(id: &str, used: Usage, adapter: &Adapter) -> Option<Self> {
        let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let cost_usd = used.cost_usd.filter(|_| adapter.supports(Feature::CumulativeCost));
        let already_counted =
            if adapter.supports(Feature::CumulativeUsage) { used } else { Usage { cost_usd, ..Usage::default() } };
        is_plain.then(|| Self { id: id.to_owned(), already_counted })
    }
}

impl Resume {
    /// `spec` is the new run's, and `can_continue` says whether its harness keeps sessions as it is set up.
    pub(super) fn link(&self, spec: &Spec, adapter: &Adapter, can_continue: bool) -> (Resumes, Vec<String>) {
        let last = self.last.spec();
        let obstacles = [
            (self.fresh, "you asked for that".to_owned()),
            (last.engine != spec.engine, format!("the task moves from {} to {}", last.engine, spec.engine)),
            (!can_continue, format!("{} keeps no session here that we can continue", spec.engine)),
            (last.profile != spec.profile, "the profile is another".to_owned()),
            // Several harnesses would go on working in the old folder, or refuse another sandbox.
            (
                last.workspace != spec.workspace || last.sandbox != spec.sandbox,
                "the folder or the sandbox is another".to_owned(),
            ),
            (last.role != spec.role, "the role is another".to_owned()),
        ];
        let session = match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, obstacle)) => Err(obstacle),
            None => self.session(adapter).ok_or_else(|| format!("{} gave no id for its session", spec.engine)),
        };
        let notice = session
            .as_ref()
            .err()
            .map(|obstacle| format!("this run starts from a brief, not from the earlier session, as {obstacle}"));
        (
            Resumes {
                parent: self.parent.clone(),
                first: last.first_run().clone(),
                previous: last.id.clone(),
                session: session.ok(),
            },
            notice.into_iter().chain(self.warnings.iter().cloned()).collect(),
        )
    }

    /// The last run's session, or else the one that it was to continue.
    fn session(&self, adapter: &Adapter) -> Option<Session> {
        // We choose some ids ourselves, and a harness that printed nothing may never have made that session.
        let own = self.last.state.as_ref().filter(|state| state.activity.stdout_bytes > 0).and_then(|state| {
            Session::new(state.activity.session_id.as_ref()?, state.activity.usage.plus(state.already_counted), adapter)
        });
        own.or_else(|| self.last.spec().resumes.as_ref()?.session.clone())
    }

    /// What is asked, as put to the earlier session and to an agent that remembers nothing.
    pub(super) fn tasks(&self, asked: &str, spec: &Spec) -> (String, String) {
        let check = self.last.outcome().and_then(|outcome| brief::failed_check(outcome.verify.as_ref()?));
        let news = check.as_ref().map(|check| format!("{check}\n\n")).unwrap_or_default();
        let told = format!("{news}The user now asks:\n\n{asked}");
        // A slash command must come first.
        let has_news = check.is_some() && spec.instruction_mode == InstructionMode::Wrapped;
        (if has_news { told.clone() } else { asked.to_owned() }, format!("{}\n\n{told}", self.brief))
    }

    /// Even a session needs the brief if the last request may never have reached the model.
    pub(super) fn needs_brief(&self, spec: &Spec) -> bool {
        spec.resumes.as_ref().is_none_or(|resumes| resumes.session.is_none())
            || self.last.outcome().is_none_or(|outcome| outcome.delivery != Delivery::Delivered)
    }
}
