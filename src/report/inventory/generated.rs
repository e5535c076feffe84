//! Names without the parts that differ from one run to the next, such as ids and counters.
//!
//! Taking a typed name for a generated one could hide a finding, while the opposite only fails a
//! run. So letters of one case are always a word, unless they are hex or the suffix of a pod.

use crate::rules::ordered::successor;
use crate::track::base::inbox::is_inbox;

/// What stands for a generated part.
const ID: &str = "{id}";
const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
const NUID_LENGTH: usize = 22;
/// Fewer hex digits than this end many a word.
const SHORTEST_JOINED_HEX: usize = 8;
/// Words whose number says which one is meant, as in `sha256`.
const STANDARDS: [&str; 5] = ["aes", "iso", "rfc", "rsa", "sha"];
/// What Kubernetes makes the suffixes of pods and replica sets from.
const POD_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
/// Of the names that servers and libraries give to ephemeral consumers: a hash, or a NUID.
const EPHEMERAL_LENGTHS: [usize; 2] = [8, NUID_LENGTH];
/// Common in names, but too short or too poor in vowels to be told by their shape.
const SHORT_WORDS: [&str; 32] = [
    "at", "by", "cfg", "db", "dlq", "eu", "grpc", "http", "id", "if", "in", "io", "is", "js", "kv",
    "mqtt", "msg", "msgs", "my", "no", "of", "ok", "on", "pdf", "req", "sms", "svc", "tls", "to",
    "ttl", "up", "us",
];
const VOWELS: [char; 12] = ['a', 'e', 'i', 'o', 'u', 'y', 'A', 'E', 'I', 'O', 'U', 'Y'];

/// Of a client or a queue group, where `worker1` and `worker2` are copies of one program.
pub fn name(text: &str) -> String {
    without_ids(text, 1)
}

/// Of a stream, a bucket or a topic, where `TIER1` and `TIER2` are two things.
pub fn stream(text: &str) -> String {
    without_ids(text, 3)
}

pub fn consumer(text: &str, is_durable: bool) -> String {
    let stem = text.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_plain = text.len() - stem.len() <= 2 && pieces(stem).count() == 1 && is_word(stem);
    let is_ephemeral = !is_durable
        && !is_plain
        && EPHEMERAL_LENGTHS.contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // An ordered consumer's name may have a prefix, which stays.
    let prefix = successor(text).map(|_| text.rsplitn(3, '_').nth(2));
    match prefix {
        Some(Some(prefix)) => name(&format!("{prefix}_0")),
        Some(None) => ID.into(),
        None if is_ephemeral => ID.into(),
        None => name(text),
    }
}

pub fn subject(text: &str) -> String {
    // After so many tokens come inboxes, keys and sequences.
    let kept = match text.split('.').next() {
        _ if is_inbox(text.as_bytes()) => 1,
        Some("_R_" | "_GR_") => 1,
        Some("$KV" | "$O") => 2,
        _ => return stream(text),
    };
    stream(&Vec::from_iter(text.split('.').take(kept).chain([">"])).join("."))
}

/// Digits at the end of a word are a counter if there are at least `counter_digits` of them.
fn without_ids(text: &str, counter_digits: usize) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(|it: char| it.is_ascii_alphanumeric()) {
        let (separator, tail) = rest.split_at(start);
        let end = tail.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(tail.len());
        let uuid =
            end.checked_sub(UUID_GROUPS[0]).and_then(|at| Some((at, uuid_length(&tail[at..])?)));
        let (part, after) = tail.split_at(uuid.map_or(end, |(at, length)| at + length));
        let stem = match uuid {
            Some((at, _)) => {
                Some(&part[..at]).filter(|it| !is_generated(it, separator)).or(Some(""))
            }
            None => (before_hex(part).or_else(|| before_nuid(part)))
                .or_else(|| is_generated(part, separator).then_some(""))
                .or_else(|| without_counter(part, counter_digits)),
        };
        // Several in a row are one, as are the fields of a timestamp or of an address.
        let goes_on = stem == Some("") && kept.ends_with(ID) && separator.is_ascii();
        if !goes_on {
            kept.extend([separator, stem.unwrap_or(part), stem.map_or("", |_| ID)]);
        }
        rest = after;
    }
    kept + rest
}

