//! Questions for the optional read-only side connection, and its answers.

use std::sync::Arc;

use super::client::Client;
use super::ids::Realm;
use crate::time::Time;
use crate::wire::subject::Name;

/// All that may be asked. Names come from the wire and are not to be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    StreamList,
    StreamInfo { stream: Name },
    ConsumerInfo { stream: Name, consumer: Name },
}

#[derive(Clone, Debug)]
pub struct LookupRequest {
    pub id: u64,
    /// Whose account the questions are about.
    pub client: Arc<Client>,
    pub realm: Realm,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub question: Question,
    /// The server's JSON. A list that came in pages is one answer per page.
    pub json: Arc<[u8]>,
    /// When the server was asked, which for a cached answer is a while ago.
    pub asked: Time,
}

/// What came of a [`LookupRequest`].
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    pub answers: Vec<Answer>,
    /// It is not certain that the lookup is in the client's account.
    pub assumed: bool,
    /// Why some or all questions have no answer.
    pub missing: Option<NoAnswer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoAnswer {
    /// No lookup was configured.
    Off,
    /// A clause such as `the lookup was denied $JS.API.INFO`. It holds no credentials.
    Failed(String),
}

impl From<NoAnswer> for Lookup {
    fn from(why: NoAnswer) -> Self {
        Self { missing: Some(why), ..Self::default() }
    }
}
