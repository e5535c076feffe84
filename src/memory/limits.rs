//! Everything that traffic can make grow. A [`Limit`] can be made only here, and the table in
//! docs/limits.md is written from this list.

use std::time::Duration;

pub struct Limit {
    pub(super) index: usize,
    /// In the summary and the metrics.
    pub name: &'static str,
    /// Entries in each table.
    pub capacity: usize,
    /// Since an entry was last inserted or touched.
    pub lifetime: Duration,
    /// Of the memory that is guaranteed, for all its tables together.
    pub(super) shares: usize,
}

const UNLESS_GIVEN: Limit =
    Limit { index: 0, name: "", capacity: usize::MAX, lifetime: Duration::MAX, shares: 1 };

/// A queue of fixed length, whose losses are counted beside those of the tables.
pub const LOOKUP_REQUESTS: &str = "lookup_requests";

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);
const WEEK: Duration = Duration::from_hours(7 * 24);

macro_rules! limits {
    ($($scope:ident {
        $($(#[doc = $lost:literal])+ $id:ident = $name:literal { $($field:ident: $value:expr),* })*
    })*) => {
        #[expect(non_camel_case_types)]
        #[allow(clippy::upper_case_acronyms)]
        enum Index { $($($id),*),* }

        $($(
            $(#[doc = $lost])+
            #[allow(clippy::needless_update)]
            pub static $id: Limit =
                Limit { index: Index::$id as usize, name: $name, $($field: $value,)* ..UNLESS_GIVEN };
        )*)*

        pub static ALL: &[&Limit] = &[$($(&$id),*),*];

        /// What has one of each, and what is lost when it is full.
        #[cfg(test)]
        pub(super) static DOCS: &[(&str, &[(&Limit, &str)])] =
            &[$((stringify!($scope), &[$((&$id, concat!($($lost),+))),*])),*];
    };
}

// Grouped by what has one of each. The comment on each says what is lost when it is full.
limits! {
    Connection {
        /// All analysis of the newest connections, which are forwarded as ever
        CONNECTIONS = "connections" { shares: 8 }
        /// What the connection was in the middle of; its analysis goes on at the next operation
        UNFINISHED_FRAMES = "unfinished_frames" { shares: 4 }
        /// Any finding about that request or its reply
        REQUESTS = "requests" { shares: 4 }
        /// `request-unanswered` for the others that time out in the same moment
        OVERDUE_REQUESTS = "overdue_requests" { capacity: 4096 }
        /// Which responder sat on a request
        DELIVERED_REQUESTS = "delivered_requests" { capacity: 16_384 }
        /// Samples of where a responder's time goes
        LOGGED_REQUESTS = "logged_requests" { capacity: 4096, lifetime: Duration::from_secs(30) }
        /// Unanswered requests and lost heartbeats on the newest subscriptions
        SUBSCRIPTIONS = "subscriptions" { shares: 4 }
        /// The error or the configurations in a body above 16 KiB
        LARGE_BODIES = "large_bodies" {}
        /// The final verdict on a redelivery when the client leaves
        CONSUMER_LINKS = "consumer_links" { capacity: 1024 }
        /// Refused and unanswered pulls on that consumer
        PULL_TARGETS = "pull_targets" { capacity: 1024 }
        /// That its heartbeats stopped
        HEARTBEAT_WATCHES = "heartbeat_watches" { capacity: 1024 }
        /// That the value which a watcher holds has expired
        WATCHED_KEYS = "watched_keys" { capacity: 1024 }
        /// `api-polling`
        POLLED_OBJECTS = "polled_objects" { capacity: 512, lifetime: MINUTE }
        /// `consumer-churn`
        CHURNED_STREAMS = "churned_streams" { capacity: 512, lifetime: MINUTE }
        /// That the newest QoS exchanges stalled
        MQTT_EXCHANGES = "mqtt_exchanges" { capacity: 4096 }
        /// Messages in the counts of `flows`
        SUBJECT_COUNTS = "subject_counts" { shares: 2 }
        /// Which filter was refused
        MQTT_SUBSCRIBES = "mqtt_subscribes" { capacity: 256 }
        /// NATS Streaming's error in the reply
        STAN_REQUESTS = "stan_requests" { capacity: 1024 }
        /// A subscription's AckWait and name
        STAN_SUBSCRIPTIONS = "stan_subscriptions" { capacity: 4096 }
        /// Which subscription an ack is for
        STAN_ACK_INBOXES = "stan_ack_inboxes" { capacity: 4096 }
        /// That a client got over an error, which is then reported as one
        MISSED_GOALS = "missed_goals" { capacity: 8192, lifetime: Duration::from_secs(2) }
    }

    Account {
        /// Causes that need the configuration
        STREAM_CONFIGS = "stream_configs" { capacity: 10_000, lifetime: WEEK, shares: 4 }
        /// Causes that need the configuration, and AckWait
        CONSUMER_CONFIGS = "consumer_configs" { capacity: 20_000, lifetime: WEEK, shares: 4 }
        /// An idle consumer's deliveries and numbers
        CONSUMERS = "consumers" { lifetime: DAY, shares: 8 }
        /// Why that message was redelivered. A consumer keeps 65,000, and 2,000 until it acks
        UNSETTLED_MESSAGES = "unsettled_messages" {}
        /// Whose heartbeat it is
        DELIVER_SUBJECTS = "deliver_subjects" { capacity: 20_000, lifetime: DAY }
        /// Evidence that two connections are in one account
        CONSUMER_POSITIONS = "consumer_positions" { capacity: 4096, lifetime: HOUR }
        /// Which message of the batch was at fault
        BATCHES = "batches" { capacity: 4096, lifetime: HOUR }
        /// Which batch an error is about
        BATCH_IDS = "batch_ids" { capacity: 4096, lifetime: HOUR }
        /// Which of a batch's later messages was at fault
        BATCH_FRAMES = "batch_frames" { shares: 2 }
        /// Who else wrote to a stream, and whether a duplicate was the same message
        WRITE_HISTORIES = "write_histories" { capacity: 2048, lifetime: DAY, shares: 4 }
        /// That a message reached nobody, and who used to serve a subject
        SUBSCRIBERS = "subscribers" { shares: 9 }
        /// Nothing: further patterns are counted under their first token, and then under `>`
        FLOWS = "flows" { capacity: 2048, shares: 2 }
        /// `message-misrouted` for the newest publishes
        UNROUTED_RUNS = "unrouted_runs" {}
        /// That a later subscription came too late for the oldest
        UNHEARD_SUBJECTS = "unheard_subjects" { capacity: 256 }
        /// Which messages have left a stream, and why
        STREAM_CONTENTS = "stream_contents" { shares: 2 }
        /// How far a consumer has read, and what it missed
        STREAM_CONSUMERS = "stream_consumers" { capacity: 1024, lifetime: DAY }
        /// How far a stream had come before its server restarted, so that its loss may go unnoticed
        RESTARTED_STREAMS = "restarted_streams" { capacity: 2048 }
        /// Which responder sat on a request
        HELD_REQUESTS = "held_requests" { capacity: 16_384, lifetime: Duration::from_mins(5) }
        /// `queue-member-backlog`
        QUEUE_GROUPS = "queue_groups" { capacity: 16_384, lifetime: MINUTE }
        /// That a client created or deleted what was not found
        API_CHANGES = "api_changes" { capacity: 4096, lifetime: HOUR }
        /// That the server closed a connection just after it found no responders
        DISMISSALS = "dismissals" { capacity: 4096, lifetime: Duration::from_secs(10) }
        /// `kv-expiry-suspect` for that key
        EXPIRING_KEYS = "expiring_keys" { capacity: 4096, lifetime: HOUR }
        /// That a client got over an error, which is then reported as one
        RECOVERIES = "recoveries" { capacity: 16384, lifetime: Duration::from_secs(15) }
        /// That a request went unanswered because its reply was denied
        DENIED_REPLIES = "denied_replies" { capacity: 4096, lifetime: MINUTE }
        /// `connection-churn`
        SHORT_CONNECTIONS = "short_connections" { capacity: 4096, lifetime: MINUTE }
        /// That a client id had just been taken over, or had just failed to connect
        MQTT_CLIENT_IDS = "mqtt_client_ids" { capacity: 50_000, lifetime: Duration::from_secs(3) }
    }

    Process {
        /// All that is known of accounts with no connection; failing that, a new one's connections share nothing
        ACCOUNTS = "accounts" { capacity: 20_000, lifetime: WEEK }
        /// That two accounts were found to be one
        ACCOUNT_ALIASES = "account_aliases" { capacity: 20_000 }
        /// Which cluster a server belongs to
        SERVERS = "servers" { capacity: 20_000, lifetime: WEEK }
        /// Since when a server has been unreachable, so that is said again
        UNREACHABLE_SERVERS = "unreachable_servers" { capacity: 256, lifetime: HOUR }
        /// The servers of the system that has been idle longest, and any incident of theirs
        SERVER_HEALTH = "server_health" { capacity: 20_000, shares: 2 }
        /// The wait for a lookup or for other connections: the finding is made at once
        PENDING_VERDICTS = "pending_verdicts" { capacity: 10_000, shares: 2 }
        /// What `follow` would have seen later of the oldest messages, which it tells at once
        STORIES = "stories" {}
        /// A latency sample
        TIMED_MESSAGES = "timed_messages" { capacity: 16_384, lifetime: Duration::from_secs(30) }
        /// The name of a new latency series, whose times go to the overflow series
        LATENCY_SERIES = "latency_series" { shares: 4 }
        /// The looked-up answers that a flight recording holds, when it is read
        RECORDED_LOOKUPS = "recorded_lookups" { lifetime: MINUTE }
        /// The certainty that nothing is new, so a gate fails if one of the rest is severe enough
        GATE_FINDINGS = "gate_findings" { capacity: 10_000 }
        /// That a notice has been given, so it may repeat
        NOTICES = "notices" { capacity: 4096, lifetime: DAY }
        /// The names of further streams, consumers and clients in a folded line, which counts their findings as `unlisted`
        FOLDED_MEMBERS = "folded_members" { capacity: 1000, shares: 2 }
        /// The names in a new series of `diagnoses_by_object_total`, whose findings go to `(other)`
        DIAGNOSIS_SERIES = "diagnosis_series" { capacity: 1000 }
        /// The oldest diagnoses of the commonest cause, on the page and in a report. The first 8 MiB are always kept
        PAGE_LINES = "page_lines" { capacity: 20_000 }
    }

    Recording {
        /// Traffic that had not been masked yet; the file, or the collector, marks the gap
        CAPTURE_QUEUE = "capture_queue" { shares: 8 }
        /// The newest connections; or a message that was waiting for its end, whose payload is written blank
        CAPTURE_CONNECTIONS = "capture_connections" { shares: 4 }
        /// The subscriptions and configurations that a rotated file repeats
        CAPTURE_PREAMBLES = "capture_preambles" {}
    }

    Trace {
        /// Traffic that the trace had not taken yet; it lists the gap
        TRACE_QUEUE = "trace_queue" { shares: 4 }
        /// The newest connections, a large payload, or what a connection was in the middle of
        TRACE_CONNECTIONS = "trace_connections" { shares: 2 }
        /// Which request a late reply answers
        TRACE_REQUESTS = "trace_requests" { capacity: 16_384 }
    }

    Collecting {
        /// The oldest records that the bus had not taken from a proxy yet; the collector sees a gap
        REPORT_BACKLOG = "report_backlog" {}
        /// All that further proxies report; or the newest connections, until their next preamble finds room
        PROXIES = "proxies" { capacity: 10_000 }
        /// The wait for proxies that are behind, whose records then come too late
        COLLECTED_RECORDS = "collected_records" {}
    }
    Reading {
        /// The connection that has been idle longest, or its addresses beyond a NAT; if it goes on, it is joined midway
        TCP_CONNECTIONS = "tcp_connections" { capacity: 50_000, shares: 2 }
        /// The wait for a missing packet, which becomes a gap
        TCP_REORDERING = "tcp_reordering" { shares: 2 }
        /// The secrets of the oldest sessions in the key log
        TLS_SECRETS = "tls_secrets" {}
        /// The decryption of the newest connections, or a record in progress, which becomes a gap
        TLS_SESSIONS = "tls_sessions" {}
    }
}
