//! The report as one JSON object. What is absent is left out.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Report, Selection};
use crate::view::profile::{Caveats, Label, Ranking, Row, Tally, percent};

#[derive(Serialize)]
struct Whole<'a, M> {
    summary: &'a Caveats,
    warnings: Vec<String>,
    events: Vec<Event<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mem: Option<M>,
}

#[derive(Serialize)]
struct Event<'a> {
    event: &'a str,
    #[serde(flatten)]
    sums: Sums<'a>,
    rows: Vec<Entry<'a>>,
    rows_left_out: usize,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    label: &'a Label,
    #[serde(rename = "self")]
    own: Sums<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<Sums<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    callers: Vec<Neighbour<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    callees: Vec<Neighbour<'a>>,
}

#[derive(Serialize)]
struct Sums<'a> {
    percent: f64,
    samples: u64,
    period: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counters: BTreeMap<&'a str, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ratios: BTreeMap<&'a str, f64>,
}

#[derive(Serialize)]
struct Neighbour<'a> {
    #[serde(flatten)]
    label: &'a Label,
    percent: f64,
    period: u64,
}

impl Report {
    /// `mem` is the memory report, if one was asked for.
    pub fn json(&self, selection: &Selection, mem: Option<impl Serialize>) -> impl Serialize {
        let events = self.rankings.iter().map(|ranking| {
            let (rows, rows_left_out) = selection.rows(ranking);
            Event {
                event: &ranking.event,
                sums: sums(ranking, &ranking.whole),
                rows: rows.into_iter().map(|row| entry(ranking, row)).collect(),
                rows_left_out,
            }
        });
        Whole {
            summary: &self.caveats,
            warnings: [self.missing(), self.unnamed.clone()].concat(),
            events: events.collect(),
            mem,
        }
    }
}

fn entry<'a>(ranking: &'a Ranking, row: &'a Row) -> Entry<'a> {
    let [callers, callees] = [&row.callers, &row.callees].map(|calls| {
        let neighbours = calls.iter().map(|call| Neighbour {
            label: &ranking.rows[call.row].label,
            percent: percent(call.period, ranking.whole.period),
            period: call.period,
        });
        neighbours.collect()
    });
    Entry {
        label: &row.label,
        own: sums(ranking, &row.own),
        total: ranking.has_stacks.then(|| sums(ranking, &row.total)),
        callers,
        callees,
    }
}

fn sums<'a>(
    Ranking {
        measures, whole, ..
    }: &'a Ranking,
    tally: &Tally,
) -> Sums<'a> {
    let counters = measures.counters.iter().zip(tally.counters(measures));
    let ratios = measures.ratios.iter().zip(tally.ratios(measures));
    Sums {
        percent: percent(tally.period, whole.period),
        samples: tally.samples,
        period: tally.period,
        counters: counters
            .filter_map(|(name, sum)| Some((name.as_str(), sum?)))
            .collect(),
        ratios: ratios
            .filter_map(|(ratio, value)| Some((ratio.title.as_str(), value?)))
            .collect(),
    }
}
