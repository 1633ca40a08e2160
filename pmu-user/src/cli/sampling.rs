//! The flags that say what to sample.

use anyhow::{Context, bail, ensure};
use pmu_common::memory::Ops;
use pmu_common::ring::MAX_USER_STACK;

use super::filter::FilterArgs;
use super::global::Global;
use super::perf_sampling::PerfSamplingArgs;
use super::target::TargetArgs;
use crate::capture::sample::{CallGraph, Sampling};
use crate::event::Rate;

const LARGEST_RING: usize = 1 << 30;

#[derive(clap::Args)]
pub struct SamplingArgs {
    #[command(flatten)]
    filters: FilterArgs,
    /// Sample these events, in perf's syntax [default: cycles:P; branches with -b; cpu-clock without a PMU]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Sample each event of these metrics, or of NAME=FORMULA, to have them by function
    #[arg(short = 'M', long, value_name = "METRICS")]
    metrics: Vec<String>,
    /// Read these counters with every sample, from any PMU
    #[arg(long, value_name = "EVENTS")]
    read: Vec<String>,
    /// Sample this many times a second, or `max` [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, conflicts_with = "count")]
    freq: Option<u64>,
    /// Sample once in this many events
    #[arg(short, long, value_name = "PERIOD", value_parser = positive)]
    count: Option<u64>,
    /// Add the kernel and user stacks, whole, with or without frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// `dwarf` is -g; `fp` only follows frame pointers; `dwarf,BYTES` stores copies of the stack
    #[arg(long, value_name = "METHOD", value_parser = call_graph)]
    call_graph: Option<CallGraph>,
    /// Also sample where threads wait, for how long, and who wakes them. It implies -g
    #[arg(long)]
    off_cpu: bool,
    /// Add data addresses
    #[arg(short, long)]
    data: bool,
    /// Sample loads and stores, with this CPU's event for that: IBS or PEBS
    #[arg(long)]
    mem: bool,
    /// Keep only loads, or only stores
    #[arg(long, value_name = "OP", value_enum, ignore_case = true)]
    mem_op: Option<MemOp>,
    /// Keep only accesses that waited at least this many cycles
    #[arg(long, value_name = "CYCLES")]
    min_latency: Option<u64>,
    /// The size of each CPU's ring: pages, or bytes with B, K, M or G [default: up to 8M, or 16M with -g]
    #[arg(short, long, value_name = "SIZE", value_parser = ring_size)]
    mmap_pages: Option<usize>,
    /// Stop after this many samples
    #[arg(long, value_name = "N", value_parser = positive)]
    max_samples: Option<u64>,
    /// Add a record each time that a thread gets a CPU or leaves it
    #[arg(long)]
    switch_events: bool,
    /// Load no BPF program, and take samples from the kernel's own ring
    #[arg(long)]
    no_bpf: bool,
    /// perf's ways of asking for the time and period
    #[arg(
        short = 'T',
        long = "timestamp",
        short_alias = 'P',
        alias = "period",
        hide = true
    )]
    _always: bool,
    /// perf's way of choosing the clock, which is always CLOCK_MONOTONIC
    #[arg(short = 'k', long = "clockid", value_name = "CLOCK", value_parser = monotonic, hide = true)]
    _clock: Option<()>,
    /// perf's ways of asking `record` to keep no copies of binaries
    #[arg(
        short = 'N',
        long,
        short_alias = 'B',
        alias = "no-buildid",
        hide = true
    )]
    pub no_buildid_cache: bool,
    #[command(flatten)]
    perfs: PerfSamplingArgs,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MemOp {
    Load,
    Store,
}

