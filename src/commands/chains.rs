//! A work run and its resumes, as the commands that bring work back need them.

use crate::error::{Code, Context, Error, Result};
use crate::store::{Chain, Part, RunId, Store, Stored, seal_warning};
use crate::supervisor;
use crate::workspace::Source;
use crate::workspace::changes::Changes;
use crate::workspace::changeset::Changeset;

/// A chain that nothing else can change. What a lost run of it left running has been ended.
pub fn locked_chain(store: &Store, first: &RunId) -> Result<Chain> {
    store.chain(first)?.runs.into_iter().for_each(|stored| drop(supervisor::inspect(stored)));
    store.lock_chain(first)
}

/// All that a chain's runs changed, and warnings about what that leaves out.
pub fn changes_of(chain: &Chain, source: &Source) -> Result<(Changeset, Vec<String>)> {
    let (mut runs, mut warnings) = (Vec::new(), Vec::new());
    for Stored { record, run } in &chain.runs {
        let alias = &run.manifest.alias;
        if let Some(problem) = seal_warning(&record.altered(run, &[Part::Changes, Part::Pack])) {
            return Err(Error::new(Code::ChangesUnavailable, format!("{alias}: {problem}"))
                .hint(format!("The work itself was done in {}.", run.spec().workspace.display())));
        }
        match record.read_json::<Changes>(Part::Changes) {
            Ok(changes) => {
                warnings.extend(
                    changes
                        .without_diff
                        .iter()
                        .take(20)
                        .map(|path| format!("{alias} also changed {path}, which has no diff")),
                );
                let pack = (!changes.deltas.is_empty()).then(|| record.read_bytes(Part::Pack)).transpose();
                runs.push((
                    changes,
                    pack.context(Code::ChangesUnavailable, format!("cannot read the changes of {alias}"))?
                        .unwrap_or_default(),
                ));
            }
            Err(_) if run.state.as_ref().is_some_and(|state| state.pid.is_none()) => {}
            Err(_) => warnings
                .push(format!("what {alias} changed was not captured; look in {}", run.spec().workspace.display())),
        }
    }
    if let Some(problem) = warnings.first().filter(|_| runs.is_empty()) {
        return Err(Error::new(Code::ChangesUnavailable, problem).hint("`git status` there shows what is uncommitted."));
    }
    Ok((
        Changeset::assemble(source, runs).context(Code::ChangesUnavailable, "cannot read the run's changes")?,
        warnings,
    ))
}
