//! `wait`.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Session;
use super::session::inspected;
use crate::cli::WaitArgs;
use crate::error::Result;
use crate::output::runs::Snapshot;
use crate::output::{CAUTION, FAINT, PLAIN, Page, Reply, View};
use crate::store::{Part, Release, Resolved, Status};

pub(super) const TIMED_OUT: u8 = 124;
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Waited<'a> {
    schema: &'static str,
    timed_out: bool,
    runs: Vec<Snapshot<'a>>,
}

pub fn run(session: &Session, args: &WaitArgs) -> Result<Reply> {
    let (targets, patience) =
        (session.targets(&args.handles, args.latest.as_deref())?, Duration::from_secs(args.timeout.get()));
    let until = if args.any { Until::Any } else { Until::All };
    let runs = until_ended(targets, patience, until);
    let snapshot = |resolved| {
        let mut snapshot = Snapshot::new(resolved, &session.presenter.redactor);
        if args.completion_report {
            snapshot.completion_report_content = resolved.stored.record.read_text(Part::Report);
        }
        snapshot
    };
    Ok(session.presenter.reply(&Waited {
        schema: "delegate.wait.v1",
        timed_out: !until.is_met(&runs),
        runs: runs.iter().map(snapshot).collect(),
    }))
}

#[derive(Clone, Copy)]
pub(super) enum Until {
    All,
    Any,
}

impl Until {
    fn is_met(self, runs: &[Resolved]) -> bool {
        let mut ended = runs.iter().map(|resolved| !resolved.stored.run.status().is_live());
        match self {
            Self::All => ended.all(|has_ended| has_ended),
            Self::Any => ended.any(|has_ended| has_ended),
        }
    }
}

/// The runs as they stand once they have ended, or once `patience` has run out.
pub(super) fn until_ended(mut runs: Vec<Resolved>, patience: Duration, until: Until) -> Vec<Resolved> {
    let started = Instant::now();
    loop {
        block(&runs, patience.saturating_sub(started.elapsed()), until);
        runs = runs
            .into_iter()
            .map(|resolved| inspected(Resolved { stored: resolved.stored.reread(), ..resolved }))
            .collect();
        if until.is_met(&runs) || started.elapsed() >= patience {
            return runs;
        }
        // Only a run whose record its agent deleted gets here: it has no lock to wait for, or has a new one.
        std::thread::sleep(RECHECK_INTERVAL);
    }
}

fn block(runs: &[Resolved], patience: Duration, until: Until) {
    let live = runs.iter().filter(|resolved| resolved.stored.run.status().is_live());
    let ends: Vec<_> = live.map(|resolved| resolved.stored.record.end_of_supervision()).collect();
    match until {
        Until::All => Release::wait_for_all(ends, patience),
        Until::Any if ends.len() < runs.len() => {}
        Until::Any => Release::wait_for_any(ends, patience),
    }
}

impl View for Waited<'_> {
    fn text(&self, page: &mut Page) {
        for snapshot in &self.runs {
            snapshot.brief(page);
            if let Some(report) = &snapshot.completion_report_content {
                page.span(PLAIN, "\n").block(report).span(PLAIN, "\n");
            }
        }
        for snapshot in self.runs.iter().filter(|snapshot| !snapshot.run.status().is_live()) {
            if snapshot.completion_report_content.is_none() && snapshot.run.failure().is_none() {
                page.note(FAINT, "for its answer: ", snapshot.run.command("run-output"));
            }
            snapshot.next_steps(page);
        }
        if self.timed_out {
            page.note(CAUTION, "stopped waiting: ", "the runs go on; wait again, or cancel them");
        }
    }

    fn exit_code(&self) -> u8 {
        let all_succeeded = self
            .runs
            .iter()
            .map(|snapshot| snapshot.run.status())
            .all(|status| status.is_live() || status == Status::Succeeded);
        if self.timed_out { TIMED_OUT } else { u8::from(!all_succeeded) }
    }
}
