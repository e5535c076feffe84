//! The wiring of a live run: sockets to the analyzer, and the analyzer to its outputs.

mod observer;
mod outputs;
mod reload;

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use self::observer::Observer;
pub use self::outputs::{Origin, OutputFlags, Outputs};
use super::bus_flags::ReportToFlags;
use super::console::Console;
use super::relay_flags::RelayFlags;
use crate::analyzer::Totals;
use crate::collect::Reporting;
use crate::proxy::{Clock, Proxy, Route};
use crate::report::metrics::Losses;

const TICK: Duration = Duration::from_millis(25);

/// The flags that `proxy` and `run` share.
#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    relay: RelayFlags,
    #[command(flatten)]
    pub outputs: OutputFlags,
    #[command(flatten)]
    report_to: ReportToFlags,
}

/// A proxy whose ports are bound.
pub struct Live {
    pub proxy: Proxy,
    pub outputs: Outputs,
    /// What forwarding itself takes for a connection.
    relay_weight: usize,
    clock: Clock,
}

impl Live {
    pub async fn start(
        flags: LiveFlags,
        default_listen: SocketAddr,
        least_drain: Duration,
        console: &Console,
    ) -> anyhow::Result<Self> {
        let bus = flags.report_to.bus()?;
        let mut config = flags.relay.config(default_listen)?;
        config.drain = config.drain.max(least_drain);
        let relay_weight = config.connection_weight();
        let proxy = Proxy::bind(config).await?;

        let clock = Clock::start();
        let mut outputs = Outputs::start(flags.outputs, Origin::Proxy(clock), console)?;
        let (instance, memory) = (outputs.instance.clone(), &outputs.memory);
        let reporting = bus.map(|(bus, key)| Reporting::start(bus, instance, key, memory, clock));
        outputs.mirrors.reporting = reporting.transpose()?;

        let (counters, reporting) = (proxy.counters(), outputs.mirrors.reporting.clone());
        let losses = move || Losses {
            refused_connections: counters.refused.load(Relaxed),
            failed_dials: counters.failed_dials.load(Relaxed),
            failed_accepts: counters.failed_accepts.load(Relaxed),
            unreported_bytes: reporting.as_ref().map_or(0, Reporting::dropped_bytes),
            ..Losses::default()
        };
        outputs.show(proxy.routes().first().map(|route| route.listen), losses, console)?;
        proxy.routes().iter().for_each(|route| announce(route, console));
        Ok(Self { proxy, outputs, relay_weight, clock })
    }

    /// Forwards until `stop`, then settles the open findings and prints the summary.
    pub async fn serve(self, stop: CancellationToken, console: &Console) -> anyhow::Result<Totals> {
        let Self { proxy, outputs, relay_weight, clock } = self;
        let (analyzer, reporter) = (outputs.analyzer.clone(), outputs.reporter.clone());
        let (mirrors, memory) = (outputs.mirrors.clone(), outputs.memory.clone());
        let observer = Observer { analyzer: analyzer.clone(), mirrors, memory, relay_weight };
        let forwarding = async {
            tokio::select! {
                () = proxy.serve(observer, clock, stop) => {}
                () = every(TICK, async || {
                    // This task also accepts connections, which a backlog must not hold up.
                    let now = clock.now();
                    while analyzer.step(now) {
                        tokio::task::yield_now().await;
                    }
                    reporter.tick(clock.now());
                }) => {}
            }
        };
        outputs.serve(forwarding, console).await
    }
}

fn announce(route: &Route, console: &Console) {
    let protocol = route.protocol.to_string().to_lowercase();
    let upstreams: Vec<_> = route.upstreams.iter().map(ToString::to_string).collect();
    let (listen, upstreams) = (route.listen, upstreams.join(", "));
    console.err.send(&format!("{protocol}: listening on {listen}, forwarding to {upstreams}\n"));
}

async fn every(period: Duration, mut act: impl AsyncFnMut()) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        act().await;
    }
}
