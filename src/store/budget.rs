//! How many more runs may start below one root run.

use std::io::Write;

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
    let mut spent = lock_budget(path).map_err(io)?;
    if spent.metadata().map_err(io)?.len() >= u64::from(limit) {
        return Err(err!(BudgetExceeded, "the first run has used all {limit} of its nested launches")
            .hint("Do this task yourself. The limit is limits.maxDescendants, as it was when the first run started."));
    }
    spent.write_all(b".").map_err(io)
}

fn lock_budget(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|_| !path.exists()) {
        fs::create_dir_all(folder)?;
        // Nothing marks the end of a budget, so each new one clears away those long unused.
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        for old in entries(folder).filter(|entry| age(entry) > Some(BUDGET_LIFE)) {
            let _ = fs::remove_file(old.path());
        }
    }
    let file = File::options().create(true).append(true).open(path)?;
    lock::acquire(file, "another nested launch")
}
