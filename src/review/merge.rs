//! Makes one finding of the claims that are about the same fault. No claim's words are dropped.

use std::collections::HashMap;

use heck::ToSnakeCase;

use super::Sighting;
use crate::model::review::Finding;
use crate::prelude::*;

/// Reviewers point at the same fault from lines this far apart.
const NEARBY_LINES: u32 = 3;
/// Bounds the work on a flood of claims about one line.
const MOST_COMPARED: usize = 256;
/// Words that say nothing of which fault it is.
const COMMON: &str = "an and are as at be bug but by can cause causes check code could does error fault finding for from \
    function handle handled handling has if in incorrect instead into is issue it its may missing no not now of on or \
    possible potential problem that the this to unchecked use used uses when which will with without wrong";

struct Worded {
    sighting: Sighting,
    title: BTreeSet<String>,
    all: BTreeSet<String>,
    /// Its run gave no other claim that repro, as it would a command that runs all the tests.
    has_own_repro: bool,
}

/// Those that stand come first, by severity and then by place.
pub fn merge(mut sightings: Vec<Sighting>) -> Vec<Finding> {
    sightings.sort_by(|a, b| (&a.claim.file, a.claim.line).cmp(&(&b.claim.file, b.claim.line)));
    let mut uses: HashMap<(usize, String), usize> = HashMap::new();
    let key = |sighting: &Sighting| sighting.claim.repro.clone().map(|repro| (sighting.run, repro));
    sightings.iter().filter_map(key).for_each(|key| *uses.entry(key).or_default() += 1);
    let common = BTreeSet::from_iter(COMMON.split(' '));

    let mut faults: Vec<Vec<Worded>> = Vec::new();
    for sighting in sightings {
        let has_own_repro = key(&sighting).is_some_and(|key| uses[&key] == 1);
        let new = Worded::new(sighting, has_own_repro, &common);
        let nearby = faults.iter_mut().rev().take(MOST_COMPARED).take_while(|fault| fault[0].is_near(&new));
        let scored = nearby.map(|fault| (new.likeness_to_all(fault), fault)).filter(|(likeness, _)| *likeness > 0.5);
        match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, fault)) => fault.push(new),
            None => faults.push(vec![new]),
        }
    }
    let mut findings = Vec::from_iter(faults.into_iter().filter_map(finding));
    findings.sort_by_key(|finding| (!finding.anchored, finding.claim.severity));
    findings.iter_mut().zip(1..).for_each(|(finding, id)| finding.id = id);
    findings
}

impl Worded {
    fn new(sighting: Sighting, has_own_repro: bool, common: &BTreeSet<&str>) -> Self {
        let stems = |text: &str| {
            let words = text.to_snake_case();
            let telling = words.split('_').filter(|word| !word.is_empty() && !common.contains(word));
            BTreeSet::from_iter(telling.map(stem))
        };
        let (claim, mut title) = (&sighting.claim, stems(&sighting.claim.title));
        let all = &title | &stems(&claim.body);
        // Every fault on a line has that line's names.
        let own = &title - &stems(&claim.quote);
        if !own.is_empty() {
            title = own;
        }
        Self { sighting, title, all, has_own_repro }
    }

    fn is_near(&self, later: &Self) -> bool {
        let (this, later) = (&self.sighting.claim, &later.sighting.claim);
        this.file == later.file && this.line.abs_diff(later.line) <= NEARBY_LINES
    }

    /// A reviewer that lists two faults means two, unless it only repeats itself.
    fn likeness_to_all(&self, fault: &[Self]) -> f64 {
        let Sighting { claim, run, anchored, .. } = &self.sighting;
        let is_apart = |Self { sighting: other, .. }: &Self| {
            let is_repeat =
                (other.claim.line, &other.claim.title, &other.claim.body) == (claim.line, &claim.title, &claim.body);
            other.anchored != *anchored || (other.run == *run && !is_repeat)
        };
        if fault.iter().any(is_apart) {
            0.0
        } else {
            fault.iter().map(|other| self.likeness(other)).fold(0.0, f64::max)
        }
    }

