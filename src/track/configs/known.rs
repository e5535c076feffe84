//! A description of a stream or a consumer, with where and when it was learnt.

use std::sync::Arc;

use crate::time::Time;
use crate::track::base::client::Client;

#[derive(Clone, Debug)]
pub enum Source {
    /// A reply to this client.
    Reply(Arc<Client>),
    /// `assumed` when it is not certain that the lookup is in the client's account.
    Lookup { assumed: bool },
    /// A file supplied on the command line.
    File,
}

/// A stream or a consumer as it was last described.
#[derive(Debug)]
pub struct Known<T> {
    pub info: Arc<T>,
    pub source: Source,
    pub seen: Time,
    /// When it was last seen being created, updated or deleted.
    pub changed: Option<Time>,
    /// Its server has restarted since, and may have lost it.
    pub is_before_restart: bool,
}

impl<T> Clone for Known<T> {
    fn clone(&self) -> Self {
        Self { info: Arc::clone(&self.info), source: self.source.clone(), ..*self }
    }
}

impl<T> Known<T> {
    /// The client whose request it answered.
    pub fn asker(&self) -> Option<&Arc<Client>> {
        match &self.source {
            Source::Reply(client) => Some(client),
            _ => None,
        }
    }
}
