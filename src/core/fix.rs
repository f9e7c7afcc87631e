//! The work run that fixes a review's findings.

use super::{Outcome, Project, Review, Target};
use crate::config::Defaults;
use crate::git::Repo;
use crate::model::review::{Evidence, Finding, ScopeKind};
use crate::model::{Isolation, Mode, Options, Source};
use crate::plan::Request;
use crate::prelude::*;
use crate::process::block_on;
use crate::review::{is_still_in, prompts};
use crate::store::{Chain, REVIEW_WORD};
use crate::text::{count, gist, shell_word, some_of};

const RETRIES: u32 = 2;

impl Project {
    /// `words` are a review or one of its runs, if not the latest, and then findings, if not all that stand.
    pub fn fix_request(&self, words: &[String], engine: Option<&str>, options: Options) -> Result<Request> {
        let (review, ids) = match words.split_first() {
            Some((handle, ids)) if !handle.starts_with(|c: char| c.is_ascii_digit()) => (self.review_of(handle)?, ids),
            _ => (self.review_of(REVIEW_WORD)?, words),
        };
        let alias = &review.plan.alias;
        let Outcome::Ended(report) = block_on(review.wait(Duration::ZERO))? else {
            return Err(err!(RunActive, "{alias} is still running").hint(format!("delegate wait {alias}")));
        };
        let chosen = choose(&report.findings, ids, alias)?;
        let base = if options.base.is_some() { options.base.clone() } else { self.base_for_fixing(&review)? };
        // Where the fault is not, its repro passes whatever the agent does.
        let is_gone =
            |finding: &&Finding| base.is_none() && finding.anchored && !is_still_in(&self.source.root, &finding.claim);
        let (gone, chosen): (Vec<&Finding>, Vec<&Finding>) = chosen.into_iter().partition(is_gone);
        let gone = some_of(&Vec::from_iter(gone.iter().map(|finding| finding.id)), 10);
        let gone = (!gone.is_empty()).then(|| format!("your working tree no longer has the code of finding {gone}"));
        if let Some(gone) = gone.as_ref().filter(|_| chosen.is_empty()) {
            return Err(Error::new(Code::NothingToFix, gone).hint("Bring that code back, or review again."));
        }

        let mut repros: Vec<&str> = Vec::new();
        for finding in chosen.iter().filter(|finding| finding.evidence == Evidence::Reproduced) {
            repros.extend(finding.claim.repro.as_deref().filter(|repro| !repros.contains(repro)));
        }
        // The repros come on top of the check that any work run here would have.
        let cwd = Some(self.source.root.clone());
        let asked = Request::new(
            "",
            Mode::Work,
            "",
            Options { cwd, base, isolation: options.isolation.or(Some(Isolation::Worktree)), ..options },
        );
        let projects = Defaults::of_checkout(&self.source.root)?.work;
        let Request { options, from_project, .. } = asked.with_defaults_from(projects, !repros.is_empty())?;
        let checks_repros = !repros.is_empty();
        repros.extend(options.verify.as_deref());
        // Each has a shell of its own, so that one's `cd`, `exit` or comment is not the next one's.
        let in_shells = || Vec::from_iter(repros.iter().map(|repro| format!("/bin/sh -c -- {}", shell_word(repro))));
        let verify =
            if repros.len() > 1 { Some(in_shells().join(" && ")) } else { repros.first().map(|&it| it.into()) };
        let unchecked = chosen.iter().filter(|finding| finding.evidence != Evidence::Reproduced).count();
        let warning =
            format!("nothing checks the fix of {}, for want of a repro that reproduced", count(unchecked, "finding"));

        let options = Options { retries: options.retries.or(verify.as_ref().map(|_| RETRIES)), verify, ..options };
        let engine = engine.unwrap_or(&chosen[0].engines[0]);
        let warnings = gone.into_iter().chain((unchecked > 0).then_some(warning)).collect();
        Ok(Request {
            warnings,
            from_project,
            checks_repros,
            is_for_base: options.base.is_some(),
            ..Request::new(engine, Mode::Work, &prompts::for_fix(&chosen), options)
        })
    }

