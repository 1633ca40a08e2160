//! The memory views as tables, for a terminal or a page.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::tally::Accesses;
use super::{Level, Locality, MemoryReport, Numa, Row};
use crate::machine::{Cpu, CpuSet};
use crate::view::profile::percent;
use crate::view::{Align, Grouped, Table, UNKNOWN};

const LATENCY: [&str; 4] = ["p50", "p90", "p99", "Max"];

impl MemoryReport {
    /// What the tables are made of.
    pub fn summary(&self) -> String {
        let Accesses {
            samples,
            loads,
            stores,
            ..
        } = self.total;
        let fetches = self.fetches.iter().map(|row| row.sums.samples).sum();
        let [samples, loads, stores, fetches, other] =
            [samples, loads, stores, fetches, self.other_samples].map(Grouped);
        let mut text = format!(
            "{samples} memory accesses ({loads} loads, {stores} stores), {fetches} instruction \
             fetches and {other} other samples. Latencies are in cycles."
        );
        if self.forgotten_samples > 0 {
            let forgotten = Grouped(self.forgotten_samples);
            text += &format!(" Pages and lines lack up to {forgotten} samples of rare addresses.");
        }
        text
    }

    /// Each view that has rows, with its title and at most `limit` of them.
    pub fn tables(&self, limit: usize) -> Vec<(String, Table)> {
        let all = usize::MAX;
        let views = [
            self.view("By level", "Level", &self.levels, all),
            self.view("By NUMA locality", "Served by", &self.numa, all),
            self.view("By function", "Function", &self.functions, limit),
            self.view("By variable or mapping", "Data", &self.data, limit),
            self.view("By page", "Page", &self.pages, limit),
            self.contention(limit),
            self.fetch_view(limit),
        ];
        views.into_iter().flatten().collect()
    }

    fn view(
        &self,
        title: &str,
        key: &str,
        rows: &[Row<impl Display>],
        limit: usize,
    ) -> Option<(String, Table)> {
        let numbers = ["Wait", "Share", "Samples", "Loads", "Stores"]
            .into_iter()
            .chain(LATENCY);
        let mut table = columns(numbers, [key]);
        let (all_cycles, all_samples) = self.total.cost();
        for Row { key, sums } in rows.iter().take(limit) {
            let shares = [
                share(sums.latency.total(), all_cycles),
                share(sums.samples, all_samples),
            ];
            let counts = [sums.samples, sums.loads, sums.stores].map(count);
            let numbers = shares.into_iter().chain(counts).chain(sums.latency.cells());
            table.row(numbers.chain([key.to_string()]));
        }
        titled(title, rows.len(), limit, table)
    }

    /// Each line, and under it each offset with the instruction that touches it.
    fn contention(&self, limit: usize) -> Option<(String, Table)> {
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
                    .chain(of.latency.cells())
                    .chain([cpus])
                    .chain(names),
            );
        };
        for line in self.contended_lines.iter().take(limit) {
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
            self.contended_lines.len(),
            limit,
            table,
        )
    }

    fn fetch_view(&self, limit: usize) -> Option<(String, Table)> {
        let misses = ["Op cache", "L1i", "L2", "L3", "L1 TLB", "L2 TLB"];
        let numbers = ["Fetches", "Aborted"]
            .into_iter()
            .chain(misses)
            .chain(LATENCY);
        let mut table = columns(numbers, ["Function"]);
        for Row { key, sums: of } in self.fetches.iter().take(limit) {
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
                    .chain(of.latency.cells())
                    .chain([key.to_string()]),
            );
        }
        titled(
            "Instruction fetches and their misses",
            self.fetches.len(),
            limit,
            table,
        )
    }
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

fn count(number: u64) -> String {
    Grouped(number).to_string()
}

fn share(part: u64, whole: u64) -> String {
    match part {
        0 => "-".into(),
        _ => format!("{:.2}%", percent(part, whole)),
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