impl SamplingArgs {
    pub fn sampling(&self, global: &Global) -> Sampling {
        let plain_stacks = if self.stacks || self.off_cpu {
            CallGraph::Unwind { inlined: false }
        } else {
            CallGraph::None
        };
        self.perfs.apply(Sampling {
            target: self.target.target(),
            events: self.event.clone(),
            filters: self.filters.0.clone(),
            reads: self.read.clone(),
            metrics: self.metrics.clone(),
            live_coverage: false,
            rate: self
                .count
                .map(Rate::Period)
                .or(self.freq.map(Rate::Frequency)),
            call_graph: self.call_graph.unwrap_or(plain_stacks),
            branches: None,
            data_addresses: self.data,
            off_cpu: self.off_cpu,
            memory: self.mem,
            memory_ops: match self.mem_op {
                Some(MemOp::Load) => Ops::Load,
                Some(MemOp::Store) => Ops::Store,
                None => Ops::Any,
            },
            min_latency: self.min_latency.unwrap_or(0),
            ring_bytes: self.mmap_pages,
            max_samples: self.max_samples,
            switch_events: self.switch_events,
            without_bpf: self.no_bpf,
            command_lines: false,
            events_dir: global.events_dir.clone(),
            ..Sampling::default()
        })
    }
}

fn monotonic(text: &str) -> anyhow::Result<()> {
    let name = text.trim().to_ascii_lowercase();
    let is_monotonic = matches!(
        name.trim_start_matches("clock_"),
        "1" | "mono" | "monotonic"
    );
    anyhow::ensure!(
        is_monotonic,
        "times are always those of CLOCK_MONOTONIC: give 1, or leave it out"
    );
    Ok(())
}

fn positive(text: &str) -> anyhow::Result<u64> {
    Ok(text.trim().parse::<std::num::NonZeroU64>()?.get())
}

fn frequency(text: &str) -> anyhow::Result<u64> {
    if text.trim().eq_ignore_ascii_case("max") {
        return Ok(crate::capture::sample::frequency_limit());
    }
    positive(text)
}

fn call_graph(text: &str) -> anyhow::Result<CallGraph> {
    let text = text.to_ascii_lowercase();
    match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        ["fp"] => Ok(CallGraph::FramePointers),
        ["fp", _] => bail!(
            "pmu takes no depth: a bare walk has up to 127 frames, or kernel.perf_event_max_stack; use fp, or -g for 1,024"
        ),
        ["dwarf"] => Ok(CallGraph::Unwind { inlined: true }),
        ["dwarf", bytes] => {
            let bytes = positive(bytes)?;
            ensure!(
                bytes <= MAX_USER_STACK.into(),
                "a sample holds at most {MAX_USER_STACK} bytes of stack"
            );
            Ok(CallGraph::Dwarf(bytes.next_multiple_of(8) as u32))
        }
        ["lbr", ..] => {
            bail!("pmu takes no call stacks from branch stacks: -g finds whole ones on any CPU")
        }
        _ => bail!("use fp, dwarf or dwarf,BYTES"),
    }
}

/// Rounds up to a power of two, as the kernel demands.
fn ring_size(text: &str) -> anyhow::Result<usize> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let page = rustix::param::page_size();
    let unit = match unit.trim() {
        "" => page,
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => bail!("give a whole number of pages, or of bytes with B, K, M or G"),
    };
    let bytes = (positive(number)? as usize)
        .checked_mul(unit)
        .filter(|&bytes| bytes <= LARGEST_RING);
    Ok(bytes
        .context("a ring holds at most 1G")?
        .next_power_of_two()
        .max(page))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes are pages unless they have a unit, in any letter case, and round up.
    #[test]
    fn ring_sizes_are_read_as_typed() {
        assert_eq!(ring_size("3").unwrap(), 4 * rustix::param::page_size());
        assert_eq!(
            [" 3M", "4 mib", "4096k"].map(|text| ring_size(text).unwrap()),
            [4 << 20; 3]
        );
        assert!(
            ["0", "2G", "M", "1.5M", "99999999999999999G"]
                .iter()
                .all(|text| ring_size(text).is_err())
        );
    }
}
