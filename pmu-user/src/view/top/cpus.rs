//! The panel of CPUs.

use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::analysis::{CpuActivity, CpuHistory, CpuInterval};
use crate::machine::Cpu;

/// The most lines that the panel takes while it can still number its CPUs.
const LINES: usize = 4;

/// A bar as high as `value` is of `peak`.
pub fn bar(value: f64, peak: f64) -> &'static str {
    let bars = ["▁", "▂", "▃", "▄", "▅", "▆", "▇"];
    bars[((value / peak * 6.0).round() as usize).min(6)]
}

/// Such as `3 of 4 online`.
pub fn online(history: &CpuHistory) -> String {
    let online = history
        .0
        .values()
        .filter(|activity| !activity.offline)
        .count();
    format!("{online} of {} online", history.0.len())
}

/// Shows as much history as fits. With very many CPUs, each is one cell.
pub fn lines(history: &CpuHistory, width: usize) -> Vec<Line<'static>> {
    let digits = history
        .0
        .keys()
        .last()
        .map_or(1, |cpu| cpu.to_string().len());
    let across = history
        .0
        .len()
        .div_ceil(LINES)
        .max(history.0.len().min(2))
        .max(1);
    let depth = ((width + 2) / across)
        .saturating_sub(digits + 3)
        .min(CpuHistory::INTERVALS);
    let intervals = history.0.values().flat_map(|activity| &activity.past);
    let peak = intervals
        .map(|interval| interval.samples)
        .max()
        .unwrap_or(0);
    let cell = |activity: &CpuActivity, age: usize| match activity.past.iter().nth_back(age) {
        None => "·".dark_gray(),
        Some(CpuInterval { gap: true, .. }) => "!".yellow().bold(),
        Some(CpuInterval { offline: true, .. }) => "×".red(),
        Some(CpuInterval { samples: 0, .. }) => "▁".dark_gray(),
        Some(interval) => bar(interval.samples as f64, peak as f64).green(),
    };
    let cpus: Vec<_> = history.0.iter().collect();
    if depth == 0 {
        let line =
            |cpus: &[(&Cpu, &CpuActivity)]| cpus.iter().map(|(_, cpu)| cell(cpu, 0)).collect();
        return cpus.chunks(width.max(1)).map(line).collect();
    }
    let numbered = |(cpu, activity): &(&Cpu, &CpuActivity)| {
        let number = format!("{:>digits$} ", cpu.0);
        let number = if activity.offline {
            number.red().bold()
        } else {
            number.bold()
        };
        let cells = (0..depth).rev().map(|age| cell(activity, age));
        [number]
            .into_iter()
            .chain(cells)
            .chain(["  ".into()])
            .collect::<Vec<_>>()
    };
    let lines = cpus.chunks(across);
    lines
        .map(|cpus| cpus.iter().flat_map(numbered).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CpuChange, CpuState, Header, Record, Time};

    fn history(cpus: &str) -> CpuHistory {
        let mut header = Header::default();
        header.host.topology.online = cpus.parse().unwrap();
        CpuHistory::new(&header)
    }

    /// A CPU's absence stays in view after it has returned, even if it was brief.
    #[test]
    fn a_cpu_leaves_and_returns() {
        use CpuState::{Offline, Online};
        let mut history = history("0-1");
        for states in [&[][..], &[Offline], &[Online], &[], &[Offline, Online], &[]] {
            for &state in states {
                let (time, cpu) = (Time(1), Cpu(1));
                history.add(&Record::Cpu(CpuChange { time, cpu, state }));
            }
            history.advance(1);
        }
        assert_eq!(
            lines(&history, 18)[0].to_string().trim(),
            "0 ▁▁▁▁▁▁  1 ▁××▁×▁"
        );
    }

    /// Each of 512 CPUs has a cell.
    #[test]
    fn many_cpus_fit() {
        let mut history = history("0-511");
        history.advance(1);
        let widths: Vec<_> = lines(&history, 128).iter().map(Line::width).collect();
        assert_eq!(widths, [128; 4]);
    }
}
