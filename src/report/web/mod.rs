//! The live page with its API, and the same page as one file.

mod entry;
mod events;
mod guard;
mod history;
mod overview;
mod page;
mod routes;
mod server;
mod source;
mod standalone;

pub use self::guard::{Guard, is_loopback};
pub use self::history::{History, Kept};
pub use self::server::serve;
pub use self::source::{Notices, Source};
pub use self::standalone::report;
