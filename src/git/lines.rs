//! Comparing texts by their lines.

use std::collections::HashMap;
use std::ops::Range;

/// The lines that a hunk takes out of the old text, and those that it puts in the new.
struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
}

fn hunks(old: &[u8], new: &[u8]) -> Option<Vec<Hunk>> {
    let mut options = git2::DiffOptions::new();
    let patch =
        git2::Patch::from_buffers(old, None, new, None, Some(options.context_lines(0).force_text(true))).ok()?;
    // Lines count from 1, and an empty side names the line before it.
    let range = |start: u32, length: u32| {
        let start = (start - u32::from(length > 0)) as usize;
        start..start + length as usize
    };
    let hunk = |number| {
        let (hunk, _) = patch.hunk(number).ok()?;
        Some(Hunk { old: range(hunk.old_start(), hunk.old_lines()), new: range(hunk.new_start(), hunk.new_lines()) })
    };
    (0..patch.num_hunks()).map(hunk).collect()
}

/// How many lines are taken out and put in.
pub fn changed_lines(old: &[u8], new: &[u8]) -> usize {
    hunks(old, new).iter().flatten().map(|hunk| hunk.old.len() + hunk.new.len()).sum()
}

/// Whether `text` has the whole edit from `before` to `after`, whatever else has been done around it.
pub(super) fn has_edit(text: &[u8], before: &[u8], after: &[u8]) -> bool {
    let (Some(edit), Some(since)) = (hunks(before, after), hunks(after, text)) else { return false };
    let [text, before, after] =
        [text, before, after].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    // Among lines that are alike, a diff may blame the wrong one for the loss.
    let mut gained: HashMap<&[u8], isize> = HashMap::new();
    for (lines, step) in [(&text, 1), (&after, -1)] {
        lines.iter().for_each(|line| *gained.entry(line).or_default() += step);
    }

    edit.iter().all(|Hunk { old: taken_out, new: put_in }| {
        let first = since.partition_point(|later| later.old.end < put_in.start);
        let mut touching = since[first..].iter().take_while(|later| later.old.start <= put_in.end);
        let undoes = |later: &Hunk| {
            let is_rewritten = later.old.start < put_in.end && put_in.start < later.old.end && !later.old.is_empty();
            // Whatever is in the place of lines that were only deleted may be those lines, edited.
            let is_back = if put_in.is_empty() {
                !later.new.is_empty()
            } else {
                text[later.new.clone()].iter().any(|line| before[taken_out.clone()].contains(line))
            };
            is_rewritten || is_back
        };
        !touching.any(undoes) && after[put_in.clone()].iter().all(|line| gained[line] >= 0)
    })
}

#[cfg(test)]
mod tests {
    use super::has_edit;

    #[test]
    fn an_edit_is_there_until_one_of_its_own_lines_is_changed() {
        // Each letter is a line.
        let cases = [
            ("aXcM", "abc", "aXc", true),
            ("aXMc", "abc", "aXc", true),
            ("MXc", "abc", "aXc", true),
            ("abXM", "ab", "abX", true),
            ("XMY", "", "XY", true),
            ("aMc", "abc", "aXc", false),
            ("abXc", "abc", "aXc", false),
            ("Mbc", "abc", "aXc", false),
            ("aMc", "abc", "ac", false),
            ("abM", "ab", "abb", false),
            ("X", "", "XY", false),
        ];
        for (text, before, after, expected) in cases {
            let [text, before, after] =
                [text, before, after].map(|word| word.chars().map(|c| format!("{c}\n")).collect::<String>());
            assert_eq!(
                has_edit(text.as_bytes(), before.as_bytes(), after.as_bytes()),
                expected,
                "{text:?} {before:?} {after:?}"
            );
        }
    }
}
