//! The flags that every subcommand takes.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Global {
    /// Load the vendor's event tables from here instead of the cache
    #[arg(long, global = true, value_name = "DIR", env = "PMU_EVENTS_DIR")]
    pub events_dir: Option<PathBuf>,
}
