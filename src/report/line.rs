//! What is printed. Its JSON form is a public format.

use std::sync::Arc;

use serde::Serialize;

use crate::analyzer::{Client, Diagnosis};
use crate::time::Time;

/// A finding in full, or the latest of `count` that were folded.
#[derive(Debug, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<Folded>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Folded {
    /// The time of the first finding that the line counts.
    pub since: Time,
    /// Whether the findings are about more than one object.
    pub several_objects: bool,
    /// In the order of their first findings.
    pub members: Vec<Member>,
    /// The findings whose member found no room in the list.
    pub unlisted: u64,
}

/// One client's findings on one object. Its names are masked.
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_name: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// What the findings are about when they have none of the other names, such as a server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// As of its first finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<Client>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub responder: Option<String>,
    /// Whether the count includes other connections like the client's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub several_connections: bool,
    pub count: u64,
}
