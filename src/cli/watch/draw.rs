//! Lays the board out: the list above, one run's transcript or diff below, and a line for keys and questions.

use anstyle::{Effects, Style};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::board::{Action, Board, Listed, Pane};
use crate::store::Run;
use crate::view::{CAUTION, FAINT, PLAIN, STRONG, listing};

pub fn draw(frame: &mut Frame, board: &mut Board) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    // The heading, the rule and the last line take three.
    let rows = board.runs.len().min((height.saturating_sub(3) * 2 / 5).max(1));
    let mut lines = list(board, rows, width);
    lines.push(rule(board, width));
    let room = height.saturating_sub(lines.len() + 1);
    lines.extend(pane(board, room, width));
    lines.resize(height.saturating_sub(1), Line::default());
    lines.push(last_line(board, width));
    for (line, y) in lines.into_iter().zip(area.top()..area.bottom()) {
        frame.render_widget(line, Rect { y, height: 1, ..area });
    }
}

fn list(board: &Board, rows: usize, width: usize) -> Vec<Line<'static>> {
    let cells = |Listed { run, task }: &Listed| listing::cells(run, task, "", run.usage(), true);
    let first = (board.selected + 1).saturating_sub(rows);
    let laid_out =
        listing::lay_out(&Vec::from_iter(board.runs.iter().skip(first).take(rows).map(cells)), width.saturating_sub(2));
    let line = |(place, cells): (usize, Vec<(Style, String)>)| {
        let is_selected = place == board.selected - first + 1;
        let mark = span(STRONG, if is_selected { "> " } else { "  " });
        let line = Line::from_iter([mark].into_iter().chain(cells.into_iter().map(|(style, text)| span(style, text))));
        if is_selected { line.reversed() } else { line }
    };
    if board.runs.is_empty() {
        return vec![span(FAINT, "No runs yet. Each shows here as it starts, in any project.").into()];
    }
    laid_out.into_iter().enumerate().map(line).collect()
}

fn rule(board: &Board, width: usize) -> Line<'static> {
    let pane = if board.pane == Pane::Diff { "diff" } else { "transcript" };
    let title =
        board.run().map(|run| format!(" {} {pane} · {} of {} ", run.label(), board.selected + 1, board.runs.len()));
    Line::from(vec![span(FAINT, "──"), span(STRONG, title.unwrap_or_default()), span(FAINT, "─".repeat(width))])
}

/// Long lines go on in the next.
fn pane(board: &mut Board, room: usize, width: usize) -> Vec<Line<'static>> {
    let (mut lines, mut used) = (vec![Line::default()], 0);
    for (style, text) in &board.text {
        let mut piece = String::new();
        for c in text.replace('\t', "    ").chars() {
            let columns = c.width().unwrap_or(0);
            if c == '\n' || used + columns > width {
                lines.last_mut().into_iter().for_each(|line| line.push_span(span(*style, std::mem::take(&mut piece))));
                lines.push(Line::default());
                used = 0;
            }
            if c != '\n' {
                piece.push(c);
                used += columns;
            }
        }
        lines.last_mut().into_iter().for_each(|line| line.push_span(span(*style, piece.clone())));
    }
    lines.pop_if(|last| last.width() == 0);
    let hidden = lines.len().saturating_sub(room);
    board.scroll = board.scroll.min(hidden);
    let first = if board.pane == Pane::Diff { board.scroll } else { hidden - board.scroll };
    lines.into_iter().skip(first).take(room).collect()
}

fn last_line(board: &Board, width: usize) -> Line<'static> {
    let one_line = |text: &str| board.presenter.shown(text).replace(['\n', '\t'], " ");
    match (&board.asking, &board.notice) {
        (Some((Action::Steer(text), run)), _) => {
            let (label, mut typed) = (format!("tell {}: ", one_line(&which(run))), one_line(text));
            while !typed.is_empty() && label.width() + typed.width() >= width {
                typed.remove(0);
            }
            Line::from(vec![span(CAUTION, label), span(PLAIN, typed), Span::raw(" ").reversed()])
        }
        (Some((action, run)), _) => {
            span(CAUTION, format!("{} {}? y to confirm", action.verb(), one_line(&which(run)))).into()
        }
        (None, Some((style, text))) => span(*style, one_line(text)).into(),
        (None, None) => {
            let actions =
                board.run().into_iter().flat_map(Action::for_run).map(|(key, it)| (key.to_string(), it.verb()));
            let other = if board.pane == Pane::Diff { "transcript" } else { "diff" };
            let always = [("tab", other), ("↑↓", "run"), ("b/space", "scroll"), ("q", "quit")]
                .map(|(key, verb)| (key.to_owned(), verb));
            actions
                .chain(always)
                .flat_map(|(key, verb)| [span(STRONG, key), span(FAINT, format!(" {verb}  "))])
                .collect()
        }
    }
}

/// Two projects may each have a run with one alias.
fn which(run: &Run) -> String {
    format!("{} in {}", run.label(), run.spec().checkout.project_root.file_name().unwrap_or_default().display())
}

fn span(style: Style, text: impl Into<String>) -> Span<'static> {
    let mut span = Span::raw(text.into());
    if let Some(anstyle::Color::Ansi(colour)) = style.get_fg_color()
        && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
    {
        span = span.fg(Color::Indexed(colour as u8));
    }
    for (effect, modifier) in [(Effects::BOLD, Modifier::BOLD), (Effects::DIMMED, Modifier::DIM)] {
        if style.get_effects().contains(effect) {
            span = span.add_modifier(modifier);
        }
    }
    span
}
