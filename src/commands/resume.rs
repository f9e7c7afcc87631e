//! `resume`: the earlier run's request again, with a new prompt and what is known of the work so far.

use std::io::{self, IsTerminal};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Session;
use super::chains::{changes_of, locked_chain};
use super::request::{finish, prompt, stdin_has_bytes, with_options};
use super::session::missing_handle;
use crate::cli::{Leading, ResumeArgs};
use crate::error::{Code, Context, Error, Result};
use crate::plan::{Mode, Request, Resume, brief};
use crate::store::{Chain, Part, Resolution, RunId, Store, Stored, seal_warning};

const CARRY_ON: &str = "Carry on with the task from where it stopped.";
const STDIN_PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };

pub fn request(session: &Session, leading: Leading, args: ResumeArgs) -> Result<Request> {
    let ResumeArgs { engine, brief: fresh, mut launch } = args;
    if engine.as_ref().is_some_and(|engine| engine.contains(',')) {
        return Err(Error::new(Code::InvalidOptionCombination, "a task is handed to one engine at a time")
            .hint("Name one, and give the others with --fallback."));
    }
    let (handle, words) = launch.words.split_first().ok_or_else(missing_handle)?;
    let store = session.store()?;
    let (parent, chain) = locate(&store, handle, launch.key.as_deref())?;
    let (last, alias) = (chain.last().clone(), &chain.last().manifest.alias);
    let recorded = chain.runs[chain.runs.len() - 1].record.read_json::<Request>(Part::Request);
    let recorded = recorded.context(Code::InvalidRunRegistry, format!("cannot read the request of {alias}"))?;

    let has_prompt =
        !words.is_empty() || !launch.literal.is_empty() || launch.prompt_file.is_some() || stdin_brings_text();
    let asked = has_prompt
        .then(|| prompt(words, &launch.literal, launch.prompt_file.as_deref(), session.global.cwd.as_deref()))
        .transpose()?;
    // A fallback may have moved the task since it was asked for.
    let (spec, isolation) = (last.spec(), recorded.isolation);
    let earlier = Request {
        model: spec.model.requested.clone(),
        auth_profile: spec.profile.clone(),
        ..recorded.for_engine(&spec.engine)
    };
    let earlier = Request {
        prompt: asked.unwrap_or_else(|| CARRY_ON.to_owned()),
        // The store was found here, so a repository that has moved is resumed where it now is.
        cwd: Some(if spec.source.root == spec.store_root { store.root().to_owned() } else { spec.source.root.clone() }),
        prompt_instruction_mode: None,
        base: None,
        setup: None,
        include_dirty: false,
        fallback: Vec::new(),
        ..engine.map_or_else(|| earlier.clone(), |entry| earlier.for_engine(&entry))
    };
    let (cwd, own_leading) = (earlier.cwd.clone(), std::mem::take(&mut launch.leading));
    let request = finish(session, with_options(earlier, launch), [leading, own_leading])?;
    if request.base.is_some() || request.pass_through || ![isolation, Some(spec.isolation)].contains(&request.isolation)
    {
        return Err(Error::new(
            Code::InvalidOptionCombination,
            format!("a resumed run stays in the workspace of {alias}, and is recorded"),
        )
        .hint("Drop --base, --isolation and --pass-through."));
    }
    let isolation = (spec.mode != Mode::Call).then_some(spec.isolation);
    let mismatch = |Stored { record, run }: &Stored| {
        let warning = seal_warning(&record.altered(run, &[Part::Prompt, Part::Answer]))?;
        Some(format!("{}: {warning}", run.manifest.alias))
    };
    let unread = (!has_prompt && stdin_may_bring_more())
        .then(|| "stdin had no text yet, so the task just carries on; a lone - waits for the text".to_owned());
    let warnings = chain.runs.iter().filter_map(mismatch).chain(unread).collect();
    let resume = Resume { parent, brief: brief_of(session, &chain), warnings, last, fresh };
    Ok(Request { cwd, isolation, resume: Some(Box::new(resume)), ..request })
}

/// The run to resume, and its chain. A repeat of a keyed resume sees both as the first one did, and so makes the
/// same request, whatever has happened since.
fn locate(store: &Store, handle: &str, key: Option<&str>) -> Result<(RunId, Chain)> {
    let named = store.resolve(handle, |_| true)?;
    let run = &named.stored.run;
    let locked = locked_chain(store, run.spec().first_run());
    let holder = key.and_then(|key| store.load(&store.key_holder(key)?));
    let Some(resumes) = holder.and_then(|holder| holder.run.manifest.spec.resumes) else {
        return Ok((run.id().clone(), locked?));
    };
    let mut chain = store.chain(run.spec().first_run())?;
    let Some(place) = chain.runs.iter().position(|stored| *stored.run.id() == resumes.previous) else {
        return Ok((run.id().clone(), chain));
    };
    chain.runs.truncate(place + 1);
    Ok((if named.resolution == Resolution::Literal { run.id().clone() } else { resumes.parent }, chain))
}

/// The prompt is optional, so a pipe that nobody writes to must not hold us up. Its writer gets a moment to start.
fn stdin_brings_text() -> bool {
    let stdin = io::stdin();
    if !stdin.is_terminal() {
        let _ = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&STDIN_PATIENCE));
    }
    stdin_has_bytes()
}

/// At its end, or as `/dev/null`, stdin is always ready.
fn stdin_may_bring_more() -> bool {
    let stdin = io::stdin();
    let is_idle = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) == Ok(0);
    !stdin.is_terminal() && (is_idle() || stdin_has_bytes())
}

fn brief_of(session: &Session, chain: &Chain) -> String {
    let requests: Vec<String> = chain
        .runs
        .iter()
        .filter_map(|stored| stored.record.read_text(Part::Prompt))
        .filter(|asked| asked != CARRY_ON)
        .collect();
    let last_answer = chain
        .runs
        .iter()
        .rev()
        .filter_map(|stored| stored.record.read_text(Part::Answer))
        .find(|answer| !answer.is_empty());
    // The brief is still of use without them, and the agent can see the files.
    let changes = || changes_of(chain, &session.source().ok()?).ok()?.0.deltas().ok();
    let progress = brief::Progress {
        failure: chain.last().failure().map(|failure| failure.error.message.as_str()),
        last_answer: last_answer.as_deref().unwrap_or_default(),
        changes: &(chain.last().spec().mode == Mode::Work).then(changes).flatten().unwrap_or_default(),
    };
    brief::for_resume(&requests, &progress)
}