    /// About the share of each title's words that the other claim has. The same line settles a tie.
    fn likeness(&self, other: &Self) -> f64 {
        let (one, two) = (&self.sighting.claim, &other.sighting.claim);
        let has_same_repro = self.has_own_repro && other.has_own_repro && one.repro == two.repro;
        let share = |a: &Self, b: &Self| a.title.intersection(&b.all).count() as f64 / a.title.len().max(1) as f64;
        let words = if one.title == two.title { 1.0 } else { share(self, other).midpoint(share(other, self)) };
        match (one.line == two.line, has_same_repro) {
            (true, true) => 1.0 + words,
            // Two words in common are no accident, and one may well be.
            (true, false) if self.title.intersection(&other.title).nth(1).is_some() => words + 0.01,
            _ => words - f64::from(one.line.abs_diff(two.line)) / 100.0,
        }
    }
}

/// Rough, but the same for "divides", "dividing" and "division".
fn stem(word: &str) -> String {
    let root = ["ing", "ed", "es", "s", "e"].iter().find_map(|ending| word.strip_suffix(ending));
    let root = root.filter(|root| root.len() >= 3).unwrap_or(word);
    root.chars().take(if root.starts_with(|c: char| c.is_ascii_alphabetic()) { 4 } else { usize::MAX }).collect()
}

/// The claim with the best evidence speaks for the others, at the gravest severity of any.
fn finding(fault: Vec<Worded>) -> Option<Finding> {
    let mut sightings = Vec::from_iter(fault.into_iter().map(|worded| worded.sighting));
    sightings.sort_by_key(|sighting| sighting.run);
    let (mut engines, anchored) = (Vec::new(), sightings.first()?.anchored);
    for Sighting { engine, .. } in &sightings {
        engines.extend((!engines.contains(engine)).then(|| engine.clone()));
    }
    let mut claims = Vec::from_iter(sightings.into_iter().map(|sighting| sighting.claim));
    claims.sort_by_key(|claim| (claim.evidence(), claim.severity));
    let severity = claims.iter().map(|claim| claim.severity).min()?;
    let mut claim = claims.remove(0);
    claim.severity = severity;
    Some(Finding {
        id: 0,
        evidence: claim.evidence(),
        claim,
        anchored,
        engines,
        also_reported: claims,
        judgement: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_one(first: [&str; 2], second: [&str; 2], lines_apart: u32, second_run: usize) -> bool {
        let sighting = |[title, body]: [&str; 2], line: u32, run: usize| {
            let claim = json!({"severity": "low", "file": "f", "line": line, "title": title, "body": body,
                "quote": "return sum(values) / len(values)", "repro": null});
            Sighting { claim: json::convert(&claim).unwrap(), engine: run.to_string(), run, anchored: true }
        };
        merge(vec![sighting(first, 5, 0), sighting(second, 5 + lines_apart, second_run)]).len() == 1
    }

    #[test]
    fn the_same_fault_in_other_words_is_one() {
        let zero = ["Division by zero when the list is empty", "mean([]) raises."];
        assert!(are_one(zero, ["ZeroDivisionError on empty input", "An empty list has length 0."], 0, 1));
        assert!(are_one(zero, ["Divides by zero", "With no values, len is 0."], 1, 1));
        assert!(are_one(zero, zero, 0, 0));
        assert!(are_one(
            ["Off-by-one in the loop", "It reads past the end."],
            ["Loop reads past the end", "Off by one."],
            2,
            1
        ));
    }

    #[test]
    fn other_faults_stay_apart() {
        let zero = ["Division by zero when the list is empty", "Details."];
        assert!(!are_one(zero, ["Integer division truncates", "Details."], 0, 1));
        assert!(!are_one(["Missing null check on values", "b"], ["Missing bounds check on values", "b"], 0, 1));
        assert!(!are_one(["Fault one", "b"], ["Fault two", "b"], 0, 1));
        assert!(!are_one(zero, zero, 4, 1));
        assert!(!are_one(zero, zero, 1, 0));
    }
}
