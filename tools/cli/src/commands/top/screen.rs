//! Lays a view out as lines for a terminal of any size. What does not fit is left out whole: a figure is never cut short.

use console::{Alignment, measure_text_width as width_of, pad_str, style, truncate_str};
use crossterm::cursor::MoveTo;
use crossterm::terminal::{Clear, ClearType};

use super::controls::Controls;
use super::text::{self, Cell, Panel, Table, Tone};
use super::view::View;
use crate::log::harmless;

const GAP: usize = 2;
/// Four figures between two borders.
const PANEL_ROWS: usize = 6;
/// A table's two borders and its headings.
const TABLE_FRAME_ROWS: usize = 3;
/// A first column is cut to this before any other is dropped.
const MIN_NAME_WIDTH: usize = 20;

fn styled((text, tone): Cell) -> console::StyledObject<String> {
    match tone {
        Tone::Plain => style(text),
        Tone::Good => style(text).green(),
        Tone::Warn => style(text).yellow(),
        Tone::Bad => style(text).red().bold(),
    }
}

/// Cut or padded to exactly this many columns.
fn fit(text: &str, width: usize) -> String {
    pad_str(&truncate_str(text, width, ""), width, Alignment::Left, None).into()
}

/// Gives `height` lines of `width` columns, and tells `controls` how many rows there is room for.
pub(super) fn draw(view: &View, controls: &mut Controls, width: usize, height: usize) -> Vec<String> {
    let mut lines =
        vec![format!(" {} {}  {}", style("tickcast").bold(), styled(text::state(view)).bold(), text::place(view))];
    let panels = text::panels(view);
    let strips = match (width, height) {
        (76.., 16..) => vec![&panels[..]],
        (40.., 28..) => vec![&panels[..2], &panels[2..]],
        _ => Vec::new(),
    };
    for strip in strips {
        let edge = |at: usize| at * width / strip.len();
        let boxes: Vec<_> = strip.iter().enumerate().map(|(at, it)| panel(it, edge(at + 1) - edge(at))).collect();
        lines.extend((0..PANEL_ROWS).map(|row| boxes.iter().map(|lines| &*lines[row]).collect::<String>()));
    }
    let warning = view.warning.as_deref().filter(|_| height >= 8);
    let table_rows = height.saturating_sub(lines.len() + usize::from(warning.is_some()) + 1);
    let subscribers = view.server.as_ref().map_or(0, |server| server.subscribers.len());
    let subscriber_rows = match (subscribers.max(1) + TABLE_FRAME_ROWS).min(table_rows / 2).min(11) {
        _ if controls.shows_subscribers => table_rows,
        ..=TABLE_FRAME_ROWS => 0,
        rows => rows,
    };

    let quote_rows = table_rows - subscriber_rows;
    controls.query.rows = quote_rows.saturating_sub(TABLE_FRAME_ROWS);
    controls.query.first = controls.query.first.min(view.live.page.matching.saturating_sub(controls.query.rows));
    lines.extend(table(text::quotes(view), width, quote_rows));

    let room = subscriber_rows.saturating_sub(TABLE_FRAME_ROWS);
    controls.first_subscriber =
        if controls.shows_subscribers { controls.first_subscriber.min(subscribers.saturating_sub(room)) } else { 0 };
    lines.extend(table(text::subscribers(view, controls.first_subscriber, room), width, subscriber_rows));

    lines.extend(warning.map(|warning| format!(" {}", style(harmless(warning)).yellow())));
    lines.push(footer(controls));
    lines.iter().take(height).map(|line| fit(line, width)).collect()
}

fn footer(controls: &Controls) -> String {
    let filter = style(format!(" /{}", harmless(&controls.query.filter))).bold();
    let sort = if controls.query.by_name { "busiest first" } else { "sort by name" };
    let tab = if controls.shows_subscribers { "topics" } else { "subscribers" };
    let browsing = [("q", "quit"), ("/", "filter"), ("s", sort), ("Tab", tab), ("↑↓", "scroll")];
    let (start, keys): (_, &[_]) = match (controls.is_typing, controls.query.filter.is_empty()) {
        (true, _) => (format!("{filter}{} ", style(" ").reverse()), &[("Enter", "keep"), ("Esc", "clear")]),
        (false, false) => (format!("{filter} "), &browsing),
        (false, true) => (String::new(), &browsing),
    };
    keys.iter().fold(start, |line, (key, action)| format!("{line} {} {action} ", style(key).cyan()))
}

/// Exactly `height` lines: a titled border, around as many of `lines` as fit.
fn bordered(title: &str, mut lines: impl Iterator<Item = String>, width: usize, height: usize) -> Vec<String> {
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

fn panel((heading, figures): &Panel, width: usize) -> Vec<String> {
    let margin = if width >= 22 { " " } else { "" };
    let lines =
        figures.iter().map(|(label, value)| match width.saturating_sub(3 + 2 * margin.len() + width_of(&value.0)) {
            0 => format!("{margin}…"),
            room => format!("{margin}{label:room$.room$} {}", styled(value.clone())),
        });
    bordered(heading, lines, width, PANEL_ROWS)
}

fn table(Table { title, columns, rows }: Table, width: usize, height: usize) -> Vec<String> {
    let (room, mut widths) = (width.saturating_sub(4), text::widths(columns, &rows));
    let mut figures: Vec<_> = (1..columns.len()).collect();
    let total = |figures: &[usize], widths: &[usize]| figures.iter().map(|&at| widths[at] + GAP).sum::<usize>();
    while widths[0].min(MIN_NAME_WIDTH) + total(&figures, &widths) > room
        && let Some(&least_wanted) = figures.iter().min_by_key(|&&at| columns[at].1)
    {
        figures.retain(|&at| at != least_wanted);
    }
    // Spare room is shared out evenly, so that columns hold still while their figures change.
    let share = (room.saturating_sub(widths[0].max(MIN_NAME_WIDTH)) / figures.len().max(1)).saturating_sub(GAP).min(12);
    for &at in &figures {
        let spare = room.saturating_sub(widths[0] + total(&figures, &widths));
        widths[at] += share.saturating_sub(widths[at]).min(spare);
    }
    widths[0] = room - total(&figures, &widths);
    let line = |cells: &Vec<Cell>| {
        let name = styled((fit(&keep_end(&cells[0].0, widths[0]), widths[0]), cells[0].1));
        figures
            .iter()
            .fold(format!(" {name}"), |line, &at| format!("{line}{:>1$}", styled(cells[at].clone()), widths[at] + GAP))
    };
    let headings = style(line(&text::headings(columns))).bold().to_string();
    bordered(&title, std::iter::once(headings).chain(rows.iter().map(line)), width, height)
}

/// Topics differ at their ends, so a long one loses its start.
fn keep_end(name: &str, width: usize) -> String {
    if width_of(name) <= width {
        return name.into();
    }
    let mut ends = name.char_indices().map(|(start, _)| &name[start..]);
    format!("…{}", ends.find(|end| width_of(end) < width).unwrap_or_default())
}

/// The commands that replace a row of the terminal with `line`. Terminals disagree about the width of emoji and of some
/// scripts, so the cursor is placed again after each run of such text, and no figure can slip into another column.
pub(super) fn repaint(row: u16, line: &str) -> String {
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
