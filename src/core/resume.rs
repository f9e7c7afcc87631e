//! The earlier run's request again, with a new prompt and what is known of the work so far.

use super::project::locked_chain;
use super::{Project, Review, Target};
use crate::model::review::Reviewing;
use crate::model::{InstructionMode, Mode, Options, Placement, RunId, SavedRequest};
use crate::plan::{Request, Resume, brief};
use crate::prelude::*;
use crate::store::{Chain, Part, Resolution, Resolved, Run, seal_warning};

const CARRY_ON: &str = "Carry on with the task from where it stopped.";

const ACT_ON_IT: &str = "Make the changes that the last message calls for.";

/// What a resume changes. All else is inherited.
pub struct FollowUp {
    /// `None` to carry on.
    pub prompt: Option<String>,
    /// `ENGINE` or `ENGINE:MODEL`.
    pub engine: Option<String>,
    /// Start from a brief, even if the session could be continued.
    pub fresh: bool,
    /// Only a safe run can change it, to work.
    pub mode: Option<Mode>,
    pub options: Options,
}

impl Project {
    pub fn resume_request(&self, handle: &str, follow_up: FollowUp) -> Result<Request> {
        let FollowUp { prompt, engine, fresh, mode, options } = follow_up;
        if engine.as_ref().is_some_and(|engine| engine.contains(',')) {
            return Err(err!(InvalidOptionCombination, "a task is handed to one engine at a time")
                .hint("Name one, and give the others with --fallback."));
        }
        let (parent, chain) = self.chain_to_resume(handle, options.key.as_deref())?;
        let last = chain.author();
        let spec = last.spec();
        let saved = last.record.read_json::<SavedRequest>(Part::Request);
        let saved = saved.context(Code::InvalidRunRegistry, format!("cannot read the request of {}", last.alias()))?;
        if let Some(mode) = mode.filter(|mode| *mode != spec.mode) {
            if (spec.mode, mode) != (Mode::Safe, Mode::Work) {
                return Err(err!(
                    InvalidOptionCombination,
                    "{} is a {} run, and only a safe run can become a work run",
                    last.alias(),
                    spec.mode
                )
                .hint(format!("Start a new one: delegate {} {mode} PROMPT", last.engine().name)));
            }
            return self.work_after(parent, &chain, saved, FollowUp { prompt, engine, fresh, mode: None, options });
        }
        let stays = [None, saved.options.isolation, Some(spec.isolation)].contains(&options.isolation);
        if options.base.is_some() || !stays {
            let message = format!("a resumed run stays in the workspace of {}", last.alias());
            return Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop --base and --isolation."));
        }

        // A fallback may have moved the task since it was asked for.
        let asked = prompt.as_deref().unwrap_or(CARRY_ON);
        let mut request = Request::new(&saved.engine, saved.mode, asked, saved.options).for_engine(&last.engine().name);
        request.options = Options {
            model: last.engine().model.requested.clone(),
            auth_profile: last.engine().profile.clone(),
            name: None,
            notify: request.options.notify.filter(|_| self.confining_run().is_none()),
            prompt_instruction_mode: None,
            base: None,
            setup: None,
            include_dirty: false,
            fallback: Vec::new(),
            ..request.options
        };
        // A question about a review is answered in prose, from the code that was reviewed.
        request.options.output_schema.take_if(|_| spec.reviewing.is_some());
        request.reviewing = spec.reviewing.clone().map(|reviewing| Reviewing { is_reviewer: false, ..reviewing });
        if let Some(entry) = &engine {
            request = request.for_engine(entry);
        }
        let is_in_place = spec.placement == Placement::InPlace;
        request.options = Options {
            // A worktree, or a copy, does not need the very checkout that it came from.
            cwd: Some(if is_in_place { spec.source.root.clone() } else { self.origin(&chain)?.root }),
            isolation: (spec.mode != Mode::Call).then_some(spec.isolation),
            ..options.over(request.options)?
        };
        let mismatch = |run: &Run| {
            Some(format!("{}: {}", run.alias(), seal_warning(&run.altered(&[Part::Prompt, Part::Answer]))?))
        };
        let warnings = chain.runs.iter().filter_map(mismatch).collect();
        request.resume = Some(Box::new(Resume {
            parent,
            brief: self.brief_of(&chain),
            warnings,
            last: last.clone(),
            previous: chain.last().clone(),
            fresh,
        }));
        Ok(request)
    }

