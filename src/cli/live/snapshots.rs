//! Gathers the figures of a live run, for the page and the metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::observer::Observer;
use crate::capture::Recorder;
use crate::cli::console::Console;
use crate::lookup;
use crate::proxy::Proxy;
use crate::report::Reporter;
use crate::report::metrics::{Losses, Snapshot};

/// Each call reads the figures so far.
pub fn of(
    proxy: &Proxy,
    observer: Observer,
    reporter: Arc<Reporter>,
    lookups: &lookup::Service,
    console: Console,
) -> impl Fn() -> Snapshot + use<> {
    let (counters, backlog) = (proxy.counters(), Arc::clone(&lookups.backlog));
    move || {
        let recorder = observer.mirrors.recorder.as_ref();
        Snapshot {
            stats: backlog.added_to(observer.analyzer.stats()),
            tally: reporter.tally(),
            losses: Losses {
                refused_connections: counters.refused.load(Relaxed),
                failed_dials: counters.failed_dials.load(Relaxed),
                failed_accepts: counters.failed_accepts.load(Relaxed),
                dropped_reports: console.out.dropped(),
                dropped_log_lines: console.err.dropped(),
                dropped_capture_bytes: recorder.map_or(0, Recorder::dropped_bytes),
            },
        }
    }
}
