//! A reviewer's last step: we run the repros of its findings, on the change and on the base.

use super::seal::Conclusion;
use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use super::verdict::failure;
use crate::files::{entries, remove};
use crate::git::Repo;
use crate::model::review::{Claim, ReviewAnswer, Snapshot, Trial, Tried};
use crate::model::{Failure, FailureKind};
use crate::prelude::*;
use crate::sandbox;
use crate::store::Part;
use crate::text::{count, reroot};
use crate::workspace::copy::{CopyRules, Revision};

const SECONDS_EACH: u64 = 120;
const MOST_REPROS: usize = 32;

impl Supervisor<'_> {
    /// The findings are kept even if this is stopped, though the run then fails.
    pub async fn try_repros(&mut self, conclusion: &mut Conclusion) {
        let spec = &self.plan.spec;
        let Some(reviewing) = spec.reviewing.as_ref().filter(|reviewing| reviewing.is_reviewer) else { return };
        let verdict = conclusion.evidence(self.plan, &self.recorder).verdict(false);
        if verdict.failure.is_some() {
            return;
        }
        let tried = async {
            let answer = json::from_str(&verdict.answer).context(Code::SchemaMismatch, "cannot read the findings");
            let mut answer: ReviewAnswer = answer.map_err(|error| failure(FailureKind::Schema, error))?;
            answer.findings.iter_mut().for_each(|claim| make_portable(claim, &spec.workspace, &spec.source.root));
            answer.summary = reroot(&answer.summary, &spec.workspace, &spec.source.root);
            answer.findings.sort_by_key(|claim| claim.severity);
            let tried = self.try_all(&mut answer.findings, &reviewing.snapshot).await;
            let saved = self.recorder.run.record.write_json(Part::Findings, &answer);
            saved.map_err(|cause| failure(FailureKind::NotKept, self.plan.store.unusable(cause))).and(tried)
        };
        conclusion.work.failure = tried.await.err();
    }

    async fn try_all(&mut self, claims: &mut [Claim], snapshot: &Snapshot) -> Result<(), Failure> {
        let mut seen = BTreeSet::new();
        let repros = claims.iter().filter_map(|claim| claim.repro.clone()).filter(|repro| seen.insert(repro.clone()));
        let repros: Vec<String> = repros.collect();
        let (room, obstacle) = if sandbox::available().is_ours() {
            (MOST_REPROS, format!("a reviewer gets {MOST_REPROS}, within its --timeout"))
        } else {
            (0, "this machine has no sandbox of ours".to_owned())
        };
        let on_change = self.try_on(&snapshot.head, repros.iter().take(room)).await?;
        let failing = repros.iter().filter(|repro| on_change.get(repro).is_some_and(Tried::has_failed));
        let on_base = self.try_on(&snapshot.base, failing).await?;
        for claim in claims {
            claim.trial = claim.repro.as_ref().and_then(|repro| {
                Some(Trial { change: on_change.get(repro)?.clone(), base: on_base.get(repro).cloned() })
            });
        }
        if let untried @ 1.. = repros.len() - on_change.len() {
            self.recorder.state.warnings.push(format!("did not run {}, as {obstacle}", count(untried, "repro")));
        }
        Ok(())
    }

    /// They share a copy, and so its build output, for as long as they leave the files that git sees alone.
    async fn try_on<'r>(
        &mut self,
        commit: &str,
        repros: impl Iterator<Item = &'r String>,
    ) -> Result<BTreeMap<&'r String, Tried>, Failure> {
        let (spec, mut results) = (&self.plan.spec, BTreeMap::new());
        let Some(rules @ CopyRules { revision: Some(shown), .. }) = &self.plan.copy else { return Ok(results) };
        let revision = Some(Revision { commit: commit.to_owned(), ..shown.clone() });
        let rules = CopyRules { withheld: Vec::new(), confined: true, revision, ..*rules };
        for repro in repros.take_while(|_| spec.nesting.deadline.is_none_or(|end| end > Timestamp::now())) {
            self.stops.restart_timer(None);
            if results.is_empty() || !self.is_still_at(commit) {
                let (mut copy, warnings) = (self.make_copy(rules.clone()).await?, &mut self.recorder.state.warnings);
                copy.warnings.retain(|warning| !warnings.contains(warning));
                warnings.append(&mut copy.warnings);
                self.copy = Some(copy);
            }
            entries(&spec.scratch.temp).for_each(|left| _ = remove(&left.path()));
            self.stops.restart_timer(spec.nesting.limit(Some(SECONDS_EACH)));
            let ran = shell::run(self, repro, Purpose::Repro).await;
            let output = ran.check.output_tail;
            let tried = match ran.interruption {
                None => Tried { exit_code: ran.check.exit_code, output },
                Some(stop) => match stop.kind {
                    FailureKind::Cancelled => return Err(stop),
                    FailureKind::Timeout | FailureKind::Stalled => {
                        Tried { exit_code: None, output: output + "\n[it ran out of time]" }
                    }
                    _ => Tried { exit_code: None, output: stop.error.to_string() },
                },
            };
            results.insert(repro, tried);
        }
        Ok(results)
    }

    fn is_still_at(&self, commit: &str) -> bool {
        let spec = &self.plan.spec;
        let copy = Repo::at(&spec.workspace).map(|copy| copy.confined(super::git_rules(spec, sandbox::available())));
        copy.and_then(|copy| copy.status().ok()).is_some_and(|status| {
            status.head.as_deref() == Some(commit) && status.changed.is_empty() && status.untracked.is_empty()
        })
    }
}

/// A repro must also run in the worktree of a fix, when the copy is long gone.
fn make_portable(claim: &mut Claim, copy: &Path, source: &Path) {
    let relative = |text: &str| reroot(&reroot(text, copy, Path::new(".")), source, Path::new("."));
    claim.repro = claim.repro.as_deref().map(str::trim).filter(|repro| !repro.is_empty()).map(relative);
    (claim.file, claim.body) = (relative(&claim.file), relative(&claim.body));
}
