//! The result of `apply` and `undo`.

use crate::model::{RepoPath, RunId};
use crate::prelude::*;
use crate::store::Run;
use crate::workspace::apply::{ConflictKind, MergePlan};

/// What an apply or an undo did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub alias: String,
    pub run_id: RunId,
    pub check: bool,
    /// There was nothing to do.
    pub noop: bool,
    /// None of the change is left for later.
    pub complete: bool,
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    pub conflicts: Vec<Conflict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The runs whose worktrees `--discard-others` removed, each with how to get its work back.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub discarded: BTreeMap<String, Vec<String>>,
    /// Some of what was asked for is not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next_actions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Conflict {
    pub path: String,
    pub reason: ConflictKind,
    /// It has conflict markers, as against being left alone.
    pub marked: bool,
}

impl Applied {
    pub(super) fn nothing(last: &Run) -> Self {
        Self {
            alias: last.alias().to_owned(),
            run_id: last.id().clone(),
            check: false,
            noop: true,
            complete: true,
            written: Vec::new(),
            deleted: Vec::new(),
            conflicts: Vec::new(),
            commit: None,
            branch: None,
            discarded: BTreeMap::new(),
            error: None,
            message: String::new(),
            next_actions: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn by(plan: &MergePlan, last: &Run) -> Self {
        let (merge, text) = (&plan.merge, |path: &RepoPath| path.text().into_owned());
        let submodules = |stays: bool| {
            plan.submodules.iter().filter(move |delta| delta.after.is_some() == stays).map(|delta| &delta.path)
        };
        let conflict = |(path, &reason)| Conflict { path: text(path), reason, marked: merge.marked.contains(path) };
        Self {
            noop: plan.pending().next().is_none(),
            written: submodules(true).chain(merge.written().map(|(path, _)| path)).map(text).collect(),
            deleted: submodules(false).chain(merge.deleted()).map(text).collect(),
            conflicts: merge.conflicts.iter().map(conflict).collect(),
            ..Self::nothing(last)
        }
    }

    /// Notes what it had to leave out.
    pub(super) fn note_gaps(&mut self, gaps: Vec<String>, code: Code) {
        if !gaps.is_empty() {
            self.complete = false;
            self.error.get_or_insert(code);
            self.message += "; that is not all of it";
            self.warnings.extend(gaps);
        }
    }
}
