//! Holds a run to its caps, which it may share with others.

use super::verdict::failure;
use crate::model::{Failure, FailureKind, Pool, PoolScope, Usage};
use crate::plan::how_to_price;
use crate::prelude::*;
use crate::store::{Spending, Tally};

#[derive(Default)]
pub struct Meter {
    pools: Vec<(Pool, Tally)>,
    /// What the tallies have of this run.
    counted: Spending,
    /// Why the run must not go on. It holds once it is given.
    pub refusal: Option<Failure>,
}

impl Meter {
    pub fn open(pools: &[Pool]) -> io::Result<Self> {
        let pools = pools.iter().map(|pool| Ok((pool.clone(), Tally::open(&pool.tally)?)));
        Ok(Self { pools: pools.collect::<io::Result<_>>()?, ..Self::default() })
    }

    pub fn has_caps(&self) -> bool {
        !self.pools.is_empty()
    }

    /// `used` is by all of the run's attempts. Says whether the run must stop.
    pub fn count(&mut self, used: Usage) -> bool {
        let tokens = used.tokens().map_or(0, |tokens| i64::try_from(tokens).unwrap_or(i64::MAX));
        let now = Spending { tokens, cost: used.cost_usd.unwrap_or(0.0) };
        let before = std::mem::replace(&mut self.counted, now);
        for (pool, tally) in &mut self.pools {
            let more = Spending { tokens: now.tokens - before.tokens, cost: now.cost - before.cost };
            let added = if now == before { Ok(()) } else { tally.add(more) };
            let error = match added.and_then(|()| tally.total()) {
                Ok(_) if tally.has_unpriced => {
                    let error =
                        err!(CostUnknown, "a run of this {} gave no cost, so the cap could not hold", pool.scope);
                    Some(error.hint(how_to_price("ENGINE:MODEL")))
                }
                Ok(total) => reached(pool, total),
                Err(cause) => Some(Error::caused(Code::CapReached, "cannot count what the run spends", cause)),
            };
            self.refusal = self.refusal.take().or(error.map(|error| failure(FailureKind::Budget, error)));
        }
        self.refusal.is_some()
    }

    /// For a turn that is over, and gave no cost. Says whether a cap needed one. All under that cap will then stop.
    pub fn note_unpriced(&mut self) -> bool {
        let capped = self.pools.iter_mut().filter(|(pool, _)| pool.caps.max_cost.is_some());
        // A tally that cannot be written stops the next run that adds to it.
        !Vec::from_iter(capped.map(|(_, tally)| tally.note_unpriced())).is_empty()
    }

    /// For a harness that has had time to give a cost, and has given only tokens.
    pub fn refuse_unpriced(&mut self, engine: &str, model: Option<&str>) {
        if self.pools.iter().any(|(pool, _)| pool.caps.max_cost.is_some()) {
            let name = model.unwrap_or("its model");
            let error = err!(CostUnknown, "{engine} gives no cost for {name}, so the cap on that could not hold");
            self.refusal.get_or_insert(failure(FailureKind::Budget, error.hint(how_to_price(model.unwrap_or(engine)))));
        }
    }
}

fn reached(Pool { scope, caps, .. }: &Pool, total: Spending) -> Option<Error> {
    let (cap, spent, flag) = match (caps.max_cost, caps.max_tokens) {
        (Some(cap), _) if total.cost >= cap.get() => {
            (format!("${}", cap.get()), format!("${:.4}", total.cost), "--max-cost")
        }
        (_, Some(cap)) if u64::try_from(total.tokens).is_ok_and(|tokens| tokens >= cap.get()) => {
            (format!("{cap} tokens"), total.tokens.to_string(), "--max-tokens")
        }
        _ => return None,
    };
    let hint = match scope {
        PoolScope::Workflow => format!("Resume the workflow with a larger {flag}."),
        _ => format!("A resume counts from zero again, and takes another {flag}."),
    };
    let error = err!(CapReached, "the {scope} reached its cap of {cap}, having spent {spent}");
    Some(error.hint(hint).detail(Failure::CAP_OF, scope.to_string()))
}
