//! What several runs count together: how many start below one root, and what they spend.

use std::io::{BufRead, BufReader, Write};

use crate::files::entries;
use crate::lock;
use crate::model::Spec;
use crate::prelude::*;

const BUDGET_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Takes one run from the budget that a nested run shares with the others below its root. The budget is a file that grows by a byte for each.
pub fn spend_budget(spec: &Spec) -> Result<()> {
    if spec.nesting.parent.is_none() {
        return Ok(());
    }
    let (path, limit) = (&spec.nesting.budget, spec.nesting.limits.max_descendants);
    let io = |cause| err!(InvalidRunRegistry, "cannot count launches in {}: {cause}", path.display());
    let mut spent = open_shared(path).and_then(|file| lock::acquire(file, "another nested launch")).map_err(io)?;
    if spent.metadata().map_err(io)?.len() >= u64::from(limit) {
        return Err(err!(BudgetExceeded, "the first run has used all {limit} of its nested launches")
            .hint("Do this task yourself. The limit is limits.maxDescendants, as it was when the first run started."));
    }
    spent.write_all(b".").map_err(io)
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spending {
    pub tokens: i64,
    pub cost: f64,
}

const UNPRICED: &str = "unpriced\n";

/// The sum of what a pool's runs have spent. Each appends a line for every change, and reads on from where it was.
pub struct Tally {
    appender: File,
    reader: BufReader<File>,
    line: String,
    total: Spending,
    /// Some run has ended with a cost that nobody knows. As of the last `total`.
    pub has_unpriced: bool,
}

impl Tally {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (appender, reader) = (open_shared(path)?, BufReader::new(File::open(path)?));
        Ok(Self { appender, reader, line: String::new(), total: Spending::default(), has_unpriced: false })
    }

    /// It may be negative, where a harness corrects its figures.
    pub fn add(&mut self, more: Spending) -> io::Result<()> {
        self.appender.write_all(format!("{} {}\n", more.tokens, more.cost).as_bytes())
    }

    pub fn note_unpriced(&mut self) -> io::Result<()> {
        self.appender.write_all(UNPRICED.as_bytes())
    }

    pub fn total(&mut self) -> io::Result<Spending> {
        while self.reader.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            self.has_unpriced |= self.line == UNPRICED;
            if let Some((tokens, cost)) = std::mem::take(&mut self.line).trim_end().split_once(' ') {
                self.total.tokens = self.total.tokens.saturating_add(tokens.parse().unwrap_or(0));
                self.total.cost += cost.parse().unwrap_or(0.0);
            }
        }
        Ok(self.total)
    }
}

fn open_shared(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        fs::create_dir_all(folder)?;
        // Nothing marks the end of a budget, so each new one clears away those long unused.
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for old in entries(folder).filter(|entry| age(entry) > Some(BUDGET_LIFE)) {
            let _ = fs::remove_file(old.path());
        }
    }
    File::options().create(true).append(true).open(path)
}
