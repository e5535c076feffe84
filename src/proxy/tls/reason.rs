//! Why TLS failed, in plain words.

use std::io;

use tokio_rustls::rustls::{AlertDescription, CertificateError, Error};

use crate::analyzer::Side;

/// What went wrong between the proxy and `peer`, if the error came from TLS itself.
pub fn reason(peer: Side, error: &io::Error) -> Option<String> {
    Some(match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(fault) => {
            format!("the {peer}'s certificate {}", fault_of(peer, fault))
        }
        Error::AlertReceived(alert) => format!("the {peer} {}", complaint(peer, *alert)),
        Error::NoCertificatesPresented if peer == Side::Client => {
            "the client showed no certificate, and --tls-client-ca requires one".into()
        }
        Error::InvalidMessage(_) => format!("the {peer} sent something that is not TLS"),
        Error::PeerIncompatible(_) => format!("the {peer} {NOTHING_SHARED}"),
        other => other.to_string(),
    })
}

const NOTHING_SHARED: &str = "shares no TLS version or cipher suite with the proxy";

fn fault_of(peer: Side, fault: &CertificateError) -> String {
    use CertificateError::*;
    match fault {
        UnknownIssuer | BadSignature => match peer {
            Side::Client => "is not signed by the authority in --tls-client-ca".into(),
            Side::Server => "is not signed by a trusted authority (--upstream-ca)".into(),
        },
        Expired | ExpiredContext { .. } => "has expired".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet".into(),
        NotValidForNameContext { expected, .. } => {
            format!("is not for the name {} (--upstream-name)", expected.to_str())
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            format!("is not meant for {peer} authentication")
        }
        // The verifier's error type is not public through rustls.
        Other(error) if error.to_string().contains("CaUsedAsEndEntity") => {
            format!("is an authority's own (CA:TRUE), which cannot identify a {peer}")
        }
        other => format!("was not accepted: {other}"),
    }
}

fn complaint(peer: Side, alert: AlertDescription) -> String {
    use AlertDescription::*;
    let flag = match peer {
        Side::Client => "--tls-cert",
        Side::Server => "--upstream-cert",
    };
    match alert {
        CertificateRequired => format!("requires a certificate from the proxy ({flag})"),
        UnknownCA => {
            format!("does not trust the authority that signed the proxy's certificate ({flag})")
        }
        CertificateExpired => format!("finds the proxy's certificate expired ({flag})"),
        BadCertificate | CertificateUnknown | UnsupportedCertificate | CertificateRevoked => {
            format!("did not accept the proxy's certificate ({flag})")
        }
        ProtocolVersion | InsufficientSecurity => NOTHING_SHARED.into(),
        other => format!("ended TLS with the alert {other:?}"),
    }
}
