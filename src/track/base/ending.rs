//! How connections end.

use crate::time::Time;
use crate::wire::Side;

/// How one side ended its part of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It will send no more, but may still read.
    Fin,
    Reset,
}

/// The first close on a connection, which is the one that says who ended it.
#[derive(Clone, Copy, Debug)]
pub struct Close {
    pub at: Time,
    pub by: Side,
    pub how: Ending,
}
