//! `natsleuth explain`: rules and errors, by name, by code or by a pasted text.

mod entry;

pub use self::entry::Entry;
