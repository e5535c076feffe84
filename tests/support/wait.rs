//! Waiting for conditions, so that no test depends on the machine's speed.

use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(10);

/// Blocks the thread until `probe` has a value; `None` if it never does.
pub fn wait_until<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let value = probe();
        if value.is_some() || Instant::now() > deadline {
            return value;
        }
        std::thread::sleep(INTERVAL);
    }
}

/// Like [`wait_until`], but lets the runtime's other tasks, such as a client's, go on.
pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let polling = async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.ok()
}

/// Awaits `future`, and fails the test where it would otherwise hang.
pub async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    let finished = tokio::time::timeout(PATIENCE, future).await;
    finished.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
