//! A line of figures for each run, so that a question about thousands of runs reads one file.
//!
//! The lines are in the user's cache. The records are the truth: whoever misses a line reads the record and adds it.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use super::{Run, Store};
use crate::files::create_private_dir;
use crate::host::Host;
use crate::model::{RunId, Status, Usage};
use crate::prelude::*;

/// Stored as a list, since keys would be most of what there is to parse.
type Line = (Option<bool>, Vec<(String, Option<String>, [Option<u64>; 4], Option<f64>, bool)>);

pub struct Figures {
    pub id: RunId,
    /// `None` if no check ran.
    pub passed_check: Option<bool>,
    /// One for each attempt. A run that is only a check has none.
    pub attempts: Vec<Share>,
}

pub struct Share {
    pub engine: String,
    pub model: Option<String>,
    pub usage: Usage,
}

fn line_of(run: &Run) -> Line {
    let state = run.state.clone().unwrap_or_default();
    let engine = run.engine();
    let earlier = state.attempts.into_iter().map(|it| (it.engine, it.model_used.or(it.model), it.usage));
    let latest = (engine.name.clone(), state.activity.model.or(engine.model.resolved.clone()), state.activity.usage);
    let share = |(engine, model, it): (_, _, Usage)| {
        let tokens = [it.input_tokens, it.output_tokens, it.cached_tokens, it.cache_write_tokens];
        (engine, model, tokens, it.cost_usd, it.cost_from_prices)
    };
    let attempts = earlier.chain([latest]).filter(|_| !run.spec().is_check_only).map(share).collect();
    (run.check().map(|check| check.exit_code == Some(0)), attempts)
}

impl Figures {
    fn new(id: RunId, (passed_check, attempts): Line) -> Self {
        let share = |(engine, model, tokens, cost_usd, cost_from_prices)| {
            let [input_tokens, output_tokens, cached_tokens, cache_write_tokens] = tokens;
            let usage =
                Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens, cost_usd, cost_from_prices };
            Share { engine, model, usage }
        };
        Self { id, passed_check, attempts: attempts.into_iter().map(share).collect() }
    }
}

impl Store {
    /// Of every run that can be read, in no order.
    pub fn figures(&self, host: &Host) -> Result<Vec<Figures>> {
        let (mut ids, mut figures): (HashSet<String>, _) = (self.names_in("runs")?.into_iter().collect(), Vec::new());
        for (id, line) in lines_in(&self.read_figures(host)) {
            if let Ok(line) = json::from_str(line)
                && let Some(Ok(id)) = ids.take(id).map(RunId::try_from)
            {
                figures.push(Figures::new(id, line));
            }
        }
        self.read_and_note(ids, host, |run| figures.push(Figures::new(run.id().clone(), line_of(&run))));
        Ok(figures)
    }

    /// The runs that have not ended, or that ended by being lost. In no order.
    pub fn open_runs(&self, host: &Host) -> Result<Vec<Run>> {
        let (mut ids, mut open): (HashSet<String>, _) = (self.names_in("runs")?.into_iter().collect(), Vec::new());
        lines_in(&self.read_figures(host)).for_each(|(id, _)| _ = ids.remove(id));
        self.read_and_note(ids, host, |run| open.extend(is_open(&run).then_some(run)));
        Ok(open)
    }

    fn figures_file(&self, host: &Host) -> PathBuf {
        host.cache.join("figures").join(self.folder.file_name().unwrap_or_default())
    }

    fn read_figures(&self, host: &Host) -> String {
        fs::read_to_string(self.figures_file(host)).unwrap_or_default()
    }

    fn read_and_note(&self, names: HashSet<String>, host: &Host, mut visit: impl FnMut(Run)) {
        let mut lines = String::new();
        for run in names.into_iter().filter_map(|name| self.load(&name.try_into().ok()?)) {
            if !is_open(&run) {
                lines += &format!("\n{} {}", run.id(), json!(line_of(&run)));
            }
            visit(run);
        }
        let file = self.figures_file(host);
        let append = || {
            file.parent().map_or(Ok(()), create_private_dir)?;
            File::options().create(true).append(true).mode(0o600).open(&file)?.write_all(lines.as_bytes())
        };
        // Failing to remember only costs time.
        let _ = (!lines.is_empty()).then(append);
    }
}

fn lines_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' '))
}

fn is_open(run: &Run) -> bool {
    run.outcome().is_none() || run.status() == Status::Stale
}
