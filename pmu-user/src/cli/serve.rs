//! `pmu serve`: counts for Prometheus.

use std::net::TcpListener;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::backlog::Backlog;
use super::counting::{CountArgs, Counting, after_delay};
use super::global::Global;
use super::metrics_server::{self, Scrape};
use super::signals::{StopSignals, watch_command};
use super::stderr::notice;
use super::target::block_on;
use crate::capture::count::{Counters, Snapshot, Totals};
use crate::capture::target::CommandExit;
use crate::view::prometheus::Exposition;

/// Offer counts to Prometheus
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sudo pmu serve -A -e cycles,instructions        a series for each CPU, on loopback
  sudo pmu serve -G system.slice/db.service       perf's default events for one cgroup
  sudo pmu serve --per-socket -e uncore_imc/cas_count_read/ --listen 0.0.0.0:9477")]
pub struct Args {
    /// Listen on this address and port. There is no TLS and no authentication
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9477")]
    listen: String,
    #[command(flatten)]
    count: CountArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let counting = self.count.prepare(global, false)?;
        let listener = TcpListener::bind(self.listen.trim()).with_context(|| {
            format!(
                "cannot listen on {}; give --listen a free HOST:PORT",
                self.listen
            )
        })?;
        let address = listener.local_addr()?;
        block_on(async {
            let mut signals = StopSignals::catch()?;
            let (attached, mut counters) = counting.start()?;
            watch_command(attached.command_handle());
            let (scrapes, backlog) = (metrics_server::start(listener)?, Backlog::begin());
            notice(format_args!("serving http://{address}/metrics"));
            let serve = async {
                after_delay(&attached, &mut counters).await?;
                answer(scrapes, &counting, &mut counters, &backlog).await
            };
            tokio::select! {
                () = signals.received() => {}
                ended = attached.ended() => ended?,
                failed = serve => failed?,
            }
            Ok(CommandExit::exit_code(attached.finish()?))
        })
    }
}

/// Reads the counters for each scrape, or once for all that wait together.
async fn answer(
    mut scrapes: mpsc::Receiver<Scrape>,
    counting: &Counting,
    counters: &mut Counters,
    backlog: &Backlog,
) -> Result<()> {
    let (exposition, mut previous) = (Exposition::new(), Snapshot::default());
    let mut waiting = Vec::new();
    while scrapes.recv_many(&mut waiting, usize::MAX).await > 0 {
        counters.take_diagnostics().into_iter().for_each(notice);
        backlog.flush();
        let now = counters.read()?;
        let totals = Totals::new(&now.since(&previous), counting.aggregation);
        exposition.add(&totals);
        exposition.set_metrics(&counting.metrics.read(&totals));
        previous = now;
        let page = exposition.text()?;
        for scrape in waiting.drain(..) {
            // A client that has gone can ask again.
            let _ = scrape.send(page.clone());
        }
    }
    Ok(())
}
