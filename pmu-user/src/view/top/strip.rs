//! The strip of CPUs: how busy each has been, and when it was away.

use std::collections::{BTreeMap, VecDeque};

use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::machine::Cpu;
use crate::record::{CpuState, Header, Record};

/// The refreshes that a CPU remembers.
const HISTORY: usize = 40;
/// The most lines that the strip takes while it can still number its CPUs.
const LINES: usize = 4;

/// One CPU during one refresh interval.
#[derive(Clone, Copy, Debug, Default)]
struct Moment {
    samples: u64,
    offline: bool,
    gap: bool,
}

#[derive(Clone, Debug, Default)]
struct Tile {
    offline: bool,
    now: Moment,
    /// Oldest first.
    past: VecDeque<Moment>,
}

/// The recent history of every CPU.
#[derive(Clone, Debug, Default)]
pub struct Strip(BTreeMap<Cpu, Tile>);

/// A bar as high as `value` is of `peak`.
pub fn bar(value: f64, peak: f64) -> &'static str {
    let bars = ["▁", "▂", "▃", "▄", "▅", "▆", "▇"];
    bars[((value / peak * 6.0).round() as usize).min(6)]
}

impl Strip {
    pub fn new(header: &Header) -> Self {
        let online = header.host.topology.online.iter();
        Self(online.map(|cpu| (cpu, Tile::default())).collect())
    }

    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => {
                if let Some(cpu) = sample.cpu {
                    self.0.entry(cpu).or_default().now.samples += 1;
                }
            }
            Record::Cpu(change) => {
                let tile = self.0.entry(change.cpu).or_default();
                tile.offline = change.state == CpuState::Offline;
                tile.now.offline |= tile.offline;
            }
            Record::Gap(gap) => self.0.entry(gap.cpu).or_default().now.gap = true,
            _ => {}
        }
    }

    /// Ends a refresh interval. One that ran late must not look busier, so counts become rates.
    pub fn advance(&mut self, nanoseconds: u64) {
        for tile in self.0.values_mut() {
            if tile.past.len() == HISTORY {
                tile.past.pop_front();
            }
            let scaled = tile.now.samples.saturating_mul(1_000_000_000);
            tile.now.samples = scaled.div_ceil(nanoseconds.max(1));
            tile.past.push_back(std::mem::take(&mut tile.now));
            tile.now.offline = tile.offline;
        }
    }

    /// Such as `3 of 4 online`.
    pub fn census(&self) -> String {
        let online = self.0.values().filter(|tile| !tile.offline).count();
        format!("{online} of {} online", self.0.len())
    }

    /// Shows as much history as fits. With very many CPUs, each is one cell.
    pub fn lines(&self, width: usize) -> Vec<Line<'static>> {
        let digits = self.0.keys().last().map_or(1, |cpu| cpu.to_string().len());
        let across = self.0.len().div_ceil(LINES).max(self.0.len().min(2)).max(1);
        let depth = ((width + 2) / across)
            .saturating_sub(digits + 3)
            .min(HISTORY);
        let moments = self.0.values().flat_map(|tile| &tile.past);
        let peak = moments.map(|moment| moment.samples).max().unwrap_or(0);
        let cell = |tile: &Tile, age: usize| match tile.past.iter().nth_back(age) {
            None => "·".dark_gray(),
            Some(Moment { gap: true, .. }) => "!".yellow().bold(),
            Some(Moment { offline: true, .. }) => "×".red(),
            Some(Moment { samples: 0, .. }) => "▁".dark_gray(),
            Some(moment) => bar(moment.samples as f64, peak as f64).green(),
        };
        let tiles: Vec<_> = self.0.iter().collect();
        if depth == 0 {
            let line = |tiles: &[(&Cpu, &Tile)]| tiles.iter().map(|(_, t)| cell(t, 0)).collect();
            return tiles.chunks(width.max(1)).map(line).collect();
        }
        let numbered = |(cpu, tile): &(&Cpu, &Tile)| {
            let number = format!("{:>digits$} ", cpu.0);
            let number = if tile.offline {
                number.red().bold()
            } else {
                number.bold()
            };
            let cells = (0..depth).rev().map(|age| cell(tile, age));
            [number]
                .into_iter()
                .chain(cells)
                .chain(["  ".into()])
                .collect::<Vec<_>>()
        };
        let lines = tiles.chunks(across);
        lines
            .map(|tiles| tiles.iter().flat_map(numbered).collect())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CpuChange, Time};

    fn strip(cpus: &str) -> Strip {
        let mut header = Header::default();
        header.host.topology.online = cpus.parse().unwrap();
        Strip::new(&header)
    }

    /// A CPU's absence stays in view after it has returned, even if it was brief.
    #[test]
    fn a_cpu_leaves_and_returns() {
        use CpuState::{Offline, Online};
        let mut strip = strip("0-1");
        for states in [&[][..], &[Offline], &[Online], &[], &[Offline, Online], &[]] {
            for &state in states {
                let (time, cpu) = (Time(1), Cpu(1));
                strip.add(&Record::Cpu(CpuChange { time, cpu, state }));
            }
            strip.advance(1);
        }
        assert_eq!(strip.lines(18)[0].to_string().trim(), "0 ▁▁▁▁▁▁  1 ▁××▁×▁");
    }

    /// Each of 512 CPUs has a cell.
    #[test]
    fn many_cpus_fit() {
        let mut strip = strip("0-511");
        strip.advance(1);
        let widths: Vec<_> = strip.lines(128).iter().map(Line::width).collect();
        assert_eq!(widths, [128; 4]);
    }
}