fn uuid_length(text: &str) -> Option<usize> {
    let mut groups = text.split(|it: char| !it.is_ascii_alphanumeric());
    let is_uuid = UUID_GROUPS
        .iter()
        .all(|length| groups.next().is_some_and(|it| it.len() == *length && is_hex(it)));
    let length = UUID_GROUPS.iter().sum::<usize>() + UUID_GROUPS.len() - 1;
    (is_uuid && text.get(..length)?.is_ascii()).then_some(length)
}

/// The word that hex is joined to. Its last letters go too if they are hex, since they may be the id's first.
fn before_hex(part: &str) -> Option<&str> {
    let word = part.trim_end_matches(|it: char| it.is_ascii_hexdigit());
    let is_name =
        word.len() >= 2 && word.bytes().all(|it| it.is_ascii_alphabetic()) && !is_random(word);
    (is_name && part.len() - word.len() >= SHORTEST_JOINED_HEX).then_some(word)
}

/// The words that a NUID is joined to, which its fixed length gives away.
fn before_nuid(part: &str) -> Option<&str> {
    let (words, id) = part.split_at(part.len().checked_sub(NUID_LENGTH)?);
    let has_both_cases = id.contains(char::is_uppercase) && id.contains(char::is_lowercase);
    // Long words outweigh an id in the whole, and the end of a typed name has few pieces.
    let is_nuid = has_both_cases && (is_random(part) || is_random(id) && pieces(id).count() >= 7);
    (is_nuid && words.len() >= 3 && pieces(words).all(is_typed)).then_some(words)
}

fn without_counter(part: &str, counter_digits: usize) -> Option<&str> {
    let stem = part.trim_end_matches(|it: char| it.is_ascii_digit());
    let digits = part.len() - stem.len();
    let last = pieces(stem).last().unwrap_or_default();
    let is_version = last.eq_ignore_ascii_case("v") && digits <= 2;
    let is_standard =
        matches!(digits, 3 | 4) && STANDARDS.iter().any(|it| it.eq_ignore_ascii_case(last));
    (digits >= counter_digits && !is_version && !is_standard).then_some(stem)
}

/// `part` is letters and digits, and comes after `separator`.
fn is_generated(part: &str, separator: &str) -> bool {
    let has_digit = part.contains(|it: char| it.is_ascii_digit());
    let is_time = part.starts_with(|it: char| it.is_ascii_digit())
        && part.chars().all(|it| it.is_ascii_digit() || "TZ".contains(it));
    let is_hash =
        is_hex(part) && (part.len() >= 6 || part.len() >= 4 && has_digit && !separator.is_empty());
    let is_pod = separator == "-"
        && matches!(part.len(), 5 | 8..=10)
        && part.chars().all(|it| POD_ALPHABET.contains(it));
    is_time || is_hash || is_pod || is_random(part)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Random text changes between capitals, small letters and digits too often to hold many words.
fn is_random(part: &str) -> bool {
    let stem = part.trim_end_matches(|it: char| it.is_ascii_digit());
    let (length, count) = (stem.len(), pieces(stem).count());
    let numbers = pieces(stem).filter(|it| it.starts_with(|it: char| it.is_ascii_digit())).count();
    let in_words: usize = pieces(stem).filter(|it| is_typed(it)).map(str::len).sum();
    let percent = 100 * in_words / length.max(1);
    let least_percent = match part.len() {
        _ if count <= 1 => 0,
        ..6 => 0,
        16.. if length < 4 * count => 85,
        16.. if numbers > 1 => 75,
        16.. => 60,
        _ if numbers > 1 || numbers > 0 && count > 3 => 70,
        _ if numbers > 0 || count > 2 => 60,
        _ => 0,
    };
    percent < least_percent
}

/// `sendHTTPMail2` is `send`, `HTTP`, `Mail` and `2`.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let bytes = rest.as_bytes();
        let starts_piece = |&at: &usize| {
            let (before, byte) = (bytes[at - 1], bytes[at]);
            let starts_word = before.is_ascii_lowercase()
                || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
            before.is_ascii_digit() != byte.is_ascii_digit()
                || byte.is_ascii_uppercase() && starts_word
        };
        let end = (1..bytes.len()).find(starts_piece).unwrap_or(bytes.len());
        let piece;
        (piece, rest) = rest.split_at_checked(end).filter(|_| end > 0)?;
        Some(piece)
    })
}

