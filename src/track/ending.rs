//! How connections end.

/// How one side ended its part of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It will send no more, but may still read.
    Fin,
    Reset,
}
