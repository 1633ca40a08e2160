//! The memory views as tables, for a terminal or a page.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::table::{Align, Table};
use super::text::{Grouped, UNKNOWN};
use crate::analysis::memory::{
    Accesses, Keyed, Latencies, Level, Locality, MemoryReport, Numa, ProcessAddress, SymbolLabel,
};
use crate::analysis::profile::percent;
use crate::machine::{Cpu, CpuSet};
use crate::symbols::file_name;

const LATENCY: [&str; 4] = ["p50", "p90", "p99", "Max"];

/// What the tables are made of.
pub fn summary(report: &MemoryReport) -> String {
    let Accesses {
        samples,
        loads,
        stores,
        ..
    } = report.total;
    let fetches = report.fetches.iter().map(|row| row.sums.samples).sum();
    let [samples, loads, stores, fetches, other] =
        [samples, loads, stores, fetches, report.other_samples].map(Grouped);
    let mut text = format!(
        "{samples} memory accesses ({loads} loads, {stores} stores), {fetches} instruction \
             fetches and {other} other samples. Latencies are in cycles."
    );
    if report.forgotten_samples > 0 {
        let forgotten = Grouped(report.forgotten_samples);
        text += &format!(" Pages and lines lack up to {forgotten} samples of rare addresses.");
    }
    text
}

/// Each view that has rows, with its title and at most `limit` of them.
pub fn tables(report: &MemoryReport, limit: usize) -> Vec<(String, Table)> {
    let all = usize::MAX;
    let views = [
        view(report, "By level", "Level", &report.levels, all),
        view(report, "By NUMA locality", "Served by", &report.numa, all),
        view(report, "By function", "Function", &report.functions, limit),
        view(
            report,
            "By variable or mapping",
            "Data",
            &report.data,
            limit,
        ),
        view(report, "By page", "Page", &report.pages, limit),
        contention(report, limit),
        fetch_view(report, limit),
    ];
    views.into_iter().flatten().collect()
}

fn view(
    report: &MemoryReport,
    title: &str,
    key: &str,
    rows: &[Keyed<impl Display>],
    limit: usize,
) -> Option<(String, Table)> {
    let numbers = ["Wait", "Share", "Samples", "Loads", "Stores"]
        .into_iter()
        .chain(LATENCY);
    let mut table = columns(numbers, [key]);
    let (all_cycles, all_periods) = report.total.cost();
    for Keyed { key, sums } in rows.iter().take(limit) {
        let shares = [
            share(sums.wait, all_cycles),
            share(sums.period, all_periods),
        ];
        let counts = [sums.samples, sums.loads, sums.stores].map(count);
        let numbers = shares
            .into_iter()
            .chain(counts)
            .chain(percentiles(&sums.latency));
        table.row(numbers.chain([key.to_string()]));
    }
    titled(title, rows.len(), limit, table)
}

/// Each line, and under it each offset with the instruction that touches it.
fn contention(report: &MemoryReport, limit: usize) -> Option<(String, Table)> {
    let numbers = ["HITM", "Transfers", "Loads", "Stores"]
        .into_iter()
        .chain(LATENCY);
    let mut table = columns(numbers, ["CPUs", "Line, offset", "Data", "Code"]);
    let mut row = |of: &Accesses, cpus: &BTreeSet<Cpu>, names: [String; 3]| {
        let counts = [of.hitm, of.transfers, of.loads, of.stores].map(count);
        let cpus = cpus.iter().copied().collect::<CpuSet>().to_string();
        table.row(
            counts
                .into_iter()
                .chain(percentiles(&of.latency))
                .chain([cpus])
                .chain(names),
        );
    };
    for line in report.contended_lines.iter().take(limit) {
        let kind = if line.false_sharing {
            "false sharing"
        } else {
            "true sharing"
        };
        row(
            &line.accesses,
            &line.cpus,
            [line.location.to_string(), kind.into(), String::new()],
        );
        for at in &line.offsets {
            let ip = at.ip.map(|ip| format!(" at {ip}")).unwrap_or_default();
            let names = [
                format!("  +{:#04x}", at.offset),
                at.data.to_string(),
                format!("{}{ip}", at.function),
            ];
            row(&at.accesses, &at.cpus, names);
        }
    }
    titled(
        "Contended cache lines",
        report.contended_lines.len(),
        limit,
        table,
    )
}

fn fetch_view(report: &MemoryReport, limit: usize) -> Option<(String, Table)> {
    let misses = ["Op cache", "L1i", "L2", "L3", "L1 TLB", "L2 TLB"];
    let numbers = ["Fetches", "Aborted"]
        .into_iter()
        .chain(misses)
        .chain(LATENCY);
    let mut table = columns(numbers, ["Function"]);
    for Keyed { key, sums: of } in report.fetches.iter().take(limit) {
        let counts = [
            Some(of.samples),
            Some(of.aborted),
            of.op_cache_misses,
            of.icache_misses,
            of.l2_misses,
            of.l3_misses,
            Some(of.l1_tlb_misses),
            Some(of.l2_tlb_misses),
        ];
        let counts = counts.map(|known| known.map_or("-".into(), count));
        table.row(
            counts
                .into_iter()
                .chain(percentiles(&of.latency))
                .chain([key.to_string()]),
        );
    }
    titled(
        "Instruction fetches and their misses",
        report.fetches.len(),
        limit,
        table,
    )
}

fn columns<'t>(
    numbers: impl Iterator<Item = &'t str>,
    names: impl IntoIterator<Item = &'t str>,
) -> Table {
    let names = names.into_iter().map(|title| (title, Align::Left));
    Table::new(numbers.map(|title| (title, Align::Right)).chain(names))
}

fn titled(title: &str, rows: usize, limit: usize, table: Table) -> Option<(String, Table)> {
    let title = match rows > limit {
        true => format!("{title} (the first {limit} of {})", Grouped(rows as u64)),
        false => title.to_owned(),
    };
    (rows > 0).then_some((title, table))
}

/// The cells under [`LATENCY`].
fn percentiles(latencies: &Latencies) -> [String; 4] {
    match latencies.summary() {
        Some(of) => [of.p50, of.p90, of.p99, of.max].map(|cycles| cycles.to_string()),
        None => ["-"; 4].map(String::from),
    }
}

fn count(number: u64) -> String {
    Grouped(number).to_string()
}

fn share(part: u64, whole: u64) -> String {
    match part {
        0 => "-".into(),
        _ => format!("{:.2}%", percent(part, whole)),
    }
}

impl Display for SymbolLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.symbol.as_deref(), self.dso.as_deref().map(file_name)) {
            (Some(symbol), Some(file)) => write!(f, "{symbol} ({file})"),
            (Some(name), None) | (None, Some(name)) => f.write_str(name),
            (None, None) => f.write_str(UNKNOWN),
        }
    }
}

impl Display for ProcessAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.addr.fmt(f)?;
        self.pid.map_or(Ok(()), |pid| write!(f, " in {}", pid.0))
    }
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.level, self.missed) {
            (Some(level), _) if self.remote == Some(true) => write!(f, "remote {level}"),
            (Some(level), _) => level.fmt(f),
            (None, Some(level)) => write!(f, "{level} miss"),
            (None, None) => f.write_str(UNKNOWN),
        }
    }
}

impl Display for Numa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.locality {
            Locality::OwnCache => "own cache",
            Locality::Local => "local node",
            Locality::Remote => "remote node",
            Locality::Unknown => UNKNOWN,
        })?;
        self.node
            .map_or(Ok(()), |node| write!(f, ", from node {node}"))
    }
}
