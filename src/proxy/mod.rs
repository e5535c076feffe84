//! Listens, dials and forwards. It tells an [`Observer`] what passes, and knows
//! nothing of JetStream or of rules.

mod clock;
mod config;
mod connection;
mod dial;
mod failures;
mod flow;
mod hider;
mod idle;
mod info;
mod protocol;
mod proxy_header;
mod relay;
mod server;
mod silence;
mod stream;
mod tap;
#[cfg(test)]
mod tests;
mod throttle;
mod timed_tap;
mod tls;
mod upstream;

pub use self::clock::Clock;
pub use self::config::{Config, Route};
pub use self::protocol::Protocol;
pub use self::server::Proxy;
pub use self::tap::{Observer, Tap};
pub use self::throttle::Throttle;
pub use self::tls::{Identity, TlsSettings, TowardsClients, TowardsServer};
pub use self::upstream::Upstream;
