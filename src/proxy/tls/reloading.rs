//! A value built from files, and built again when they change.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

type Build<T> = dyn Fn() -> Result<T> + Send + Sync;

pub struct Reloading<T>(Arc<Inner<T>>);

struct Inner<T> {
    files: Vec<PathBuf>,
    build: Box<Build<T>>,
    latest: Mutex<Latest<T>>,
}

struct Latest<T> {
    /// The files as they were last tried. Times and sizes miss a quick renewal; contents do not.
    contents: Vec<Option<Vec<u8>>>,
    value: Arc<T>,
}

impl<T: Send + Sync + 'static> Reloading<T> {
    pub fn load(
        files: Vec<PathBuf>,
        build: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let latest = Latest { contents: contents(&files), value: Arc::new(build()?) };
        Ok(Self(Arc::new(Inner { files, build: Box::new(build), latest: Mutex::new(latest) })))
    }

    /// The value for the files as they are now, or the last good one.
    pub async fn current(&self) -> Arc<T> {
        let inner = self.0.clone();
        // A slow disk must not hold up a thread that forwards.
        let renewed = spawn_blocking(move || inner.renew()).await;
        renewed.unwrap_or_else(|_| self.0.latest.lock().value.clone())
    }
}

impl<T> Inner<T> {
    fn renew(&self) -> Arc<T> {
        let mut latest = self.latest.lock();
        let contents = contents(&self.files);
        if contents != latest.contents {
            latest.contents = contents;
            match (self.build)() {
                Ok(value) => {
                    latest.value = Arc::new(value);
                    tracing::info!("loaded renewed certificates");
                }
                Err(error) => tracing::warn!("keeping the previous certificates: {error:#}"),
            }
        }
        latest.value.clone()
    }
}

fn contents(files: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    files.iter().map(|file| fs::read(file).ok()).collect()
}
