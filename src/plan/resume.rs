//! Going on from an earlier run: in the harness's own session where that is sound, and from a brief otherwise.

use serde::{Deserialize, Serialize};

use super::Spec;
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
        let already_counted = if adapter.supports(Feature::CumulativeUsage) { used } else { Usage::default() };
        is_plain.then(|| Self { id: id.to_owned(), already_counted })
    }
}

impl Resume {
    /// `spec` is the new run's, and `can_continue` says whether its harness keeps sessions as it is set up.
    pub(super) fn link(&self, spec: &Spec, adapter: &Adapter, can_continue: bool) -> (Resumes, Option<String>) {
        let last = self.last.spec();
        let state = self.last.state.as_ref();
        let id = state.and_then(|state| state.activity.session_id.as_deref());
        let used = state.map(|state| state.activity.usage.plus(state.already_counted)).unwrap_or_default();
        let was_continued = last.resumes.as_ref().is_some_and(|resumes| resumes.session.is_some());
        let has_the_task =
            was_continued || self.last.outcome().is_some_and(|outcome| outcome.delivery == Delivery::Delivered);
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
            (!has_the_task, "the earlier run never got an answer from the model".to_owned()),
        ];
        let session = match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, obstacle)) => Err(obstacle),
            None => id
                .and_then(|id| Session::new(id, used, adapter))
                .ok_or_else(|| format!("{} gave no id for its session", spec.engine)),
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
            notice,
        )
    }
}
