//! `pmu serve`: counts for Prometheus.

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Method, Request, Response, Server};
use tokio::sync::mpsc;

use super::counting::{CountArgs, Counting, after_delay};
use super::global::Global;
use super::stderr::notice;
use super::target::{StopSignals, block_on};
use crate::capture::count::{Counters, Snapshot, Totals};
use crate::capture::target::CommandExit;
use crate::view::prometheus::Exposition;

/// How many answers may be on their way at once. A client that does not read keeps one.
const WRITERS: usize = 16;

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
            let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;
            notice(format_args!("serving http://{address}/metrics"));
            let serve = async {
                after_delay(&attached, &mut counters).await?;
                answer(server, &counting, &mut counters).await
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

/// Answers requests until the server fails.
async fn answer(server: Server, counting: &Counting, counters: &mut Counters) -> Result<()> {
    let (sender, mut requests) = mpsc::channel(1);
    std::thread::Builder::new()
        .spawn(move || while sender.blocking_send(server.recv()).is_ok() {})?;
    let writers = Arc::new(tokio::sync::Semaphore::new(WRITERS));
    let (exposition, mut previous) = (Exposition::new(), Snapshot::default());
    let content_type = Header::from_bytes("Content-Type", Exposition::CONTENT_TYPE);
    let content_type = content_type.map_err(|()| anyhow!("the content type is not ASCII"))?;
    while let Some(request) = requests.recv().await {
        let request: Request = request.context("cannot accept connections")?;
        let permit = Arc::clone(&writers).acquire_owned().await?;
        let response = match (request.method(), request.url().split('?').next()) {
            (Method::Get | Method::Head, Some("/metrics")) => {
                counters.take_diagnostics().into_iter().for_each(notice);
                let now = counters.read()?;
                let totals = Totals::new(&now.since(&previous), counting.aggregation);
                exposition.add(&totals);
                exposition.set_metrics(&counting.metrics.read(&totals));
                previous = now;
                Response::from_string(exposition.text()?).with_header(content_type.clone())
            }
            _ => Response::from_string("only GET /metrics is served\n").with_status_code(404),
        };
        // A client that has gone, or that gets no thread, can ask again.
        let _ =
            std::thread::Builder::new().spawn(move || drop((request.respond(response), permit)));
    }
    Ok(())
}
