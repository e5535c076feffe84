//! How a connection fares: its login, its pings, its pace, the server's `-ERR`s, and its end.

pub mod churn;
pub mod event;
pub mod keepalive;
pub mod reader;
