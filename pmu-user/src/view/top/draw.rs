//! A snapshot as the panels of one screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Row, Table};

use super::controls::Controls;
use super::cpus::{self, bar};
use crate::analysis::{Column, Ranking, TopScreen, UncoreRate};
use crate::view::columns::{cell, holds, key_cells, key_titles, title};
use crate::view::notices::sentence;
use crate::view::text::{Grouped, figure, printable};

/// The width of the bar beside each row.
const GAUGE: u16 = 8;

pub fn draw(frame: &mut Frame, snapshot: &TopScreen, controls: &mut Controls) {
    let area = frame.area();
    let inside = usize::from(area.width.saturating_sub(4));
    let cpus = cpus::lines(&snapshot.cpus, inside);
    let uncore = uncore(&snapshot.uncore, inside);
    let caveats = &snapshot.diagnostics;
    // The functions keep at least a third of the screen.
    let height = |lines: usize, border: usize| match lines {
        0 => 0,
        _ => (lines + border).min(usize::from(area.height / 4)) as u16,
    };
    let [head, notes, activity, rates, rows, foot] = area.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(height(caveats.len(), 0).min(4)),
        Constraint::Length(height(cpus.len(), 2)),
        Constraint::Length(height(uncore.len(), 2)),
        Constraint::Fill(1),
        Constraint::Length(1),
    ]));

    frame.render_widget(headline(snapshot, controls), head);
    let caveats = caveats
        .iter()
        .map(|caveat| format!(" {}", sentence(caveat)).yellow());
    frame.render_widget(
        Paragraph::new(caveats.map(Line::from).collect::<Vec<_>>()),
        notes,
    );
    let key = Line::from(vec![
        " ×".red(),
        " offline ".gray(),
        " !".yellow(),
        " gap ".gray(),
    ]);
    let block = panel("CPUs", cpus::online(&snapshot.cpus)).title(key.right_aligned());
    frame.render_widget(Paragraph::new(cpus).block(block), activity);
    let block = panel("Uncore", "rates".into());
    frame.render_widget(Paragraph::new(uncore).block(block), rates);
    let events = snapshot.rankings.len();
    if let Some(ranking) = snapshot.rankings.get(controls.event % events.max(1)) {
        functions(frame, rows, ranking, snapshot, controls);
    }
    frame.render_widget(footer(controls, events), foot);
}

fn panel(title: &str, detail: String) -> Block<'static> {
    let title = format!(" {} ", printable(title)).cyan().bold();
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Color::DarkGray)
        .padding(Padding::horizontal(1))
        .title(vec![title, format!("{} ", printable(&detail)).gray()])
}

fn headline(snapshot: &TopScreen, controls: &Controls) -> Line<'static> {
    let summary = snapshot.summary;
    let mut line = Line::from(" pmu top ".black().on_cyan().bold());
    let mut fact = |value: String, name: &'static str, trouble: bool| {
        let value = format!("  {value} ").bold();
        line.extend([if trouble { value.red() } else { value }, name.gray()]);
    };
    fact(Grouped(snapshot.rate).to_string(), "samples/s", false);
    fact(Grouped(summary.samples).to_string(), "in all", false);
    fact(Grouped(summary.lost).to_string(), "lost", summary.lost > 0);
    let gaps = figure(summary.gap_ns as f64 / 1e6);
    fact(gaps, "ms in gaps", summary.gap_ns > 0);
    if controls.paused {
        line.extend(["  ".into(), " PAUSED ".black().on_yellow().bold()]);
    }
    line
}

fn footer(controls: &Controls, events: usize) -> Line<'static> {
    let keys: &[_] = match controls.typing {
        true => &[("Enter", "keep"), ("Esc", "clear")],
        false => &[
            ("q", "quit"),
            ("s ←→", "sort"),
            ("/", "filter"),
            ("p", "pause"),
            ("↑↓", "scroll"),
        ],
    };
    let mut line = Line::default();
    if controls.typing {
        line.push_span(format!(" Filter: {}▏ ", printable(&controls.filter)).bold());
    }
    let event = (events > 1 && !controls.typing).then_some(&("Tab", "event"));
    for (key, action) in keys.iter().chain(event) {
        line.extend([
            format!(" {key} ").cyan().bold(),
            format!("{action}  ").gray(),
        ]);
    }
    line
}

