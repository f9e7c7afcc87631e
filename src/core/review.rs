//! From what the user asks for to a review that is recorded and ready to run.

use std::num::NonZeroU64;

use clap::Args;
use schemars::JsonSchema;

use super::{Project, Review, plan_launch};
use crate::config::{Config, Defaults, PROJECT_FILE, ReviewDefaults};
use crate::files::remove;
use crate::git::Repo;
use crate::model::review::{ReviewFormat, ReviewPlan, Scope, Severity};
use crate::model::{AUTO, Isolation, Mode, Options, RunId};
use crate::plan::{FanOut, Request};
use crate::prelude::*;
use crate::review::{Change, Range, Subject, prompts};
use crate::sandbox::{Enclosure, enclosure};
use crate::store::Resolved;
use crate::store::{REVIEW_WORD, ReviewRecord};
use crate::text::{is_plain, sha256_hex, shell_word};

#[derive(Debug, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[command(about = None, long_about = None)]
pub struct ReviewOptions {
    /// The reviewers, each ENGINE or ENGINE:MODEL. By default, auto
    #[arg(long, value_name = "A,B")]
    pub engine: Option<String>,
    /// Review this branch or revision, and not the working tree
    #[arg(long, value_name = "REF")]
    pub head: Option<String>,
    /// Review just this commit
    #[arg(long, value_name = "REV")]
    pub commit: Option<String>,
    /// Review just what is staged
    #[arg(long)]
    pub staged: bool,
    /// Fetch this pull request with git, and review it
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroU64>)]
    pub pr: Option<NonZeroU64>,
    /// Have this engine confirm or reject each finding
    #[arg(long, value_name = "ENGINE")]
    pub judge: Option<String>,
    /// Fail on an anchored finding that is at least this grave
    #[arg(long, value_name = "SEVERITY")]
    pub fail_on: Option<Severity>,
    /// Only these files and folders
    #[arg(index = 2, last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

impl ReviewOptions {
    fn subject(&self) -> Result<Subject<'_>> {
        let named = [
            self.head.as_deref().map(Subject::Head),
            self.commit.as_deref().map(Subject::Commit),
            self.staged.then_some(Subject::Staged),
            self.pr.map(|number| Subject::PullRequest(number.get())),
        ];
        match Vec::from_iter(named.into_iter().flatten())[..] {
            [] => Ok(Subject::WorkingTree),
            [subject] => Ok(subject),
            _ => Err(err!(InvalidOptionCombination, "--head, --commit, --staged and --pr each say what to review")
                .hint("Give one of them.")),
        }
    }
}

#[derive(Serialize)]
pub struct ReviewRequest {
    /// What to look for most. It may be empty.
    pub focus: String,
    pub review: ReviewOptions,
    /// For each run, but `base` and `key` are the review's.
    pub options: Options,
    pub format: Option<ReviewFormat>,
}

pub enum Prepared {
    Empty(Scope),
    /// It counts as going on until the file is closed.
    New(Review, File),
    /// Its key had already started it.
    Reused(Review),
}

