//! Lays a view out in a terminal of any size. What does not fit is left out whole: a number is never cut short.

use ratatui::Frame;
use ratatui::layout::{Constraint, Flex, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Row, Table};

use super::Controls;
use super::text::{self, Cell, Panel, Tone};
use super::view::View;
use crate::log::harmless;

const GAP: usize = 2;
/// A table's two borders and its headings.
const TABLE_FRAME_ROWS: u16 = 3;
/// A first column is cut to this before any other is dropped.
const LEAST_NAME_WIDTH: usize = 20;

fn span((text, tone): Cell) -> Span<'static> {
    match tone {
        Tone::Plain => Span::raw(text),
        Tone::Good => text.green(),
        Tone::Warn => text.yellow(),
        Tone::Bad => text.red().bold(),
    }
}

fn block(title: &str) -> Block<'static> {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().fg(Color::DarkGray));
    block.title(format!(" {title} ").cyan())
}

/// Also tells `controls` how many rows there are room for.
pub(super) fn draw(frame: &mut Frame<'_>, view: &View, controls: &mut Controls) {
    let (area, count) = (frame.area(), view.server.as_ref().map_or(0, |server| server.subscribers.len()));
    let panel_rows = match (area.width, area.height) {
        (76.., 16..) => 6,
        (40.., 28..) => 12,
        _ => 0,
    };
    let warning_rows = u16::from(view.warning.is_some() && area.height >= 8);
    let [top, panels, tables, warning, bottom] =
        Layout::vertical([1, panel_rows, area.height.saturating_sub(2 + panel_rows + warning_rows), warning_rows, 1])
            .areas(area);
    let subscriber_rows = match (count.clamp(1, 1000) as u16 + TABLE_FRAME_ROWS).min(tables.height / 2).min(11) {
        _ if controls.shows_subscribers => tables.height,
        ..=TABLE_FRAME_ROWS => 0,
        rows => rows,
    };
    let [quotes, subscribers] = Layout::vertical([tables.height - subscriber_rows, subscriber_rows]).areas(tables);

    frame.render_widget(
        Line::from_iter([
            " tickcast ".bold(),
            span(text::state(view)).bold(),
            format!("  {}", text::place(view)).into(),
        ]),
        top,
    );
    let across = if panel_rows == 6 { 4 } else { 2 };
    let strips = Layout::vertical([6, 6]).split(panels);
    let strips = if across == 4 { vec![panels] } else { strips.to_vec() };
    let places = strips
        .into_iter()
        .flat_map(|strip| Layout::horizontal(vec![Constraint::Fill(1); across]).split(strip).to_vec());
    places.zip(text::panels(view)).for_each(|(place, figures)| panel(frame, place, figures));

    controls.query.rows = quotes.height.saturating_sub(TABLE_FRAME_ROWS).into();
    controls.query.first = controls.query.first.min(view.live.page.matching.saturating_sub(controls.query.rows));
    table(frame, quotes, &text::quotes_title(view), &text::QUOTES, text::quotes(view));
    let room = subscribers.height.saturating_sub(TABLE_FRAME_ROWS).into();
    controls.first_subscriber =
        if controls.shows_subscribers { controls.first_subscriber.min(count.saturating_sub(room)) } else { 0 };
    let rows = text::subscribers(view).skip(controls.first_subscriber).take(room).collect();
    table(frame, subscribers, &text::subscribers_title(view), &text::SUBSCRIBERS, rows);

    frame.render_widget(format!(" {}", harmless(view.warning.as_deref().unwrap_or_default())).yellow(), warning);
    frame.render_widget(footer(controls), bottom);
}

fn footer(controls: &Controls) -> Line<'static> {
    let filter = format!(" /{}", harmless(&controls.query.filter));
    let keys: &[_] = if controls.is_typing {
        &[("Enter", "keep"), ("Esc", "clear")]
    } else {
        let sort = if controls.query.by_name { "busiest first" } else { "sort by name" };
        &[
            ("q", "quit"),
            ("/", "filter"),
            ("s", sort),
            ("Tab", if controls.shows_subscribers { "topics" } else { "subscribers" }),
            ("↑↓", "scroll"),
        ]
    };
    let filter = match (controls.is_typing, controls.query.filter.is_empty()) {
        (true, _) => vec![filter.bold(), " ".reversed(), " ".into()],
        (false, false) => vec![filter.bold(), " ".into()],
        (false, true) => Vec::new(),
    };
    filter
        .into_iter()
        .chain(keys.iter().flat_map(|(key, does)| [format!(" {key} ").cyan(), format!("{does} ").into()]))
        .collect()
}

