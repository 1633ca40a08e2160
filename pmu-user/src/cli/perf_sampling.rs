//! perf's lesser flags for sampling, which the help only names.

use super::level::LevelArgs;
use crate::capture::sample::Sampling;

#[derive(clap::Args)]
pub struct PerfSamplingArgs {
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long, alias = "per-thread", hide = true)]
    no_inherit: bool,
    /// Refuse a frequency above the kernel's limit
    #[arg(long, hide = true)]
    strict_freq: bool,
    /// Write each sample's CPU where perf reads it too
    #[arg(long, hide = true)]
    sample_cpu: bool,
    #[command(flatten)]
    level: LevelArgs,
}

impl PerfSamplingArgs {
    pub fn apply(&self, mut sampling: Sampling) -> Sampling {
        sampling.target.no_inherit = self.no_inherit;
        sampling.strict_frequency = self.strict_freq;
        sampling.sample_cpu = self.sample_cpu;
        sampling.level = self.level.level();
        sampling
    }
}
