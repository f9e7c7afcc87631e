//! Refuses, before anything starts, what cannot work or cannot mean what the user hopes.

use super::Request;
use crate::config::Config;
use crate::harness::{ADAPTERS, Adapter, Feature};
use crate::model::AUTO;
use crate::model::{Isolation, Mode, ReportMode};
use crate::prelude::*;
use crate::text::{gist, is_plain};

pub fn check_group(name: &str) -> Result<()> {
    if (1..=64).contains(&name.len()) && is_plain(name, "._-") {
        return Ok(());
    }
    Err(err!(InvalidGroup, "{:?} cannot name a group", gist(name, 80))
        .hint("Use 1 to 64 letters, digits, dots, dashes and underscores."))
}

/// A name must not be mistaken for any other kind of handle.
pub(super) fn check_name(name: &str, config: &Config) -> Result<()> {
    let stem = name.rsplit_once('-').filter(|(_, number)| number.parse::<u64>().is_ok()).map_or(name, |(stem, _)| stem);
    let is_taken =
        [AUTO, "review", "verify"].contains(&stem) || config.engine_names().contains(&stem) || name.starts_with("del_");
    let problem = if name.len() > 48 || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !is_plain(name, "-_")
    {
        "Use up to 48 letters, digits, dashes and underscores, as in fix-parser."
    } else if is_taken {
        "That reads as an engine, an alias or an id. Name it after its task."
    } else {
        return Ok(());
    };
    Err(err!(InvalidName, "{:?} cannot name a run", gist(name, 80)).hint(problem))
}

/// A value that becomes an argument of the harness must not be able to pass for a flag.
pub(super) fn check_argument(value: &str, what: &str, code: Code) -> Result<()> {
    if value.trim().is_empty() || value.starts_with('-') || value.len() > 512 || value.contains(char::is_control) {
        return Err(Error::new(code, format!("{:?} cannot be {what}", gist(value, 80)))
            .hint("Give a name that is not empty and does not start with a dash."));
    }
    Ok(())
}

pub(super) fn check(request: &Request, adapter: &Adapter) -> Result<()> {
    request.options.group.as_deref().map_or(Ok(()), check_group)?;
    check_support(request, adapter)?;
    request.options.agent.as_deref().map_or(Ok(()), |agent| check_argument(agent, "an agent", Code::InvalidAgent))?;
    check_combination(request)
}

fn check_support(request: &Request, adapter: &Adapter) -> Result<()> {
    let needs = [
        (request.mode == Mode::Safe, Feature::SafeMode, "safe mode", Code::UnsupportedMode),
        (request.options.fast.is_some(), Feature::Fast, "--fast or --no-fast", Code::UnsupportedFast),
        (request.options.agent.is_some(), Feature::Agent, "--agent", Code::UnsupportedAgent),
        (request.options.pure, Feature::Pure, "--pure", Code::UnsupportedPureCall),
    ];
    let Some((_, feature, what, code)) =
        needs.into_iter().find(|(asked, feature, ..)| *asked && !adapter.supports(*feature))
    else {
        return Ok(());
    };
    let able: Vec<&str> = ADAPTERS.iter().filter(|other| other.supports(feature)).map(|other| other.name).collect();
    Err(Error::new(code, format!("{} has no {what}", adapter.name))
        .hint(format!("These engines do: {}.", able.join(", "))))
}

