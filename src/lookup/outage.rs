//! Why a lookup cannot connect, in plain words.

const UNREACHABLE: &str = "the server cannot be reached";
const UNTRUSTED: &str = "the server's certificate is not signed by a trusted authority; \
    give that as `ca` in a context, or in SSL_CERT_FILE";
const UNIDENTIFIED: &str = "the server wants a client certificate that it trusts; give one as `cert` and `key` in a context";

/// By a phrase of the client library's error. The first that fits is taken.
const REASONS: [(&str, &str); 12] = [
    ("authorization violation", "authorization violation"),
    ("UnknownIssuer", UNTRUSTED),
    ("BadSignature", UNTRUSTED),
    ("is not valid for", "the server's certificate is not for that name"),
    ("certificate expired", "the server's certificate has expired"),
    ("invalid peer certificate", "the server's certificate is not valid"),
    ("alert: UnknownCA", UNIDENTIFIED),
    ("alert: Certificate", UNIDENTIFIED),
    ("alert: BadCertificate", UNIDENTIFIED),
    ("DNS error", "the name cannot be resolved"),
    ("timed out", "timed out; a server with handshake_first needs `tls_first` in a context"),
    ("corrupt message", "the server sent something that is not TLS"),
];

/// The most telling of the servers' latest errors. An error may quote the server, so only
/// the library's own account of TLS is passed on.
pub fn reason<'a>(errors: &[&'a str]) -> Option<&'a str> {
    let known = REASONS.iter().find(|(phrase, _)| errors.iter().any(|it| it.contains(phrase)));
    known
        .map(|(_, reason)| *reason)
        .or_else(|| errors.iter().copied().find(|error| error.starts_with("TLS error")))
        .or((!errors.is_empty()).then_some(UNREACHABLE))
}