    /// A new chain, since it has another workspace. It keeps the safe run's model and limits, but not its role or schema.
    fn work_after(&self, parent: RunId, chain: &Chain, saved: SavedRequest, follow_up: FollowUp) -> Result<Request> {
        let (last, FollowUp { prompt, engine, options, .. }) = (chain.author(), follow_up);
        let Options { reasoning_effort, fast, timeout, idle_timeout, readable, max_cost, max_tokens, .. } =
            saved.options;
        let inherited = Options {
            reasoning_effort,
            fast,
            timeout,
            idle_timeout,
            readable,
            max_cost,
            max_tokens,
            ..Options::default()
        };
        let asked = prompt.as_deref().unwrap_or(ACT_ON_IT);
        let mut request = Request::new(&saved.engine, Mode::Work, asked, inherited).for_engine(&last.engine().name);
        request.options.model.clone_from(&last.engine().model.requested);
        request.options.auth_profile.clone_from(&last.engine().profile);
        if let Some(entry) = &engine {
            request = request.for_engine(entry);
        }
        let mut options = options.over(request.options.clone())?;
        if let Some(reviewing) = last.spec().reviewing.as_ref().filter(|_| options.base.is_none()) {
            options.base = self.base_for_fixing(&Review::open(self, self.store.review(&reviewing.review))?)?;
        }
        let (origin, started_in) = (self.origin(chain)?.root, &last.spec().source.started_in);
        options.cwd = Some(Some(origin.join(started_in)).filter(|folder| folder.is_dir()).unwrap_or(origin));
        options.prompt_instruction_mode = Some(InstructionMode::Wrapped);
        let is_for_base = last.spec().reviewing.is_some() && options.base.is_some();
        Ok(Request { options, is_for_base, follows: Some((parent, self.brief_of(chain))), ..request })
    }

    /// A run with no agent, which checks a work run's workspace as it is now. By default the check is its latest.
    pub fn verify_request(&self, target: Target, command: Option<String>, options: Options) -> Result<Request> {
        let chain = self.store.chain(&self.work_chain(target)?)?;
        let Some(command) = command.or_else(|| chain.runs.iter().rev().find_map(|run| run.spec().verify.clone()))
        else {
            return Err(err!(MissingCheck, "{} has had no check", chain.author().alias())
                .hint(format!("Give one: {} 'COMMAND'", chain.author().command("verify"))));
        };
        if chain.first().spec().worktree().is_none()
            && chain.live_run().is_none()
            && !self.is_all_in(&self.origin(&chain)?, &chain)?
        {
            return Err(err!(
                ChangesUnavailable,
                "your tree no longer has all that {} did, so a check there would not be of its work",
                chain.author().alias()
            )
            .hint(format!("To have it again: {}", chain.author().command("apply")))
            .hint("To check your own edits, run the command yourself."));
        }
        let follow_up = FollowUp {
            prompt: Some(command.clone()),
            engine: None,
            fresh: false,
            mode: None,
            options: Options { verify: Some(command), ..options },
        };
        let request = self.resume_request(chain.last().id().as_str(), follow_up)?;
        let prompt_instruction_mode = Some(InstructionMode::Wrapped);
        let options = Options {
            notify: None,
            retries: None,
            output_schema: None,
            role: None,
            forbid_commit: false,
            prompt_instruction_mode,
            ..request.options
        };
        Ok(Request { is_check_only: true, options, ..request })
    }

    /// The run to resume, and its chain. A repeat of a keyed resume sees both as the first one did, and so makes the
    /// same request, whatever has happened since.
    fn chain_to_resume(&self, handle: &str, key: Option<&str>) -> Result<(RunId, Chain)> {
        let Resolved { run, resolution, .. } = self.store.resolve(handle, |_| true)?;
        let locked = locked_chain(&self.store, run.spec().first_run());
        let holder = key.map_or(Ok(None), |key| self.store.key_holder(key, Some(run.spec())))?;
        let Some(resumes) = holder.and_then(|holder| holder.manifest.spec.resumes) else {
            return Ok((run.id().clone(), locked?));
        };
        let mut chain = self.store.chain(run.spec().first_run())?;
        let Some(place) = chain.runs.iter().position(|run| *run.id() == resumes.previous) else {
            return Ok((run.id().clone(), chain));
        };
        chain.runs.truncate(place + 1);
        Ok((if resolution == Resolution::Literal { run.id().clone() } else { resumes.parent }, chain))
    }

    fn brief_of(&self, chain: &Chain) -> String {
        let asked = |run: &Run| {
            run.record
                .read_text(Part::Prompt)
                .into_iter()
                .chain(run.record.steers().into_iter().map(|steer| steer.text))
        };
        let prompts = chain.runs.iter().filter(|run| !run.spec().is_check_only).flat_map(asked);
        let requests: Vec<String> = prompts.filter(|asked| asked != CARRY_ON).collect();
        let last_answer =
            chain.runs.iter().rev().map(Run::answer).find(|answer| !answer.is_empty()).unwrap_or_default();
        // The brief is still of use without them, and the agent can see the files.
        let changes = if chain.last().spec().mode == Mode::Work { self.changes_of(chain).ok() } else { None };
        let failure = chain.last().failure().map(|failure| failure.error.message.as_str());
        let changes = &changes.unwrap_or_default().deltas;
        let own = brief::for_resume(&requests, &brief::EarlierWork { failure, last_answer: &last_answer, changes });
        let followed = chain.first().spec().follows.as_ref().and_then(|id| self.store.load(id));
        match followed.and_then(|run| self.store.chain(run.spec().first_run()).ok()) {
            Some(safe) => format!("{}\n\n{own}", self.brief_of(&safe)),
            None => own,
        }
    }
}
