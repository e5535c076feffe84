//! What became of a capture's TLS connections, and what to do about those that were not read.

use std::collections::BTreeMap;

use tokio_rustls::rustls::{AlertDescription, CipherSuite};

use crate::analyzer::Side;
use crate::prose::counted;

/// Further suites and alerts are counted together, since the wire chooses them.
const MAX_OUTCOMES: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct TlsSummary {
    /// Wholly or in part.
    pub decrypted: u64,
    outcomes: BTreeMap<Outcome, u64>,
    key_log: KeyLogAccount,
}

/// Why a connection was not decrypted to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    KeyMissing,
    KeyWrong,
    OlderThanCapture,
    HelloMissing,
    UnsupportedSuite(u16),
    StoppedOpening,
    NoMemory,
    Alert { from_client: bool, description: u8 },
    Other,
}

/// What may explain a missing key.
#[derive(Clone, Debug, Default)]
pub struct KeyLogAccount {
    pub was_given: bool,
    pub sessions: u64,
    pub has_forgotten: bool,
    /// Where the first line is that could not be read.
    pub first_fault: Option<String>,
    /// A file that could not be read again once it had grown, and why.
    pub unreadable: Option<String>,
}

impl Outcome {
    pub fn alert(from: Side, description: AlertDescription) -> Self {
        Self::Alert { from_client: from == Side::Client, description: description.into() }
    }
}

impl TlsSummary {
    pub(super) fn count(&mut self, outcome: Outcome) {
        let is_varied = matches!(outcome, Outcome::UnsupportedSuite(_) | Outcome::Alert { .. });
        let fits = self.outcomes.len() < MAX_OUTCOMES || self.outcomes.contains_key(&outcome);
        *self
            .outcomes
            .entry(if fits || !is_varied { outcome } else { Outcome::Other })
            .or_default() += 1;
    }

    pub(super) fn with_key_log(self, key_log: KeyLogAccount) -> Self {
        Self { key_log, ..self }
    }

    /// How many connections the notices speak of.
    pub fn troubled(&self) -> u64 {
        self.outcomes.values().sum()
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.outcomes.iter().map(|(outcome, count)| {
            format!("{} {}", counted(*count, "TLS connection"), self.explain(*outcome))
        })
    }

    fn explain(&self, outcome: Outcome) -> String {
        match outcome {
            Outcome::KeyMissing => format!("not decrypted: {}", self.key_log.why_missing()),
            Outcome::KeyWrong => "not decrypted: the key log's secrets do not open the records; \
                use the log as the client wrote it"
                .into(),
            Outcome::OlderThanCapture => "began before the capture, and cannot be decrypted without \
                the handshake; start the capture first, then have the client reconnect with a key log"
                .into(),
            Outcome::HelloMissing => "not decrypted: the capture lacks the client's or the server's \
                hello; capture both directions, with tcpdump -s 0 -B 65536"
                .into(),
            Outcome::UnsupportedSuite(id) => format!(
                "not decrypted: the cipher suite {} is not supported; have the client use TLS 1.3, \
                 or AES-GCM or ChaCha20-Poly1305",
                CipherSuite::from(id).as_str().map_or_else(|| format!("{id:#06x}"), Into::into)
            ),
            Outcome::StoppedOpening => "decrypted only in part: later records did not open, as \
                after a very long gap, a damaged packet or a renegotiation; capture again"
                .into(),
            Outcome::NoMemory => {
                "not decrypted, or only in part, for want of memory; raise --memory-limit".into()
            }
            Outcome::Alert { from_client, description } => {
                let side = if from_client { "client" } else { "server" };
                let alert = AlertDescription::from(description);
                format!("failed: the {side} sent the alert {alert:?}; its log has the reason")
            }
            Outcome::Other => "had yet other cipher suites or alerts".into(),
        }
    }
}

impl KeyLogAccount {
    fn why_missing(&self) -> String {
        if !self.was_given {
            return "no key log was given; have the clients write one (SSLKEYLOGFILE), and add \
                    --keylog FILE"
                .into();
        }
        let advice = match (&self.unreadable, &self.first_fault) {
            (Some(error), _) => format!("cannot read what was added to {error}"),
            _ if self.has_forgotten => {
                "its oldest did not fit in memory, so raise --memory-limit".into()
            }
            (_, Some(line)) => format!("{line} is not a label, a client random and a secret"),
            _ => "add the log of each client process, from the run that was captured".into(),
        };
        format!("no key in the key log, which has {}; {advice}", counted(self.sessions, "session"))
    }
}
