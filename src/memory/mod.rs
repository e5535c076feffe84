//! One limit for the whole process. Whatever traffic can make grow has an entry in [`limits`],
//! and holds a [`Lease`] on the bytes that it uses.

mod lease;
pub mod limits;
mod pool;
#[cfg(test)]
mod reference;

pub use self::lease::{DEFAULT_LIMIT, Lease, MIB, Memory};
pub use self::limits::Limit;
