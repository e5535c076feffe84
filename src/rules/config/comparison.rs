//! A requested configuration beside the stored one.

use jiff::Timestamp;
use serde_json::Value;

use super::defaults::{self, Fields};
use crate::rules::change::shown;
use crate::rules::finding::{FieldRow, Figure, Finding};

pub struct Comparison {
    /// As it was sent.
    request: Fields,
    requested: Fields,
    stored: Option<Fields>,
    /// The fields that the server refuses to change.
    fixed: Vec<&'static str>,
}

impl Comparison {
    pub fn new(
        request: Fields,
        stored: Option<Fields>,
        with_defaults: impl Fn(&Fields) -> Fields,
    ) -> Self {
        Self {
            requested: with_defaults(&request),
            stored: stored.as_ref().map(with_defaults),
            request,
            fixed: Vec::new(),
        }
    }

    /// Sets which fields are fixed, in the order in which the server tests them.
    pub fn fixing(mut self, fixed: impl FnOnce(&Self) -> Vec<&'static str>) -> Self {
        self.fixed = fixed(&self);
        self
    }

    /// Sets the values that take the place of the server's defaults where the request has none.
    pub fn inheriting(mut self, inherited: Fields) -> Self {
        let stated = defaults::stated(&self.request);
        self.requested
            .extend(inherited.into_iter().filter(|(field, _)| !stated.contains_key(field)));
        self
    }

    pub fn is_stored_known(&self) -> bool {
        self.stored.is_some()
    }

    /// For a stored configuration that the server's error has shown to be out of date.
    pub fn forget_stored(&mut self) {
        self.stored = None;
    }

    pub fn stored(&self, field: &str) -> Option<Value> {
        Some(value_of(self.stored.as_ref()?, field, &self.requested))
    }

    pub fn requested(&self, field: &str) -> Value {
        value_of(&self.requested, field, self.stored.as_ref().unwrap_or(&self.request))
    }

    /// Whether the request leaves the field out, or blank.
    pub fn omits(&self, field: &str) -> bool {
        !defaults::stated(&self.request).contains_key(field)
    }

    /// Whether the request says `false` in so many words.
    pub fn turns_off(&self, field: &str) -> bool {
        self.request.get(field) == Some(&Value::Bool(false))
    }

    pub fn differs(&self, field: &str) -> bool {
        let instant = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
        self.stored(field).is_some_and(|stored| {
            let requested = self.requested(field);
            stored != requested
                && instant(&stored).is_none_or(|stored| Some(stored) != instant(&requested))
        })
    }

    /// Whether the stored configuration must be out of date, since it does not differ where the server says.
    pub fn is_contradicted_by(&self, named: Option<&str>) -> bool {
        self.is_stored_known()
            && named.map_or_else(|| self.differences().is_empty(), |field| !self.differs(field))
    }

    pub fn fixed_differences(&self) -> impl Iterator<Item = &'static str> {
        self.fixed.iter().copied().filter(|field| self.differs(field))
    }

    /// Fixed fields first. Last come those that may differ only because another does, or not at all.
    pub fn differences(&self) -> Vec<&str> {
        let all = self
            .requested
            .keys()
            .chain(self.stored.iter().flat_map(Fields::keys))
            .map(String::as_str);
        let mut free: Vec<_> =
            all.filter(|field| !self.fixed.contains(field) && self.differs(field)).collect();

        free.sort_by_cached_key(|field| (self.is_uncertain(field), self.omits(field), *field));
        free.dedup();
        let mut all: Vec<_> =
            self.fixed.iter().copied().filter(|field| self.differs(field)).chain(free).collect();
        all.sort_by_key(|field| self.is_implied(field));
        all
    }

    /// Whether the request leaves the field to the server, whose value for it is not known.
    fn is_uncertain(&self, field: &str) -> bool {
        defaults::UNCERTAIN.contains(&field) && self.omits(field)
    }

    /// Whether the server derives the field from another one that differs.
    fn is_implied(&self, field: &str) -> bool {
        defaults::IMPLIED.iter().any(|(implied, by)| *implied == field && self.differs(by))
    }

    /// The update after which the request would differ in nothing.  The server fills in a null.
    pub fn update(&self) -> Value {
        let value = |field| {
            if self.is_uncertain(field) { Value::Null } else { self.requested(field) }
        };
        self.differences().into_iter().map(|field| (field, value(field))).collect()
    }

    /// Whether the request makes a limit of the stored configuration stricter.
    pub fn lowers(&self, field: &str) -> bool {
        let limit = |value: Value| value.as_u64().unwrap_or(u64::MAX);
        self.stored(field).is_some_and(|stored| limit(self.requested(field)) < limit(stored))
    }

    /// `is 4, and the request has 2`.
    pub fn contrast(&self, field: &str) -> String {
        let requested = shown(field, &self.requested(field));
        let request = if self.omits(field) && !self.turns_off(field) {
            format!("the request leaves it out, which means {requested}")
        } else {
            format!("the request has {requested}")
        };
        match self.stored(field) {
            Some(stored) => format!("it is {}, and {request}", shown(field, &stored)),
            None => request,
        }
    }

    /// `opt_start_seq: 4`, for every fixed field that differs; or just the field when the stored values are unknown.
    pub fn stored_values(&self, field: &str) -> String {
        let pairs: Vec<_> =
            self.fixed_differences()
                .filter_map(|field| Some((field, self.stored(field)?)))
                .map(|(field, value)| {
                    if value.is_null() {
                        format!("no {field}")
                    } else {
                        format!("{field}: {value}")
                    }
                })
                .collect();
        if pairs.is_empty() { format!("the stored {field}") } else { crate::prose::listed(pairs) }
    }

    /// Adds the field's two values, the other fixed fields that differ, and a figure of all differences.
    pub fn describe(&self, finding: Finding, field: &str) -> Finding {
        const MOST_ROWS: usize = 12;
        let mut also_changed: Vec<_> =
            self.fixed_differences().filter(|other| *other != field).collect();
        also_changed.sort_unstable();
        let others = self.differences().into_iter().filter(|other| *other != field);
        let rows = [field].into_iter().chain(others).take(MOST_ROWS).map(|field| FieldRow {
            field: field.to_owned(),
            stored: self.stored(field),
            requested: self.requested(field),
            fixed: self.fixed.contains(&field),
        });
        finding
            .fact("field", field)
            .fact("current", self.stored(field))
            .fact("requested", self.requested(field))
            .fact("also_changed", self.is_stored_known().then_some(also_changed))
            .figure(Figure::Comparison { fields: rows.collect() })
    }
}

/// An unset field is null, or false where the other side shows it to be a flag.
fn value_of(fields: &Fields, field: &str, other_side: &Fields) -> Value {
    let is_flag = other_side.get(field).is_some_and(Value::is_boolean);
    fields.get(field).cloned().unwrap_or(if is_flag { Value::Bool(false) } else { Value::Null })
}
