//! Lays text out for a terminal, and keeps JSON from acting on one.

use anstyle::Style;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{FAINT, Page};
use crate::text::is_active;

/// JSON escapes only the low controls. The others are escaped here, which changes no value.
pub fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for c in crate::numbers::unquote_long(&value.to_string()).chars() {
        if is_active(c) || matches!(c, '\u{2028}' | '\u{2029}') {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    // GitHub Actions takes this for a command wherever in a log it stands. In JSON, it can only be in a string.
    line.replace("##[", r"#\u0023[") + "\n"
}

/// Columns as wide as their content, under a faint heading. With no rows, there is nothing.
pub fn table<const N: usize>(page: &mut Page, heading: [&str; N], rows: Vec<[(Style, String); N]>) {
    if rows.is_empty() {
        return;
    }
    let rows: Vec<_> = [heading.map(|title| (FAINT, title.to_owned()))].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0));
    let room = size_of(std::io::stdout()).map(|(columns, _)| columns);
    let last_start: usize = widths[..N - 1].iter().map(|width| width + 2).sum();
    for row in rows {
        // Too long for a terminal, the last cell gets a line of its own, where it does not break up the others.
        let overflows = room.is_some_and(|room| last_start + row[N - 1].1.width() > room);
        let used = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or(0);
        for (column, (style, text)) in row.into_iter().enumerate().take(used + 1) {
            let gap = match column {
                _ if column == used => "\n".to_owned(),
                _ if overflows && column + 2 == N => "\n  ".to_owned(),
                _ => " ".repeat(widths[column] + 2 - text.width()),
            };
            page.span(style, text).span(Style::new(), gap);
        }
    }
}

/// `text` in at most `room` columns, with an ellipsis if it is cut.
pub fn fit(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += unicode_width::UnicodeWidthChar::width(*c).unwrap_or(1);
        used < room
    };
    text.chars().take_while(fits).chain((room > 0).then_some('…')).collect()
}

/// The columns and rows of the terminal, if it is one that knows them.
pub fn size_of(terminal: impl std::os::fd::AsFd) -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(terminal).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_loses_its_raw_controls() {
        let value = Value::from("\x1b\u{7f}\u{9b}\u{2028}é");
        let line = json_line(&value);
        assert_eq!(line, "\"\\u001b\\u007f\\u009b\\u2028é\"\n");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
    }
}