fn is_typed(piece: &str) -> bool {
    is_word(piece) || SHORT_WORDS.iter().any(|it| it.eq_ignore_ascii_case(piece))
}

/// Whether it can be pronounced.
fn is_word(piece: &str) -> bool {
    let lower = piece.to_ascii_lowercase().replace("qu", "ku");
    piece.len() >= 3
        && 7 * piece.matches(VOWELS).count() >= piece.len()
        && piece.split(VOWELS).all(|consonants| consonants.len() <= 4)
        && !lower.contains('q')
        && lower.matches(['j', 'x', 'z']).count() <= 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_parts_go() {
        for (text, expected) in [
            ("worker-17", "worker-{id}"),
            ("worker3", "worker{id}"),
            ("job-f47ac10b-abcd-4372-aaaa-0e02b2c3d479-reader", "job-{id}-reader"),
            ("api-7d9c8b6f54-xwzpt", "api-{id}"),
            ("run 2026-01-05T10:00:05.123Z", "run {id}"),
            ("t_20260105T100005Z_c0ffee", "t_{id}"),
            ("GhTxKqLmZpWvRnYbDcFsJa", "{id}"),
            ("job.01ARZ3NDEKTSV4RRFFQ69G5FAV", "job.{id}"),
            ("注文-7-返金-8", "注文-{id}-返金-{id}"),
        ] {
            assert_eq!(name(text), expected);
        }
        assert_eq!(stream("TEST1767607205"), "TEST{id}");
        assert_eq!(subject("_INBOX.abc.def"), "_INBOX.>");
        assert_eq!(subject("$KV.sessions_42.ann"), "$KV.sessions_{id}.>");
        assert_eq!(consumer("audit_aaaaaaaaaaaaaaaaaaaaaa_3", false), "audit_{id}");
    }

    #[test]
    fn typed_names_stay() {
        let typed = "ORDERS PYMTSVC FEED orders.v2.* OrdersV2 e2e e2etests k8s s3uploader oauth2proxy \
            B2BORDERS GetOrderByCustomerId TestRedeliveryAfterAck TestKVPutGetPurge TestJSPubAckOnErr OrdersV2Dlq \
            MyAppV2 app1db DBWriter HTTPLog eu-west billing.> 注文";
        for text in typed.split(' ') {
            assert_eq!([name(text), stream(text), consumer(text, true)], [text; 3]);
        }
        assert_eq!(stream("TIER1"), "TIER1");
        assert_eq!(consumer("exporter", false), "exporter");
    }

    #[test]
    fn few_random_names_pass_for_typed_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in EPHEMERAL_LENGTHS {
            let ids =
                (0..10_000).map(|_| String::from_iter((0..length).map(|_| random.alphanumeric())));
            let kept =
                ids.filter(|id| if length == 8 { consumer(id, false) } else { name(id) } != ID);
            let kept = Vec::from_iter(kept);
            assert!(kept.len() <= 25, "{kept:?}");
        }
    }
}