    fn review_of(&self, handle: &str) -> Result<Review> {
        if let Some(review) = self.find_review(handle)? {
            return Ok(review);
        }
        let run = self.find(Target::Handle(handle), |spec| spec.reviewing.is_some())?.run;
        let reviewing = run.spec().reviewing.as_ref().ok_or_else(|| {
            err!(NothingToFix, "{} is no part of a review, so it has no findings", run.alias())
                .hint(format!("To act on what it said: {} --mode work", run.command("resume")))
        })?;
        Review::open(self, self.store.review(&reviewing.review))
    }

    /// The reviewed commit, unless the checkout has that, and so is where the fix belongs.
    pub(super) fn base_for_fixing(&self, review: &Review) -> Result<Option<String>> {
        let (scope, snapshot) = (&review.plan.scope, &review.plan.snapshot);
        let Some((repo, head)) = self.source.repo.as_ref().map(Repo::from).zip(scope.head.as_ref()) else {
            return Ok(None);
        };
        // An amend or a rebase gives the same branch other commits.
        let is_same_branch = repo.head_ref().ok().flatten() == Some(format!("refs/heads/{}", scope.head_name));
        match scope.kind {
            _ if is_same_branch || repo.is_ancestor(head, "HEAD") => Ok(None),
            // A work run loads the project's hooks and settings, with the harness's login in reach.
            ScopeKind::Head | ScopeKind::Commit | ScopeKind::PullRequest if snapshot.shown != snapshot.head => {
                Err(err!(
                    InvalidBase,
                    "{} changes the files that instruct and set up an agent, which a work run would obey",
                    scope.head_name
                )
                .hint(format!("Read them: git diff {:.12} {head:.12}", snapshot.base))
                .hint(format!("If you trust them, add --base {head:.12}")))
            }
            ScopeKind::Head | ScopeKind::Commit | ScopeKind::PullRequest => Ok(Some(head.clone())),
            ScopeKind::WorkingTree | ScopeKind::Staged => Err(err!(
                NothingToFix,
                "{} was of {}, which is no longer checked out",
                review.plan.alias,
                scope.head_name
            )
            .hint("Go back to it, or name it with --base.")),
        }
    }
}

/// Never empty.
fn choose<'a>(findings: &'a [Finding], ids: &[String], alias: &str) -> Result<Vec<&'a Finding>> {
    let find = |id: &str| {
        findings.iter().find(|finding| id.parse() == Ok(finding.id)).map(|finding| finding.id).ok_or_else(|| {
            err!(UnknownFinding, "{alias} has {}, and none is {:?}", count(findings.len(), "finding"), gist(id, 40))
                .hint(format!("Give the numbers that this shows: delegate wait {alias}"))
        })
    };
    let ids = ids.iter().flat_map(|word| word.split(',')).filter(|id| !id.is_empty());
    let ids = ids.map(find).collect::<Result<BTreeSet<_>>>()?;
    let is_chosen = |finding: &&Finding| if ids.is_empty() { finding.stands() } else { ids.contains(&finding.id) };
    match Vec::from_iter(findings.iter().filter(is_chosen)) {
        chosen if chosen.is_empty() => {
            Err(err!(NothingToFix, "{alias} has no finding that is anchored and not rejected")
                .hint("To fix one that is not, give its number."))
        }
        chosen => Ok(chosen),
    }
}

/// The commit that the chain is a fix to, if `source` lacks that. Its files may then look fixed, as they never had the fault.
pub(super) fn lacking_base<'a>(chain: &'a Chain, source: &Source) -> Option<&'a str> {
    let spec = chain.first().spec();
    let base = &spec.worktree().filter(|_| spec.is_for_base)?.base_commit;
    (!Repo::from(source.repo.as_ref()?).is_ancestor(base, "HEAD")).then_some(base)
}