impl Project {
    /// Whatever can be refused is refused here, before anything is recorded.
    pub fn prepare_review(&self, mut request: ReviewRequest) -> Result<Prepared> {
        let key = request.options.key.take();
        request.options =
            Options { cwd: Some(self.source.root.clone()), detach: false, progress: None, ..request.options };
        let asked = json!([&request, self.source.started_in]);
        let ReviewRequest { focus, mut review, options, format } = request;
        let mut users = Config::load(&self.host)?.defaults()?.review;

        let users_base = users.options.base.take();
        let mut options = Options { detach: false, ..options.over(users.options)? };
        if options.name.is_some() {
            return Err(err!(InvalidOptionCombination, "a review has an alias, and no --name").hint("Give --group."));
        }
        if options.output_schema.is_some() || options.isolation == Some(Isolation::None) {
            let message = "a review has its own schema, and always reads a copy";
            return Err(
                Error::new(Code::InvalidOptionCombination, message).hint("Drop --output-schema and --isolation.")
            );
        }
        if review.commit.is_some() && options.base.is_some() {
            return Err(err!(InvalidOptionCombination, "--commit is compared with its parent, so it takes no --base")
                .hint("For a range, give --head."));
        }
        let repo = self.repo_to_review()?;
        if (1..100).contains(&focus.len())
            && is_plain(&focus, "/._-")
            && repo.branch_tip(&focus).is_ok_and(|tip| tip.is_some())
        {
            return Err(err!(InvalidOptionCombination, "{focus} is a branch, and would be taken as what to look for")
                .hint(format!(
                    "Give --head {0} to review it, or --base {0} to compare with it. For a focus, say more.",
                    shell_word(&focus)
                )));
        }
        let (range, projects) = range_and_rules(&repo, review.subject()?, options.base.take(), users_base)?;
        let excluded = [users.exclude, projects.exclude].concat();
        let change = Change::read(&self.source, repo, range, &review.paths, &excluded, &self.host)?;
        let focus =
            Vec::from_iter([Some(focus), projects.instructions, users.instructions].into_iter().flatten()).join("\n\n");
        review.fail_on = review.fail_on.or(projects.fail_on).or(users.fail_on);
        (review.engine, review.judge) = (review.engine.or(users.engine), review.judge.or(users.judge));
        // An earlier verdict says nothing of other code.
        let digest = sha256_hex(json!([asked, change.trees]).to_string().as_bytes());
        if let Some(earlier) = key.as_ref().and_then(|key| self.store.review_with_key(key)) {
            return self.reuse(earlier, &digest);
        }
        if change.parts.is_empty() {
            return Ok(Prepared::Empty(change.scope));
        }
        let engines = review.engine.as_deref().unwrap_or(AUTO);
        let plan = ReviewPlan {
            alias: String::new(),
            engines: FanOut::of(&Request::new(engines, Mode::Safe, "Review.", Options::default()))?.entries,
            prompts: prompts::for_reviewers(focus.trim(), &change.background, &change.parts),
            scope: change.scope.clone(),
            snapshot: change.snapshot.clone(),
            blobs: change.blobs.clone(),
            background: change.background.clone(),
            judge: review.judge,
            options: Options { isolation: Some(Isolation::Auto), ..options },
            fail_on: review.fail_on,
            format,
            checkout: self.source.checkout_name(),
            parent: self.parent.as_ref().map(|parent| parent.spec.id.clone()),
            digest,
        };
        let review = Review { record: self.store.review(&RunId::generate()), plan, source: self.source.clone() };
        let longest = review.plan.prompts.iter().max_by_key(|prompt| prompt.len()).map_or("", String::as_str);
        let reviewers = review.plan.engines.iter().map(|engine| review.reviewer(engine, longest));
        for request in reviewers.chain(review.plan.judge.iter().map(|engine| review.judge(engine, longest))) {
            plan_launch(&request.single()?)?;
        }
        self.record_review(review, &change, key.as_deref())
    }

    fn repo_to_review(&self) -> Result<Repo> {
        let dirs = self.source.repo.as_ref().ok_or_else(|| {
            err!(ReviewRequiresGit, "{} is not in a git repository, so it has no change", self.source.root.display())
                .hint("To have the folder read as it is: delegate auto safe \"Review this\"")
        })?;
        // As for a nested run: a `.git` file can name any repository.
        if !self.parent.as_ref().is_some_and(|parent| parent.is_own_repository(dirs)) {
            dirs.written_by_commits().iter().chain([&dirs.root]).try_for_each(|it| Enclosure::check_reading(it))?;
        }
        Ok(dirs.into())
    }