fn check_combination(request: &Request) -> Result<()> {
    use Code::{InvalidOptionCombination as Clash, PureConflictsGroup, PureConflictsReadOnly, UnsupportedPureCall};
    let (Request { mode, pass_through, .. }, options) = (request, &request.options);
    let (mode, pass_through, pure) = (*mode, *pass_through, options.pure);
    let (call, work) = (mode == Mode::Call, mode == Mode::Work);
    let wants_progress = options.progress == Some(true);
    let has_limit = options.timeout.is_some() || options.idle_timeout.is_some();
    #[rustfmt::skip]
    let rules = [
        (pure && !call, UnsupportedPureCall, "--pure is for call mode"),
        (pure && options.read_only, PureConflictsReadOnly, "--pure has no tools at all, so it takes no --read-only"),
        (pure && options.group.is_some(), PureConflictsGroup, "--pure takes no --group; to record it, give --detach or --key"),
        (options.read_only && !call, Clash, "--read-only is for call mode; safe mode is read-only already"),
        (options.forbid_commit && !work, Clash, "--forbid-commit is for work mode"),
        (options.include_dirty && !work, Clash, "--include-dirty is for work mode"),
        (options.confine && request.is_read_only(), Clash, "--confine is for work and call; a read-only run is confined already"),
        (options.no_confine && request.is_read_only() && !request.from_json, Clash, "--no-confine is for work and call; a read-only run is always confined"),
        (options.no_confine && options.confine, Clash, "--confine and --no-confine contradict each other"),
        (!options.writable.is_empty() && request.is_read_only(), Clash, "--writable is for work and call; a read-only run changes nothing"),
        (call && options.isolation.is_some(), Clash, "a call runs in an empty folder, so it takes no --isolation"),
        (call && pass_through, Clash, "a call takes no --pass-through"),
        (call && wants_progress, Clash, "a call takes no --progress"),
        (call && options.completion_report == Some(ReportMode::Markdown), Clash, "a call has no completion report"),
        (call && options.cwd.is_some() && !request.asks_for_record(), Clash, "a call runs in an empty folder, so it takes --cwd only with --group, --detach or --key, to say where to record it"),
        (pass_through && has_limit, Clash, "--pass-through does not watch the harness, so it takes no time limit"),
        (pass_through && wants_progress, Clash, "--pass-through shows the harness's own output, so it takes no --progress"),
        (pass_through && options.output_schema.is_some(), Clash, "--pass-through does not read the answer, so it cannot check an --output-schema"),
        (pass_through && (options.detach || options.key.is_some()), Clash, "--pass-through leaves no record, so it takes no --detach or --key"),
        (pass_through && (options.name.is_some() || options.notify.is_some()), Clash, "--pass-through leaves no record, so it takes no --name or --notify"),
        (options.notify.as_ref().is_some_and(|command| command.trim().is_empty() || command.contains('\0')), Code::InvalidOptionValue, "--notify needs a command"),
        (pass_through && !options.fallback.is_empty(), Clash, "--pass-through does not see why a run fails, so it takes no --fallback"),
        (pass_through && options.wait_for_reset.is_some(), Clash, "--pass-through does not see why a run fails, so it takes no --wait-for-reset"),
        (pass_through && (options.verify.is_some() || options.forbid_commit), Clash, "--pass-through checks nothing, so it takes no --verify or --forbid-commit"),
        (!work && (options.base.is_some() || options.setup.is_some() || options.verify.is_some()), Clash, "--base, --setup and --verify are for work mode"),
        (options.pick.is_some(), Clash, "--pick chooses among the runs of a work fan-out, as in `delegate codex,claude work`"),
        (options.retries > Some(0) && options.verify.is_none(), Clash, "--retries sends a failed check back to the agent, so it needs --verify"),
        (options.base.is_some() && options.isolation == Some(Isolation::None), Clash, "--base is where a worktree starts, so it cannot go with --isolation none"),
        ([&options.setup, &options.verify].into_iter().flatten().any(|command| command.trim().is_empty() || command.contains('\0')), Code::InvalidOptionValue, "--setup and --verify each need a command"),
        (options.key.as_ref().is_some_and(|key| !(1..=256).contains(&key.len())), Code::InvalidOptionValue, "a --key has 1 to 256 bytes"),
    ];
    match rules.into_iter().find(|(broken, ..)| *broken) {
        Some((_, code, message)) => {
            Err(Error::new(code, message).hint(format!("Drop that option, or see `delegate help {}`.", request.engine)))
        }
        None => Ok(()),
    }
}