/// A line for each counter and domain. The domains of one counter share a scale.
fn uncore(rates: &[UncoreRate], width: usize) -> Vec<Line<'static>> {
    let label =
        |rate: &UncoreRate| printable(&format!("{}  {}", rate.name, rate.domain)).into_owned();
    let labels = rates
        .iter()
        .map(|rate| label(rate).len())
        .max()
        .unwrap_or(0);
    let line = |rate: &UncoreRate| {
        let siblings = rates.iter().filter(|other| other.name == rate.name);
        let peak = siblings
            .flat_map(|other| &other.history)
            .fold(0.0, |a, b| b.max(a));
        let room = width.saturating_sub(labels + 24);
        let history = rate.history.iter().rev().take(room).rev();
        Line::from(vec![
            format!("{:labels$}", label(rate)).into(),
            format!("{:>14} ", rate.latest.map_or("-".into(), figure)).bold(),
            format!("{:8} ", printable(&rate.unit)).gray(),
            history
                .map(|&value| bar(value, peak))
                .collect::<String>()
                .blue(),
        ])
    };
    rates.iter().map(line).collect()
}

fn gauge(share: f64) -> Span<'static> {
    let eighths = (share.min(1.0) * f64::from(GAUGE * 8)).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    ("█".repeat(eighths / 8) + tip).blue()
}

fn functions(
    frame: &mut Frame,
    area: Rect,
    ranking: &Ranking,
    snapshot: &TopScreen,
    controls: &mut Controls,
) {
    // Over a sliding window, a counter's ratio says more than its count.
    let mut columns = ranking.columns();
    columns.retain(|column| !matches!(column, Column::Counter(_)));
    let sorted = columns[controls.column.rem_euclid(columns.len() as isize) as usize];
    let keys = &ranking.keys;
    let mut rows = ranking.ordered_by(sorted);
    rows.retain(|row| holds(ranking, row, &controls.filter));
    let room = usize::from(area.height.saturating_sub(3));
    controls.scroll = controls.scroll.min(rows.len().saturating_sub(room));
    let peak = rows.first().and_then(|row| ranking.value(row, sorted));

    let lines = rows.iter().skip(controls.scroll).take(room).map(|row| {
        let numbers = columns.iter().map(|&column| {
            let colour = match (column, ranking.value(row, column)) {
                (Column::Own, Some(20.0..)) => Color::LightRed,
                (Column::Own, Some(5.0..)) => Color::Yellow,
                (Column::Ratio(_), Some(_)) => Color::Green,
                _ => Color::Reset,
            };
            Line::styled(cell(ranking, row, column), colour).right_aligned()
        });
        let share = ranking
            .value(row, sorted)
            .zip(peak)
            .map_or(0.0, |(value, peak)| value / peak);
        let colour = if row.label.code.kernel {
            Color::LightMagenta
        } else {
            Color::Reset
        };
        let colours = [colour].into_iter().chain(std::iter::repeat(Color::Gray));
        let names = key_cells(ranking, row).zip(colours);
        let names = names.map(|(name, colour)| Line::styled(printable(&name).into_owned(), colour));
        numbers.chain([gauge(share).into()]).chain(names).collect()
    });
    let lines: Vec<Vec<Line>> = lines.collect();
    let titles = columns.iter().map(|&column| {
        let title = printable(title(ranking, column));
        let title = if column == sorted {
            format!("▼{title}").cyan()
        } else {
            format!(" {title}").into()
        };
        Line::from(title).right_aligned()
    });
    let titles: Vec<Line> = titles
        .chain([""].into_iter().chain(key_titles(keys)).map(Line::from))
        .collect();

    let widest = |index: usize| {
        let cells = lines
            .iter()
            .chain([&titles])
            .map(|cells| cells[index].width());
        cells.max().unwrap_or(0).min(usize::from(area.width / 4)) as u16
    };
    let widths = (0..titles.len()).map(|index| match index.checked_sub(columns.len()) {
        None => Constraint::Length(widest(index).max(7)),
        Some(0) => Constraint::Length(if area.width < 100 { 0 } else { GAUGE }),
        Some(1) => Constraint::Min(12),
        Some(_) => Constraint::Length(widest(index)),
    });
    let widths: Vec<_> = widths.collect();
    let mut detail = format!("last {:.1} s", snapshot.seconds);
    if !controls.filter.is_empty() {
        detail += &format!(
            ", {} of {} rows hold {:?}",
            rows.len(),
            ranking.rows.len(),
            controls.filter
        );
    } else if rows.is_empty() {
        detail += ", no samples";
    }
    let table = Table::new(lines.into_iter().map(Row::new), widths)
        .header(Row::new(titles).style(Style::new().bold()))
        .block(panel(&ranking.event.name, detail));
    frame.render_widget(table, area);
}
