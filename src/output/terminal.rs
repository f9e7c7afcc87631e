//! Keeps other programs' text from acting on the terminal, and lays text out for it.

use std::borrow::Cow;

use anstyle::Style;
use serde_json::Value;

use super::{FAINT, Page};

/// Controls, and the marks that make text display in another order than it has.
fn is_active(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Drops colours and shows every other control character as a symbol. Nothing else is removed: a filter that
/// swallowed whole sequences would let an unfinished one hide the rest of an answer.
pub fn neutralise(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let (mut safe, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((start, active)) = rest.char_indices().find(|&(_, c)| is_active(c)) {
        safe.push_str(&rest[..start]);
        rest = &rest[start + active.len_utf8()..];
        let after_colour = rest
            .strip_prefix('[')
            .and_then(|codes| codes.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m'));
        match (active, after_colour) {
            ('\x1b', Some(after)) => rest = after,
            ('\r', _) if rest.starts_with('\n') => {}
            ('\0'..='\x1f', _) => safe.extend(char::from_u32(0x2400 + u32::from(active))),
            _ => safe.push(char::REPLACEMENT_CHARACTER),
        }
    }
    (safe + rest).into()
}

/// JSON escapes only the low controls. The others are escaped here, which changes no value.
pub fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for c in value.to_string().chars() {
        if is_active(c) || matches!(c, '\u{2028}' | '\u{2029}') {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line + "\n"
}

/// Columns as wide as their content, under a faint heading.
pub fn table<const N: usize>(page: &mut Page, heading: [&str; N], rows: Vec<[(Style, String); N]>) {
    let rows: Vec<_> = [heading.map(|title| (FAINT, title.to_owned()))].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].1.chars().count()).max().unwrap_or(0));
    let room = rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| usize::from(size.ws_col));
    let last_start: usize = widths[..N - 1].iter().map(|width| width + 2).sum();
    for row in rows {
        // Too long for a terminal, the last cell gets a line of its own, where it does not break up the others.
        let overflows = room.is_some_and(|room| room > 0 && last_start + row[N - 1].1.chars().count() > room);
        let used = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or(0);
        for (column, (style, text)) in row.into_iter().enumerate().take(used + 1) {
            let gap = match column {
                _ if column == used => "\n".to_owned(),
                _ if overflows && column + 2 == N => "\n  ".to_owned(),
                _ => " ".repeat(widths[column] + 2 - text.chars().count()),
            };
            page.span(style, text).span(Style::new(), gap);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_go_and_other_controls_become_visible() {
        assert_eq!(neutralise("\x1b[1;31mred\x1b[0m\r\n\ttab"), "red\n\ttab");
        assert_eq!(
            neutralise("a\x1b]0;title and more\rb\x1b[2J\u{9b}2J\u{202e}"),
            "a␛]0;title and more␍b␛[2J\u{fffd}2J\u{fffd}"
        );
    }

    #[test]
    fn json_keeps_its_value_and_loses_its_raw_controls() {
        let value = Value::from("\x1b\u{7f}\u{9b}\u{2028}é");
        let line = json_line(&value);
        assert_eq!(line, "\"\\u001b\\u007f\\u009b\\u2028é\"\n");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
    }
}
