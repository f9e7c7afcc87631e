//! A run's event log, as readers get it.

use std::io::{BufRead, BufReader};
use std::io::{Read, Seek, SeekFrom};

use crate::migrate;
use crate::model::{Event, TimedEvent};
use crate::prelude::*;
use crate::run::recover;
use crate::store::read_lines;
use crate::store::{Part, Run, seal_warning};

pub const LOGS_EXPIRED: &str = "the raw logs were removed for their age, as tracking.retention says";
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
/// Pieces of a message are joined, so that a credential is never split past recognition, but only so far.
const MOST_JOINED_BYTES: usize = 1 << 20;

/// Gives `on_event` the documented events so far or, with `follow`, until the run ends, for as long as it returns true.
pub fn events(mut run: Run, follow: bool, on_event: impl FnMut(&TimedEvent, &Run) -> bool) -> Result<()> {
    let unreadable = format!("cannot read the events of {}", run.alias());
    let mut out = Publisher { on_event, is_read: true, pieces: None, last_text: String::new() };
    let (mut log, mut line) = (None, Vec::new());
    loop {
        if log.is_none() {
            migrate::ensure_event_log(&run).context(Code::InvalidRunRegistry, &unreadable)?;
            // If it is gone, the seal says so.
            log = run.record.open(Part::Events).ok().map(BufReader::new);
        }
        // A run that was seen ended before this has written everything.
        while let Some(log) = log.as_mut().filter(|_| out.is_read) {
            log.read_until(b'\n', &mut line).context(Code::InvalidRunRegistry, &unreadable)?;
            if !line.ends_with(b"\n") {
                break;
            }
            if let Ok(event) = json::from_slice(&std::mem::take(&mut line)) {
                out.take(event, &run);
            }
        }
        if !(follow && run.is_live && out.is_read) {
            break;
        }
        std::thread::sleep(FOLLOW_INTERVAL);
        run = recover(run.record.read().map_err(|problem| run.record.unreadable(run.alias(), problem))?);
    }
    out.flush(&run);
    let at = run.last_activity();
    let expired = run.record.has(Part::LogsExpired).then(|| LOGS_EXPIRED.to_owned());
    for message in expired.into_iter().chain(seal_warning(&run.altered(&[Part::Events, Part::Stdout]))) {
        out.send(at, Event::Warning { message }, &run);
    }
    // From the outcome, which outlives the log, and which `cancel` changes for a lost run.
    if let Some(outcome) = run.outcome() {
        out.send(at, Event::end(outcome.failure.as_ref()), &run);
    }
    Ok(())
}

/// The documented events among the last `bytes` of the log.
pub fn latest_events(run: &Run, bytes: u64) -> Vec<TimedEvent> {
    let mut events = Vec::new();
    let on_event = |event: &TimedEvent, _: &Run| {
        events.push(event.clone());
        true
    };
    let mut out = Publisher { on_event, is_read: true, pieces: None, last_text: String::new() };
    let end = migrate::ensure_event_log(run).and_then(|()| run.record.open(Part::Events)).and_then(|mut log| {
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(bytes)))?;
        Ok(log.take(bytes))
    });
    end.into_iter().flat_map(read_lines).for_each(|event| out.take(event, run));
    out.flush(run);
    run.outcome().inspect(|outcome| out.send(run.last_activity(), Event::end(outcome.failure.as_ref()), run));
    events
}

struct Publisher<F> {
    on_event: F,
    is_read: bool,
    /// A message so far, and when it began.
    pieces: Option<(Timestamp, String)>,
    last_text: String,
}

impl<F: FnMut(&TimedEvent, &Run) -> bool> Publisher<F> {
    fn send(&mut self, at: Timestamp, event: Event, run: &Run) {
        self.is_read = self.is_read && (self.on_event)(&TimedEvent { at, event }, run);
    }

    fn flush(&mut self, run: &Run) {
        // A closing event often repeats the last message.
        if let Some((at, text)) =
            self.pieces.take().filter(|(_, text)| !text.trim().is_empty() && *text != self.last_text)
        {
            self.last_text.clone_from(&text);
            self.send(at, Event::Text { text }, run);
        }
    }

    fn take(&mut self, TimedEvent { at, event }: TimedEvent, run: &Run) {
        let is_long = self.pieces.as_ref().is_some_and(|(_, text)| text.len() > MOST_JOINED_BYTES);
        if is_long || !matches!(event, Event::TextDelta { .. } | Event::Stopping) {
            self.flush(run);
        }
        match event {
            Event::TextDelta { text } => self.pieces.get_or_insert((at, String::new())).1 += &text,
            Event::Text { text } => {
                self.pieces = Some((at, text));
                self.flush(run);
            }
            Event::Start { .. } | Event::ToolCall(_) => {
                self.last_text.clear();
                self.send(at, event, run);
            }
            Event::TurnEnd { fault: Some(fault) } => self.send(at, Event::Error(fault), run),
            Event::Spawned { .. } | Event::Stopping | Event::Step { .. } | Event::End { .. } => {}
            Event::TurnStart | Event::TurnEnd { .. } | Event::SteerTaken { .. } | Event::Model { .. } => {}
            event => self.send(at, event, run),
        }
    }
}
