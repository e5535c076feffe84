//! The server's INFO line, the only thing that the proxy ever edits.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// Far above a real INFO, which grows only with the size of the cluster.
pub const LONGEST_INFO: usize = 64 * 1024;

/// An INFO that stays byte for byte as it came, unless an edit changes a field.
pub struct Info<'a> {
    line: &'a [u8],
    fields: Map<String, Value>,
    edited: bool,
}

impl<'a> Info<'a> {
    /// Reads a whole line, with its ending.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (verb, json) = line.split_at_checked(4)?;
        let fields =
            verb.eq_ignore_ascii_case(b"INFO").then(|| serde_json::from_slice(json))?.ok()?;
        Some(Self { line, fields, edited: false })
    }

    pub fn server_id(&self) -> Option<String> {
        self.fields.get("server_id")?.as_str().map(Into::into)
    }

    pub fn names_client_ip(&self) -> bool {
        self.fields.contains_key("client_ip")
    }

    pub fn requires_tls(&self) -> bool {
        self.flag("tls_required")
    }

    pub fn offers_tls(&self) -> bool {
        self.requires_tls() || self.flag("tls_available")
    }

    pub fn require_tls(&mut self) {
        if !self.requires_tls() {
            self.remove(&["tls_available"]);
            self.fields.insert("tls_required".into(), true.into());
            self.edited = true;
        }
    }

    /// Some clients start TLS whenever it is merely available.
    pub fn hide_tls(&mut self) {
        self.remove(&["tls_required", "tls_verify", "tls_available"]);
    }

    pub fn hide_cluster_urls(&mut self) {
        self.remove(&["connect_urls", "ws_connect_urls"]);
    }

    pub fn into_line(self) -> Cow<'a, [u8]> {
        if self.edited {
            format!("INFO {} \r\n", Value::Object(self.fields)).into_bytes().into()
        } else {
            self.line.into()
        }
    }

    fn flag(&self, key: &str) -> bool {
        self.fields.get(key) == Some(&Value::Bool(true))
    }

    fn remove(&mut self, keys: &[&str]) {
        for key in keys {
            self.edited |= self.fields.shift_remove(*key).is_some();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(line: &str, edit: fn(&mut Info<'_>)) -> String {
        let mut info = Info::parse(line.as_bytes()).unwrap();
        edit(&mut info);
        String::from_utf8(info.into_line().into()).unwrap()
    }

    #[test]
    fn an_edit_that_changes_nothing_keeps_the_bytes() {
        let line = "info  { \"tls_required\": true, \"x\":\"\\u003c\" }\n";
        assert_eq!(edited(line, |info| info.require_tls()), line);
        assert_eq!(edited(line, |info| info.hide_cluster_urls()), line);
    }

    #[test]
    fn edits_keep_the_other_fields_in_order() {
        let line = "INFO {\"tls_available\":true,\"z\":1,\"nonce\":\"n\"} \r\n";
        assert_eq!(edited(line, |info| info.hide_tls()), "INFO {\"z\":1,\"nonce\":\"n\"} \r\n");
        assert_eq!(
            edited(line, |info| info.require_tls()),
            "INFO {\"z\":1,\"nonce\":\"n\",\"tls_required\":true} \r\n"
        );
    }
}
