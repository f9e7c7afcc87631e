//! Whether a program is the harness that its name suggests.

use super::Adapter;

const LONGEST_LINE: usize = 100;
/// These say nothing of which product it is.
const COMMON_WORDS: [&str; 12] =
    ["agent", "alpha", "beta", "build", "cli", "code", "dev", "latest", "nightly", "preview", "stable", "version"];
/// Programs that have a harness's name in their own version line.
const NAMESAKES: [&str; 3] = ["(CLN ", "OMP Command Line Interface", "kimi, version "];

impl Adapter {
    pub fn is_named(&self, name: &str) -> bool {
        name == self.binary || Some(name) == self.shared_name
    }

    /// The line of `--version` that names another product. Several harnesses print a bare number, which proves nothing.
    pub fn other_product_in<'a>(&self, version: &'a str) -> Option<&'a str> {
        let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
        let words = |line: &'a str| line.split([' ', '/', ',', '(', ')', '[', ']']);
        let has_number = |line: &&'a str| words(line).any(|word| is_number(word.trim_start_matches('v')));
        // A wrapper may print a line of its own too.
        let mut lines = version.lines().map(str::trim).filter(|line| line.len() <= LONGEST_LINE).filter(has_number);
        let is_other = |line: &&'a str| {
            let is_name = |word: &String| {
                word.starts_with(|c: char| c.is_ascii_alphabetic())
                    && word.bytes().all(|c| c.is_ascii_alphabetic() || c == b'-')
                    && !word.bytes().all(|c| c.is_ascii_hexdigit())
                    && !COMMON_WORDS.contains(&word.as_str())
            };
            let names: Vec<String> = words(line).map(str::to_lowercase).filter(is_name).collect();
            let is_ours = names.iter().any(|name| name.split('-').any(|part| part == self.name));
            NAMESAKES.iter().any(|mark| line.contains(mark))
                || (!names.is_empty() && !is_ours && !line.starts_with('{'))
        };
        lines.clone().all(|line| is_other(&line)).then(|| lines.next()).flatten()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_line_that_names_another_product_counts_against_a_program() {
        for (engine, version, is_other) in [
            ("claude", "2.1.358 (Claude Code)", false),
            ("codex", "codex-cli 0.177.4", false),
            ("cursor", "2026.09.10-fd3934a", false),
            ("devin", "devin 3000.5.20 (abcdefa)", false),
            ("grok", "grok 1.0.41 (0000000) [stable]", false),
            ("kimi", "2.1.0", false),
            ("omp", "omp/18.2.3", false),
            ("pi", "Now using node v22.19.0\n1.11.0\n", false),
            ("pi", "usage: a wrapper", false),
            ("cursor", "grok 1.0.41 (0000000)", true),
            ("codex", "2.1.358 (Claude Code)", true),
            ("kimi", "kimi, version 1.12.0", true),
            ("omp", "OMP Command Line Interface 1.4.5", true),
            ("pi", "pi (CLN 1.3.6)\nWritten by Bruno Haible.", true),
        ] {
            let other = crate::harness::find(engine).unwrap().other_product_in(version);
            assert_eq!(other.is_some(), is_other, "{engine}: {version}");
        }
    }
}
