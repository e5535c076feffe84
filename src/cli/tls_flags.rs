//! The flags that end TLS towards clients, and start it towards the server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use tokio_rustls::rustls::pki_types::ServerName;

use super::values::duration;
use crate::proxy::{Identity, TlsSettings, TowardsClients, TowardsServer};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "TLS (passes through unread unless these are given)")]
pub struct TlsFlags {
    /// The certificate chain to show to clients, in PEM
    #[arg(long, env = "NATSLEUTH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The key of --tls-cert
    #[arg(long, env = "NATSLEUTH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Require client certificates signed by this authority
    #[arg(long, env = "NATSLEUTH_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Have NATS clients shake hands before INFO, even if the server does not
    #[arg(long, env = "NATSLEUTH_TLS_FIRST", value_parser = BoolishValueParser::new())]
    tls_first: bool,

    /// Verify the server against this authority instead of the system's
    #[arg(long, env = "NATSLEUTH_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: Option<PathBuf>,

    /// The name to expect in the server's certificate [default: the upstream's host]
    #[arg(long, env = "NATSLEUTH_UPSTREAM_NAME", value_name = "NAME")]
    #[arg(value_parser = |name: &str| ServerName::try_from(name.to_owned()))]
    upstream_name: Option<ServerName<'static>>,

    /// Do not verify the server's certificate
    #[arg(long, env = "NATSLEUTH_UPSTREAM_INSECURE", value_parser = BoolishValueParser::new())]
    upstream_insecure: bool,

    /// The client certificate to show to the server, in PEM; shown only with --tls-client-ca or --lend-upstream-cert
    #[arg(long, env = "NATSLEUTH_UPSTREAM_CERT", value_name = "FILE", requires = "upstream_key")]
    upstream_cert: Option<PathBuf>,

    /// The key of --upstream-cert
    #[arg(long, env = "NATSLEUTH_UPSTREAM_KEY", value_name = "FILE", requires = "upstream_cert")]
    upstream_key: Option<PathBuf>,

    /// Let clients without a certificate reach the server under --upstream-cert
    #[arg(long, env = "NATSLEUTH_LEND_UPSTREAM_CERT", value_parser = BoolishValueParser::new())]
    lend_upstream_cert: bool,

    /// How long either side may take over its handshake
    #[arg(long, env = "NATSLEUTH_HANDSHAKE_TIMEOUT", value_name = "TIME", value_parser = duration)]
    #[arg(default_value = "10s")]
    handshake_timeout: Duration,
}

impl TlsFlags {
    pub fn settings(self) -> Result<TlsSettings> {
        let may_show_identity = self.tls_client_ca.is_some() || self.lend_upstream_cert;
        if self.upstream_cert.is_some() && !may_show_identity {
            tracing::warn!(
                "--upstream-cert is withheld, or anyone who reaches the proxy could use it; if the server \
                 verifies clients, require their certificates with --tls-client-ca, or accept that with --lend-upstream-cert"
            );
        }
        ensure!(self.tls_cert.is_some() || !self.tls_first, "--tls-first needs --tls-cert");
        ensure!(
            self.upstream_ca.is_none() || !self.upstream_insecure,
            "--upstream-ca verifies the server and --upstream-insecure does not; give only one"
        );
        let identity =
            |cert: Option<_>, key| cert.zip(key).map(|(cert, key)| Identity { cert, key });
        Ok(TlsSettings {
            clients: identity(self.tls_cert, self.tls_key).map(|identity| TowardsClients {
                identity,
                client_ca: self.tls_client_ca,
                handshake_first: self.tls_first,
            }),
            server: TowardsServer {
                ca: self.upstream_ca,
                identity: identity(self.upstream_cert, self.upstream_key),
                may_show_identity,
                name: self.upstream_name,
                insecure: self.upstream_insecure,
            },
            handshake_timeout: self.handshake_timeout,
        })
    }
}
