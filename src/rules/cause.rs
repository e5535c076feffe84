//! A rule's causes: one declaration gives both the rows of its page and the values that it reports.

/// A row of a rule's reference page.
pub struct CauseDoc {
    pub id: &'static str,
    /// What happened.
    pub means: &'static str,
    /// What to do about it, in general. A diagnosis says it with names and numbers.
    pub fix: &'static str,
}

/// What a finding takes as its cause. Each rule has a type of its own, which no other rule can name.
pub trait RuleCause: Copy {
    /// As in JSON, `--ignore` and the metrics.
    fn id(self) -> &'static str;
}

/// Declares a rule's private `Cause` enum, and `Cause::DOCS` for its page.
///
/// Each item is a variant with the fields of a [`CauseDoc`]. A row that several rules list is a
/// constant, and is written `Variant { ..CONSTANT }`. A cause that is never reported is dead code.
/// A rule that is a folder declares its causes in a file of their own, and begins with `pub(super),`.
macro_rules! causes {
    ($visibility:vis $(,)? $($variant:ident { $($doc:tt)* }),+ $(,)?) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[allow(clippy::enum_variant_names, reason = "variants are named after their public ids")]
        $visibility enum Cause {
            $($variant),+
        }

        impl Cause {
            $visibility const DOCS: &[$crate::rules::CauseDoc] = &[$($crate::rules::CauseDoc { $($doc)* }),+];
        }

        impl $crate::rules::RuleCause for Cause {
            fn id(self) -> &'static str {
                Self::DOCS[self as usize].id
            }
        }
    };
}

pub(super) use causes;

/// The tests of the outputs make findings without a rule.
#[cfg(test)]
impl RuleCause for &'static str {
    fn id(self) -> &'static str {
        self
    }
}
