//! The causes of `api-error`.

use crate::catalog::Explanation;
use crate::rules::RuleCause;

/// The page refers to the catalogue for its causes, and has no rows.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Catalogued(&'static Explanation),
    UnknownCode,
}

impl RuleCause for Cause {
    fn id(self) -> &'static str {
        match self {
            Self::Catalogued(entry) => &entry.name,
            Self::UnknownCode => "unknown-code",
        }
    }
}
