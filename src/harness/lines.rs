//! Splits a stream into lines, in bounded memory.
//!
//! An event can be any size, because it may quote a tool's whole output, and yet it may be the one that
//! ends the run. So an oversized line is not dropped: its JSON strings are cut short, and it stays valid.

/// Up to here a line is passed on as it is.
pub const WHOLE_LINE_BYTES: usize = 4 << 20;
/// Past that, each further string keeps this much.
const STRING_BYTES: usize = 200;
/// Past this, the rest of the line is dropped.
const MOST_BYTES: usize = 8 << 20;
/// Stands where a string was cut.
pub const CUT_MARK: &str = "[cut by delegate; the raw log has the rest]";

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    /// Present while the line is oversized.
    scanner: Option<Scanner>,
}

impl Lines {
    pub fn push(&mut self, mut bytes: &[u8], mut on_line: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() && end <= WHOLE_LINE_BYTES {
                on_line(&bytes[..end]);
            } else {
                self.append(&bytes[..end]);
                self.finish(&mut on_line);
            }
            bytes = &bytes[end + 1..];
        }
        self.append(bytes);
    }

    /// Passes on a last line that has no line end.
    pub fn finish(&mut self, mut on_line: impl FnMut(&[u8])) {
        if !self.partial.is_empty() {
            on_line(&self.partial);
        }
        self.partial.clear();
        self.scanner = None;
    }

    fn append(&mut self, bytes: &[u8]) {
        let (whole, excess) = bytes.split_at(bytes.len().min(WHOLE_LINE_BYTES.saturating_sub(self.partial.len())));
        self.partial.extend_from_slice(whole);
        if excess.is_empty() || self.partial.len() >= MOST_BYTES {
            return;
        }
        let scanner = self.scanner.get_or_insert_with(|| Scanner::after(&self.partial));
        for &byte in excess {
            let can_cut_here = scanner.escape == 0 && !is_continuation(byte);
            let was_cutting = scanner.cutting;
            scanner.step(byte);
            scanner.cutting =
                scanner.length.is_some_and(|length| was_cutting || (length > STRING_BYTES && can_cut_here));
            match (was_cutting, scanner.cutting) {
                (false, true) => self.partial.extend_from_slice(CUT_MARK.as_bytes()),
                (true, true) => {}
                (_, false) => self.partial.push(byte),
            }
        }
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Knows just enough JSON to tell where strings begin and end.
#[derive(Default)]
struct Scanner {
    /// Of the string that we are in.
    length: Option<usize>,
    /// Bytes still to come of an escape.
    escape: u8,
    cutting: bool,
}

impl Scanner {
    fn after(bytes: &[u8]) -> Self {
        let mut scanner = Self::default();
        bytes.iter().for_each(|&byte| scanner.step(byte));
        scanner
    }

    fn step(&mut self, byte: u8) {
        let Some(length) = &mut self.length else {
            self.length = (byte == b'"').then_some(0);
            return;
        };
        *length += 1;
        match (self.escape, byte) {
            (0, b'"') => self.length = None,
            (0, b'\\') => self.escape = 1,
            (0, _) => {}
            (1, b'u') => self.escape = 4,
            _ => self.escape -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lines_of(stream: &[u8], chunk: usize) -> Vec<Vec<u8>> {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        stream.chunks(chunk).for_each(|bytes| lines.push(bytes, |line| seen.push(line.to_vec())));
        lines.finish(|line| seen.push(line.to_vec()));
        seen
    }

    #[test]
    fn chunking_changes_nothing_and_the_last_line_needs_no_end() {
        for chunk in 1..12 {
            assert_eq!(lines_of("é1\n\n€2\nlast".as_bytes(), chunk), ["é1".as_bytes(), b"", "€2".as_bytes(), b"last"]);
        }
    }

    #[test]
    fn an_oversized_event_stays_valid_wherever_the_cut_falls() {
        let (escapes, long) = (r#"\"€\u0001\\"#.repeat(200), "y".repeat(1000));
        for shift in 0..13 {
            let bulk = "x".repeat(WHOLE_LINE_BYTES - 100 + shift);
            let event = format!(r#"{{"a": "{bulk}{escapes}", "b": ["{long}", "short"], "type": "end"}}"#);
            let seen = lines_of(format!("{event}\nnext\n").as_bytes(), 65_536);
            let cut: Value = crate::json::from_slice(&seen[0]).unwrap();
            assert!(cut["a"].as_str().unwrap().ends_with(CUT_MARK));
            assert_eq!(
                (&cut["b"][1], &cut["type"], seen[1].as_slice()),
                (&json!("short"), &json!("end"), &b"next"[..])
            );
        }
    }

    #[test]
    fn a_line_that_cannot_be_shortened_is_bounded() {
        let seen = lines_of(&[vec![b'7'; 3 * MOST_BYTES], b"\nnext".to_vec()].concat(), 65_536);
        assert!(seen[0].len() <= MOST_BYTES + 65_536);
        assert_eq!(seen[1], b"next");
    }
}
