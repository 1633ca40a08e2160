//! The report as one page that needs no network.

mod flame;
mod timeline;

use std::io::{self, Write};

use serde_json::json;

use self::flame::Flame;
pub use self::timeline::Timeline;
use super::mem::MemoryReport;
use super::profile::{Labeller, Profile};
use super::report::{Report, Selection, table};
use super::{Grouped, printable};
use crate::record::Header;

const PAGE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/page.js"),
);

/// The most nodes in all flame graphs together.
const NODES: usize = 40_000;
/// The rows of a table of functions, unless the user sets a limit.
const ROWS: usize = 100;
/// Likewise for a memory view.
const MEMORY_ROWS: usize = 20;

/// Everything that the page shows.
pub struct Page<'a> {
    pub header: &'a Header,
    pub report: &'a Report,
    pub selection: &'a Selection,
    pub profile: &'a Profile,
    pub labeller: &'a Labeller,
    pub timeline: Timeline,
    pub memory: Option<&'a MemoryReport>,
}

impl Page<'_> {
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let page = PAGE
            .replace("/*style*/", STYLE)
            .replace("/*script*/", SCRIPT);
        // Without a `<`, no name can end the element that holds the data.
        let data = self.data().to_string().replace('<', "\\u003c");
        out.write_all(page.replace("/*data*/", &data).as_bytes())
    }

    fn data(self) -> serde_json::Value {
        let selection = Selection {
            limit: self.selection.limit.or(Some(ROWS)),
            ..self.selection.clone()
        };
        let rankings = &self.report.rankings;
        let events = self
            .profile
            .sampled()
            .zip(rankings)
            .map(|(section, ranking)| {
                json!({
                    "name": printable(&section.event),
                    "ratios": section.measures.ratios,
                    "flame": Flame::new(section, self.labeller, NODES / rankings.len()),
                    "functions": table(ranking, &selection.rows(ranking).0),
                })
            });
        let shown = |texts: &[String]| {
            texts
                .iter()
                .map(|text| printable(text).into())
                .collect::<Vec<String>>()
        };
        json!({
            "title": printable(&self.title()),
            "facts": self.facts(),
            "caveats": shown(&self.report.missing()),
            "unnamed": shown(&self.report.unnamed),
            "events": events.collect::<Vec<_>>(),
            "timeline": self.timeline.finish(),
            "memory": self.memory.map(|memory| json!({
                "summary": memory.summary(),
                "tables": memory.tables(self.selection.limit.unwrap_or(MEMORY_ROWS)),
            })),
        })
    }

    /// The recorder's arguments.
    fn title(&self) -> String {
        let words = self.header.host.command_line.get(1..);
        words.unwrap_or_default().join(" ")
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (host, summary) = (&self.header.host, &self.report.caveats.summary);
        let seconds = self.timeline.duration() as f64 / 1e9;
        let cpus = host.topology.present.len().max(host.topology.online.len());
        let facts = [
            ("Samples", Grouped(summary.samples).to_string()),
            ("Lost", Grouped(summary.lost).to_string()),
            ("Gaps", format!("{:.3} ms", summary.gap_ns as f64 / 1e6)),
            (
                "Duration",
                if seconds > 0.0 {
                    format!("{seconds:.3} s")
                } else {
                    String::new()
                },
            ),
            (
                "CPUs",
                if cpus > 0 {
                    cpus.to_string()
                } else {
                    String::new()
                },
            ),
            ("Host", host.name.clone()),
            ("Kernel", format!("{} {}", host.kernel_release, host.arch)),
        ];
        let known = facts
            .into_iter()
            .filter(|(_, text)| !text.trim().is_empty());
        known
            .map(|(name, text)| (name, printable(&text).into()))
            .collect()
    }
}
