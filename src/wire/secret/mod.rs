//! What counts as a secret, for captures and for every output.

mod name;
mod shape;
mod shown;

pub use self::name::{find_named, is_secret_name};
pub use self::shape::{find, is_in};
pub use self::shown::{mask, mask_member, mask_value, masked};