    fn record_review(&self, mut review: Review, change: &Change, key: Option<&str>) -> Result<Prepared> {
        let unusable = |cause| self.store.unusable(cause);
        let (alias, lock) = review.record.create().map_err(unusable)?;
        review.plan.options.group.get_or_insert_with(|| alias.clone());
        review.plan.alias = alias;
        change.objects.copy_to(&review.record.folder()).map_err(unusable)?;
        review.record.write_plan(&review.plan).map_err(unusable)?;
        if let Some(key) = key
            && !review.record.claim_key(key).map_err(unusable)?
            && let Some(earlier) = self.store.review_with_key(key)
        {
            remove(&review.record.folder()).map_err(unusable)?;
            return self.reuse(earlier, &review.plan.digest);
        }
        Ok(Prepared::New(review, lock))
    }

    fn reuse(&self, earlier: ReviewRecord, digest: &str) -> Result<Prepared> {
        let earlier = Review::open(self, earlier)?;
        if earlier.plan.digest != digest {
            return Err(err!(
                KeyConflict,
                "this key already started {}, with another request or other code",
                earlier.plan.alias
            )
            .hint(format!("Use a new key, or see that one: delegate wait {}", earlier.plan.alias)));
        }
        Ok(Prepared::Reused(earlier))
    }

    /// The review that an alias names, or this checkout's latest for the bare word.
    pub fn find_review(&self, handle: &str) -> Result<Option<Review>> {
        if handle != REVIEW_WORD {
            return self.store.review_named(handle).map(|record| Review::open(self, record)).transpose();
        }
        let mut all = self.store.reviews().filter_map(|record| Review::open(self, record).ok());
        let latest = all.find(|review| enclosure().is_some() || review.plan.checkout == self.source.checkout_name());
        latest.map(Some).ok_or_else(|| err!(NoMatchingRuns, "this checkout has had no review").hint("delegate review"))
    }

    /// The latest review, if it is going on and nothing else is.
    pub fn sole_live_review(&self) -> Result<Option<Review>> {
        let review = self.find_review(REVIEW_WORD).ok().flatten().filter(|it| it.record.is_live().unwrap_or(false));
        let Some(review) = review.filter(|it| it.plan.parent.as_ref() == self.parent.as_ref().map(|it| &it.spec.id))
        else {
            return Ok(None);
        };
        let is_its = |resolved: &Resolved| {
            resolved.run.spec().reviewing.as_ref().is_some_and(|it| it.review == review.record.id)
        };
        Ok(self.own_live_runs()?.iter().all(is_its).then_some(review))
    }

    /// The review that is all that these handles and this group name, if there is one.
    pub fn sole_review(&self, handles: &[String], group: Option<&str>) -> Result<Option<Review>> {
        match (handles, group) {
            ([handle], None) => self.find_review(handle),
            ([], Some(group)) if group != REVIEW_WORD => self.find_review(group),
            _ => Ok(None),
        }
    }
}

/// The repository's rules for a review are those of its base, so that a change cannot rewrite them. Which base that is
/// may itself be a rule, and that one is read where the change leaves the default branch.
fn range_and_rules(
    repo: &Repo,
    subject: Subject,
    given: Option<String>,
    users: Option<String>,
) -> Result<(Range, ReviewDefaults)> {
    let rules_of = |range: &Range| {
        let Some(commit) = &range.base else { return Ok(ReviewDefaults::default()) };
        let bytes = repo.file_at(commit, PROJECT_FILE).context(Code::ReviewFailed, "cannot read the repository")?;
        let (text, name) = (encoding_rs::UTF_8.decode(&bytes).0, format!("{PROJECT_FILE} in {}", range.base_name));
        Defaults::of_project(&text, Path::new(&name)).map(|defaults| defaults.review)
    };
    let has_own_base =
        given.is_some() || matches!(subject, Subject::Commit(_) | Subject::Staged | Subject::PullRequest(_));
    let range = Range::of(repo, subject, given.as_deref().or(users.as_deref().filter(|_| !has_own_base)))?;
    let rules = rules_of(&range)?;
    match rules.options.base.as_deref().filter(|_| !has_own_base) {
        Some(base) => {
            Range::of(repo, subject, Some(base)).and_then(|range| rules_of(&range).map(|rules| (range, rules)))
        }
        None => Ok((range, rules)),
    }
}
