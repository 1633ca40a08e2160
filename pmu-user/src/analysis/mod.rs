//! Records to answers. It does no I/O of its own, and serves live and recorded data alike.

pub mod annotation;
pub mod branches;
mod breakdown;
mod call_tree;
pub mod calls;
mod caveats;
pub mod chains;
mod command_lines;
mod cpu_history;
pub mod diff;
#[cfg(test)]
pub mod fixture;
mod interval;
mod inventory;
pub mod memory;
pub mod metric;
mod path_suffixes;
mod paused;
pub mod profile;
mod ranking;
pub mod ratio;
mod report;
mod row_sums;
pub mod slice;
mod timeline;
pub mod topdown;
mod truncated;
mod uncore;
pub mod wall_clock;
mod window;
mod workers;

pub use breakdown::{Breakdown, Share, regroup};
pub use call_tree::{CallTree, NodeKind, Order};
pub use caveats::{Caveats, multiplexed};
pub use chains::Chain;
pub use cpu_history::{CpuActivity, CpuHistory, CpuInterval};
pub use inventory::Inventory;
pub use ranking::{Call, Column, Ranking, Row};
pub use report::{Analyzer, Report, Wanted};
pub use timeline::Timeline;
pub use window::{TopScreen, UncoreRate, Window};
pub use workers::{Worker, Workers, workers_for};
