//! Lines of an exact width, boxes, and the commands that put a line on a terminal.

use console::{Alignment, measure_text_width as width_of, pad_str, style, truncate_str};
use crossterm::cursor::MoveTo;
use crossterm::terminal::{Clear, ClearType};

/// Cut or padded to exactly this many columns.
pub(crate) fn fit(text: &str, width: usize) -> String {
    pad_str(&truncate_str(text, width, ""), width, Alignment::Left, None).into()
}

/// Exactly `height` lines: a titled border, around as many of `lines` as fit.
pub(crate) fn bordered(
    title: &str,
    mut lines: impl Iterator<Item = String>,
    width: usize,
    height: usize,
) -> Vec<String> {
    let (inner, border) = (width.saturating_sub(2), |text: String| style(text).black().bright());
    let title = style(truncate_str(&format!(" {title} "), inner, "").into_owned()).cyan().to_string();
    let (side, rest) = (border("│".into()), "─".repeat(inner.saturating_sub(width_of(&title))));
    let line = |row| match row {
        0 => format!("{}{title}{}", border("╭".into()), border(format!("{rest}╮"))),
        _ if row + 1 == height => border(format!("╰{}╯", "─".repeat(inner))).to_string(),
        _ => format!("{side}{}{side}", fit(&lines.next().unwrap_or_default(), inner)),
    };
    (0..height).map(line).collect()
}

/// Topics differ at their ends, so a long one loses its start.
pub(crate) fn keep_end(name: &str, width: usize) -> String {
    if width_of(name) <= width {
        return name.into();
    }
    let mut ends = name.char_indices().map(|(start, _)| &name[start..]);
    format!("…{}", ends.find(|end| width_of(end) < width).unwrap_or_default())
}

/// The commands that replace a row of the terminal with `line`. Terminals disagree about the width of emoji and of some
/// scripts, so the cursor is placed again after each run of such text, and no figure can slip into another column.
pub(crate) fn repaint(row: u16, line: &str) -> String {
    let (mut commands, mut end) = (format!("{}{}", MoveTo(0, row), Clear(ClearType::CurrentLine)), 0);
    for run in line.as_bytes().chunk_by(|a, b| a.is_ascii() == b.is_ascii()) {
        commands += &line[end..end + run.len()];
        end += run.len();
        if !run.is_ascii() {
            commands += &MoveTo(width_of(&line[..end]) as u16, row).to_string();
        }
    }
    commands
}

/// Each key, and what it does.
pub(crate) fn key_help(keys: &[(&str, &str)]) -> String {
    keys.iter().map(|(key, action)| format!(" {} {action} ", style(key).cyan())).collect()
}
