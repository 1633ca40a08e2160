//! A report's data, put into the page's template.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::flame::Flame;
use crate::analysis::profile::{MeasureKind, SampledEvent};
use crate::analysis::{Ranking, Report, Timeline};
use crate::diagnostic::Diagnostic;
use crate::record::Time;
use crate::view::memory;
use crate::view::notices::sentence;
use crate::view::report::{Selection, table};
use crate::view::text::{Grouped, printable};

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
    pub report: &'a Report,
    pub selection: &'a Selection,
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

    fn data(&self) -> Value {
        let selection = Selection {
            limit: self.selection.limit.or(Some(ROWS)),
            ..self.selection.clone()
        };
        let Report { profile, .. } = self.report;
        let sampled: Vec<_> = profile.sampled().collect();
        let events = sampled.iter().map(|&event| {
            let ranking = Ranking::new(profile, event);
            json!({
                "name": printable(&ranking.event.name),
                "ratios": ratios(&ranking.event),
                "flame": Flame::new(profile, event, NODES / sampled.len()),
                "functions": table(&ranking, &selection.rows(&ranking).0),
            })
        });
        json!({
            "title": printable(&self.title()),
            "facts": self.facts(),
            "caveats": sentences(&self.report.caveats.diagnostics()),
            "unnamed": sentences(&self.report.unnamed),
            "events": events.collect::<Vec<_>>(),
            "timeline": self.report.timeline.as_ref().map(timeline),
            "memory": self.report.memory.as_ref().map(|views| json!({
                "summary": memory::summary(views),
                "tables": memory::tables(views, self.selection.limit.unwrap_or(MEMORY_ROWS)),
            })),
        })
    }

    /// The recorder's arguments.
    fn title(&self) -> String {
        let words = self.report.runs[0].host.command_line.get(1..);
        words.unwrap_or_default().join(" ")
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (host, summary) = (&self.report.runs[0].host, &self.report.caveats.summary);
        let timeline = self.report.timeline.as_ref();
        let duration =
            timeline.map(|timeline| format!("{:.3} s", timeline.duration_ns as f64 / 1e9));
        let cpus = host.topology.present.len().max(host.topology.online.len());
        let cpus = (cpus > 0).then(|| cpus.to_string());
        let runs = self.report.runs.len();
        let runs = (runs > 1).then(|| format!("{runs}, merged; the machine is that of the first"));
        let facts = [
            ("Recordings", runs.unwrap_or_default()),
            ("Slice", self.report.slice.clone().unwrap_or_default()),
            ("Samples", Grouped(summary.samples).to_string()),
            ("Lost", Grouped(summary.lost).to_string()),
            ("Gaps", format!("{:.3} ms", summary.gap_ns as f64 / 1e6)),
            ("Duration", duration.unwrap_or_default()),
            ("CPUs", cpus.unwrap_or_default()),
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

fn sentences(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics.iter().map(sentence).collect()
}

fn ratios(event: &SampledEvent) -> Vec<Value> {
    let ratios = event.ratios().map(|(_, ratio)| {
        let good = matches!(
            ratio.kind,
            MeasureKind::Ratio {
                higher_is_better: true,
                ..
            }
        );
        json!({"title": ratio.title, "higher_is_better": good})
    });
    ratios.collect()
}

fn timeline(timeline: &Timeline) -> Value {
    let place = |time: Time| time.0.saturating_sub(timeline.start.0);
    let uncore = timeline.uncore.series().map(|series| {
        let rates = (series.rates()).map(|(from, to, rate)| (place(from), place(to), rate as f32));
        json!({
            "name": printable(series.name()),
            "domain": series.domain,
            "unit": printable(&series.unit()),
            "rates": rates.collect::<Vec<_>>(),
        })
    });
    json!({
        "duration_ns": timeline.duration_ns,
        "bucket_ns": timeline.bucket_ns,
        "cpus": timeline.cpus,
        "lost": timeline.lost,
        "uncore": uncore.collect::<Vec<_>>(),
    })
}
