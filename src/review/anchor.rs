//! Finds each claim's quote in the reviewed tree, and corrects its file and line.

use std::collections::HashMap;

use crate::git::{self, ObjectStore, Repo};
use crate::model::review::{Claim, Evidence, ReviewPlan};
use crate::prelude::*;

/// A shorter quote would be found anywhere, so it must be a whole line.
const SHORTEST_FRAGMENT: usize = 4;

/// A claim, and who made it.
pub struct Sighting {
    pub claim: Claim,
    pub engine: String,
    /// Tells the runs of a review apart.
    pub run: usize,
    pub anchored: bool,
}

pub fn anchor(
    repo: &Repo,
    objects: &ObjectStore,
    ReviewPlan { snapshot, scope, blobs, .. }: &ReviewPlan,
    sightings: &mut [Sighting],
) -> git::Result<()> {
    let known = BTreeSet::from_iter(scope.files.iter().map(String::as_str));
    let meanings = Vec::from_iter(sightings.iter().map(|sighting| meanings(&sighting.claim.file, &known)));
    let read = |commit: &str, names: BTreeSet<&String>| {
        let in_git = |name: &&String| match blobs.get(*name).filter(|_| commit == snapshot.head) {
            Some(oid) => oid.clone().into_bytes(),
            None => git::file_in(commit, Path::new(name)),
        };
        let contents = objects.blobs(repo, &Vec::from_iter(names.iter().map(in_git)))?;
        let files =
            names.into_iter().zip(contents).filter_map(|(name, bytes)| Some((name.clone(), Squeezed::new(&bytes?))));
        git::Result::Ok(HashMap::<String, Squeezed>::from_iter(files))
    };
    let kept = read(&snapshot.head, meanings.iter().flatten().collect())?;
    // A deletion leaves no line to quote. With a repro to show the harm, one that was there will do.
    let is_shown = |sighting: &Sighting| sighting.claim.evidence() == Evidence::Reproduced;
    let named = sightings.iter().zip(&meanings).filter(|(sighting, _)| is_shown(sighting)).flat_map(|(_, names)| names);
    let deleted = read(&snapshot.base, named.filter(|name| !kept.contains_key(*name)).collect())?;
    for (sighting, meanings) in sightings.iter_mut().zip(&meanings) {
        let file = |name: &String| kept.get(name).or(deleted.get(name).filter(|_| is_shown(sighting)));
        let find = |name| Some((name, file(name)?.find(&sighting.claim.quote, sighting.claim.line)?));
        if let Some((name, line)) = meanings.iter().find_map(find) {
            let Sighting { claim, anchored, .. } = sighting;
            (claim.file, claim.line, claim.in_deleted_file, *anchored) =
                (name.clone(), line, !kept.contains_key(name), true);
        }
    }
    Ok(())
}

/// Whether the checkout at `root` still has the code that an anchored claim is about.
pub fn is_still_in(root: &Path, claim: &Claim) -> bool {
    let file = root.join(&claim.file);
    if claim.in_deleted_file || !file.is_file() {
        return claim.in_deleted_file && !file.exists();
    }
    fs::read(file).is_ok_and(|content| Squeezed::new(&content).find(&claim.quote, claim.line).is_some())
}

/// The files that a reviewer may mean: it may have kept a patch's prefix, added a line, or left out the folders.
fn meanings(file: &str, changed: &BTreeSet<&str>) -> Vec<String> {
    let file = file.trim().trim_start_matches("./");
    if changed.contains(file) {
        return vec![file.to_owned()];
    }
    let bare = file.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(file);
    let unprefixed = ["a/", "b/"].iter().filter_map(|prefix| bare.strip_prefix(prefix));
    let longer = changed.iter().copied().filter(|path| path.strip_suffix(bare).is_some_and(|up| up.ends_with('/')));
    [file, bare].into_iter().chain(unprefixed).chain(longer).map(str::to_owned).collect()
}

/// A file without its white space, which models seldom copy right.
struct Squeezed {
    text: Vec<u8>,
    /// Where each line starts in `text`, and then its end.
    starts: Vec<usize>,
}

impl Squeezed {
    fn new(content: &[u8]) -> Self {
        let (mut text, mut starts) = (Vec::with_capacity(content.len()), vec![0]);
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').split('\n') {
            text.extend(line.bytes().filter(|byte| !byte.is_ascii_whitespace()));
            starts.push(text.len());
        }
        Self { text, starts }
    }

    /// The line at which the quote starts: as a whole line if it is one, and then the nearest to `claimed`.
    fn find(&self, quote: &str, claimed: u32) -> Option<u32> {
        let from_patch = || quote.lines().map(|line| line.strip_prefix('+').unwrap_or(line)).collect::<String>();
        self.find_exactly(quote, claimed)
            .or_else(|| self.find_exactly(&from_patch(), claimed))
            .or_else(|| self.find_exactly(quote.trim().trim_matches('`'), claimed))
    }

    fn find_exactly(&self, quote: &str, claimed: u32) -> Option<u32> {
        let quote = Vec::from_iter(quote.bytes().filter(|byte| !byte.is_ascii_whitespace()));
        if quote.is_empty() {
            return None;
        }
        let (finder, mut from) = (memchr::memmem::Finder::new(&quote), 0);
        // One match may overlap the next, as in a row of closing braces.
        let places = std::iter::from_fn(|| {
            from += finder.find(&self.text[from..])? + 1;
            Some(from - 1)
        });
        let rank = |start: usize| {
            let line = self.starts.partition_point(|&other| other <= start);
            let is_whole = self.starts[line - 1] == start && self.starts.binary_search(&(start + quote.len())).is_ok();
            let line = u32::try_from(line).ok().filter(|_| is_whole || quote.len() >= SHORTEST_FRAGMENT)?;
            Some((line != claimed, !is_whole, line.abs_diff(claimed), line))
        };
        places.filter_map(rank).min().map(|(.., line)| line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_found_however_it_was_copied() {
        let code =
            Squeezed::new(b"\xef\xbb\xbfa = 1\r\n\r\n\tx = f(a) + 2\r\n  x = f(a)\r\n}\r\n}\r\n}\r\n# caf\xe9\nend");
        for (quote, claimed, line) in [
            ("a = 1", 9, Some(1)),
            ("x=f(a)", 1, Some(4)),
            ("x = f(a)", 3, Some(3)),
            ("+    x = f(a) + 2\n+  x = f(a)", 90, Some(3)),
            ("`f(a) + 2`", 1, Some(3)),
            ("}\n}", 6, Some(6)),
            ("}", 99, Some(7)),
            ("# caf\u{fffd}", 1, Some(8)),
            ("end", 1, Some(9)),
            ("f(", 3, None),
            (" ", 2, None),
            ("y = 2", 3, None),
        ] {
            assert_eq!(code.find(quote, claimed), line, "{quote}");
        }
    }
}
