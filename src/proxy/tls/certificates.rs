//! From PEM files to rustls configurations.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
};

use super::settings::{Identity, TowardsClients, TowardsServer};
use crate::text_file;

pub fn for_clients(settings: &TowardsClients) -> Result<ServerConfig> {
    let verifier = match &settings.client_ca {
        Some(ca) => {
            WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    Ok(ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(certified_key(&settings.identity)?))
}

pub fn for_server(settings: &TowardsServer) -> Result<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match &settings.ca {
        Some(ca) => builder.with_root_certificates(roots(ca)?),
        None if settings.insecure => {
            let verifier = AnyCertificate(provider().signature_verification_algorithms);
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        None => builder.with_root_certificates(system_roots()),
    };
    let identity = settings.identity.as_ref().map(certified_key).transpose()?;
    Ok(match identity.filter(|_| settings.may_show_identity) {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    })
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but async-nats uses it too")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn certified_key(Identity { cert, key }: &Identity) -> Result<Arc<SingleCertAndKey>> {
    let chain = certificates(cert)?;
    // The parser's own errors may quote the file.
    let private = PrivateKeyDer::from_pem_slice(&read(key)?)
        .map_err(|_| anyhow!("{} holds no unencrypted PEM private key", key.display()))?;
    let (cert, key) = (cert.display(), key.display());
    let pair =
        CertifiedKey::from_der(chain, private, &provider()).map_err(|error| match error {
            Error::InconsistentKeys(_) => anyhow!("{key} is not the key of {cert}"),
            error => anyhow!("cannot use {cert} with {key}: {error}"),
        })?;
    Ok(Arc::new(pair.into()))
}

fn roots(file: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(file)?) {
        (0, _) => Err(anyhow!("{} holds no usable certificate authority", file.display())),
        _ => Ok(roots),
    }
}

/// Empty in a bare container, which shows as an unknown authority at the handshake.
fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| anyhow!("{} holds no PEM certificate", file.display()))
}

fn read(file: &Path) -> Result<Vec<u8>> {
    text_file::read_lossy(file)
        .map(String::into_bytes)
        .map_err(|error| anyhow!("cannot read {}: {error}", file.display()))
}

/// Trusts whichever certificate the server shows, as long as it holds the key.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