fn panel(frame: &mut Frame<'_>, area: Rect, (heading, figures): Panel) {
    let block = block(heading).padding(Padding::horizontal(u16::from(area.width >= 22)));
    let width = usize::from(block.inner(area).width);
    let line = |(label, value): (&str, Cell)| {
        let value = span(value);
        let room = width.saturating_sub(value.width() + 1);
        if room == 0 { Line::raw("…") } else { Line::from_iter([format!("{label:room$.room$} ").into(), value]) }
    };
    frame.render_widget(Paragraph::new(figures.into_iter().map(line).collect::<Vec<_>>()).block(block), area);
}

fn table<const N: usize>(
    frame: &mut Frame<'_>,
    area: Rect,
    title: &str,
    columns: &[(&str, u8); N],
    rows: Vec<[Cell; N]>,
) {
    let block = block(title).padding(Padding::horizontal(1));
    let (room, mut widths) = (usize::from(block.inner(area).width), text::widths(columns, &rows));
    let mut shown: Vec<_> = (0..N).collect();
    let others = |shown: &[usize], widths: &[usize]| shown[1..].iter().map(|&at| widths[at] + GAP).sum::<usize>();
    while widths[0].min(LEAST_NAME_WIDTH) + others(&shown, &widths) > room
        && let Some(least) = (1..shown.len()).min_by_key(|&place| columns[shown[place]].1)
    {
        shown.remove(least);
    }
    // Spare room is shared out evenly, so that columns hold still while their numbers change.
    let share =
        (room.saturating_sub(widths[0].max(LEAST_NAME_WIDTH)) / (shown.len() - 1).max(1)).saturating_sub(GAP).min(12);
    for &at in &shown[1..] {
        let spare = room.saturating_sub(widths[0] + others(&shown, &widths));
        widths[at] += share.saturating_sub(widths[at]).min(spare);
    }
    widths[0] = room - others(&shown, &widths);
    let row = |cells: [Cell; N]| {
        let cell = |&at: &usize| match Line::from(span(cells[at].clone())) {
            // A topic is told by its end.
            name if at == 0 && name.width() > widths[0] => {
                let mut ends = cells[0].0.char_indices().map(|(start, _)| &cells[0].0[start..]);
                let end = ends.find(|end| Span::raw(*end).width() < widths[0]).unwrap_or_default();
                span((format!("…{end}"), cells[0].1)).into()
            }
            name if at == 0 => name,
            number => number.right_aligned(),
        };
        Row::new(shown.iter().map(cell))
    };
    let headings = row(columns.map(|(heading, _)| (heading.into(), Tone::Plain))).bold();
    let table = Table::new(rows.into_iter().map(row), shown.iter().map(|&at| widths[at] as u16));
    frame.render_widget(table.header(headings).column_spacing(GAP as u16).flex(Flex::Start).block(block), area);
}

#[cfg(test)]
mod tests {
    use ratatui::{Terminal, backend::TestBackend};
    use tickcast_wire::{Decimal, Quote};

    use super::*;
    use crate::commands::top::view;

    #[test]
    fn at_any_size_a_price_is_whole_or_absent_and_a_topic_is_only_text() {
        let quote = Quote::new().with_bid("7777777.777777777".parse::<Decimal>().unwrap(), None);
        let mut view = View { warning: Some("\x1b[2J".into()), ..View::default() };
        let topics = ["A\x1b]0;x\x07\u{9b}\u{202e}".to_owned(), "株/".repeat(60) + "END"];
        view.live.page.rows =
            topics.map(|topic| (topic, view::Row { quote: Some(quote), ..view::Row::default() })).into();
        let mut whole = 0;
        for (width, height) in (0..130).step_by(3).flat_map(|width| [0, 1, 3, 7, 16, 30].map(|height| (width, height)))
        {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|frame| draw(frame, &view, &mut Controls::default())).unwrap();
            let shown: String = terminal.backend().buffer().content.iter().map(|cell| cell.symbol()).collect();
            assert!(!shown.contains(|it: char| it.is_control() || it == '\u{202e}'));
            assert!(!shown.replace("7777777.777777777", "").contains("77"), "{width} by {height}: {shown}");
            whole += usize::from(shown.contains("7777777.777777777") && shown.contains("END"));
        }
        assert!(whole > 50);
    }
}
