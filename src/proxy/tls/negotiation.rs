//! Decides which sides of a new connection use TLS, by following the peers.

use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::pki_types::ServerName;

use super::Tls;
use super::handshake::{Connector, Failure, accept, first_line, starts_tls};
use crate::analyzer::{Ending, Input, Side};
use crate::proxy::info::Info;
use crate::proxy::protocol::Protocol;
use crate::proxy::proxy_header::ProxyHeader;
use crate::proxy::silence::{Greeting, WAITS_FOR_TLS};
use crate::proxy::stream::Stream;
use crate::proxy::tap::Tap;
use crate::proxy::timed_tap::TimedTap;
use crate::proxy::upstream::Upstream;
use crate::time::spoken;

/// A server that must use TLS and is silent for this long is waiting for the handshake.
const SILENCE: Duration = Duration::from_millis(100);

/// Both sockets, ready for the copy loop.
pub struct Legs {
    pub client: Stream,
    pub server: Stream,
}

impl Legs {
    pub fn untouched(client: TcpStream, server: TcpStream) -> Self {
        Self { client: Stream::Plain(client), server: Stream::Plain(server) }
    }
}

pub struct Negotiation<'a> {
    pub tls: &'a Tls,
    pub upstream: &'a Upstream,
    pub hide_cluster_urls: bool,
    pub proxy_header: Option<&'a ProxyHeader<'a>>,
    pub greeting: &'a Greeting<'a>,
}

impl Negotiation<'_> {
    /// Whether the proxy may have to take part in a handshake with either side.
    pub fn is_needed(&self) -> bool {
        self.has_certificate() || self.requires_server_tls()
    }

    /// Runs the handshakes that are called for.
    pub async fn run(
        &self,
        protocol: Protocol,
        client: TcpStream,
        server: TcpStream,
        tap: &mut TimedTap<impl Tap>,
    ) -> Result<Legs, Failure> {
        match protocol {
            Protocol::Nats => self.around_info(client, server, tap).await,
            Protocol::Mqtt | Protocol::WebSocket => self.client_first(client, server).await,
        }
    }

    /// NATS: TLS begins before the server's INFO, or straight after it.
    async fn around_info(
        &self,
        client: TcpStream,
        mut server: TcpStream,
        tap: &mut TimedTap<impl Tap>,
    ) -> Result<Legs, Failure> {
        let clients = self.tls.settings.clients.as_ref();
        let mut client_first = clients.is_some_and(|clients| clients.handshake_first);
        // With `--tls-first`, a client's hello says nothing about the server.
        let follows_hello = !client_first || self.requires_server_tls();
        let who_speaks = async {
            tokio::select! {
                biased;
                Ok(true) = starts_tls(&client, Side::Client), if follows_hello => Ok(Some(Side::Client)),
                spoke = starts_tls(&server, Side::Server) => spoke.map(|_| Some(Side::Server)),
                () = sleep(SILENCE), if self.requires_server_tls() => Ok(None),
            }
        };
        let speaker = self.await_server(who_speaks).await.map_err(|failure| match failure {
            Failure::Closed(_, Ending::Fin) if self.greeting.was_waiting_for_tls() => {
                Failure::Tls(Side::Server, WAITS_FOR_TLS.into())
            }
            other => other,
        })?;
        client_first |= speaker == Some(Side::Client);
        if let Some(header) = self.proxy_header {
            header.send(&mut server).await.map_err(Failure::ProxyHeader)?;
        }

        let (server, line) = if client_first && !self.has_certificate() {
            return Ok(Legs::untouched(client, server));
        } else if speaker == Some(Side::Server) {
            let line = self.await_server(first_line(&mut server)).await?;
            (Stream::Plain(server), line)
        } else {
            self.shake_server(self.connector().await?.connect_first(server)).await?
        };
        self.greeting.heard();
        let info = Info::parse(&line).ok_or_else(Failure::no_info)?;
        self.pass_info(client, server, info, client_first, tap).await
    }

    async fn pass_info(
        &self,
        client: TcpStream,
        server: Stream,
        mut info: Info<'_>,
        client_first: bool,
        tap: &mut TimedTap<impl Tap>,
    ) -> Result<Legs, Failure> {
        let (offered, required) = (info.offers_tls(), info.requires_tls());
        if self.requires_server_tls() && !offered && !server.is_tls() {
            return Err(Failure::no_tls_offered());
        }
        // Only a server that leaves the choice to its clients lets the proxy do the same.
        let optional = offered && !required && !client_first && !self.verifies_clients();
        let demand = self.has_certificate() && !optional;
        if demand {
            info.require_tls();
        } else if !self.has_certificate() {
            info.hide_tls();
        }
        if self.hide_cluster_urls {
            info.hide_cluster_urls();
        }

        let mut client =
            if client_first { self.demand_tls(client).await? } else { Stream::Plain(client) };
        let line = info.into_line();
        tap.feed(Input::Bytes { from: Side::Server, bytes: &line });
        let sent = client.send(&line).map_err(Failure::reset_by(Side::Client));
        self.await_client("read INFO", sent).await?;

        let wants_tls = required || self.needs_tls_for_plaintext();
        self.finish(Legs { client, server }, demand, |client_tls| {
            wants_tls || (offered && client_tls)
        })
        .await
    }

    /// MQTT and WebSocket: TLS, if any, comes before everything else.
    async fn client_first(&self, client: TcpStream, server: TcpStream) -> Result<Legs, Failure> {
        let always = self.needs_tls_for_plaintext();
        let demand = self.verifies_clients() || (self.has_certificate() && always);
        let follows = self.upstream.tls.is_none();
        self.finish(Legs::untouched(client, server), demand, |client_tls| {
            always || (follows && client_tls)
        })
        .await
    }

    /// Settles the client's side and then the server's, which `server_tls` derives from it.
    ///
    /// In that order, the proxy's certificate is not shown for a client that will be turned away.
    async fn finish(
        &self,
        legs: Legs,
        demand: bool,
        server_tls: impl FnOnce(bool) -> bool,
    ) -> Result<Legs, Failure> {
        let Legs { client, server } = legs;
        let client = match client {
            Stream::Plain(client) if demand => self.demand_tls(client).await?,
            Stream::Plain(client) if !self.chooses_tls(&client, &server).await? => {
                Stream::Plain(client)
            }
            Stream::Plain(client) if self.has_certificate() || server.is_tls() => {
                self.accept(client).await?
            }
            // With no certificate to end it, the client's TLS passes through.
            Stream::Plain(_) => return Ok(Legs { client, server }),
            encrypted => encrypted,
        };
        let server = match server {
            Stream::Plain(server) if server_tls(client.is_tls()) => {
                self.shake_server(self.connector().await?.connect(server)).await?
            }
            server => server,
        };
        Ok(Legs { client, server })
    }

    /// Whether a client that is free to choose starts TLS. One that lets the server go first does not.
    async fn chooses_tls(&self, client: &TcpStream, server: &Stream) -> Result<bool, Failure> {
        let server_goes_on = async {
            match server {
                Stream::Plain(server) => starts_tls(server, Side::Server).await.map(drop)?,
                // There is no peeking into TLS.
                Stream::Tls(_) => sleep(self.tls.settings.handshake_timeout).await,
            }
            Ok(false)
        };
        tokio::select! {
            biased;
            hello = starts_tls(client, Side::Client) => hello,
            silent = server_goes_on => silent,
        }
    }

    async fn demand_tls(&self, client: TcpStream) -> Result<Stream, Failure> {
        if !self.await_client("start TLS", starts_tls(&client, Side::Client)).await? {
            let reason = "the client sent plaintext where TLS is required";
            return Err(Failure::Tls(Side::Client, reason.into()));
        }
        self.accept(client).await
    }

    async fn accept(&self, client: TcpStream) -> Result<Stream, Failure> {
        let config = self.tls.for_clients.as_ref().ok_or_else(|| {
            let reason = "the client started TLS, but the proxy has no certificate (--tls-cert)";
            Failure::Tls(Side::Client, reason.into())
        })?;
        self.await_client("finish the handshake", accept(config, client)).await
    }

    async fn connector(&self) -> Result<Connector, Failure> {
        let host = &self.upstream.host;
        let given = self.tls.settings.server.name.clone();
        let name = given.or_else(|| ServerName::try_from(host.clone()).ok()).ok_or_else(|| {
            Failure::Tls(
                Side::Server,
                format!("no certificate can be for the name {host} (--upstream-name)"),
            )
        })?;
        Ok(Connector { connector: self.tls.for_server.current().await.into(), name })
    }

    async fn shake_server<R>(
        &self,
        handshake: impl Future<Output = Result<R, Failure>>,
    ) -> Result<R, Failure> {
        self.greeting.prompted();
        self.await_server(handshake).await.inspect(|_| self.greeting.heard())
    }

    async fn await_server<R>(
        &self,
        step: impl Future<Output = Result<R, Failure>>,
    ) -> Result<R, Failure> {
        let in_time =
            timeout(self.tls.settings.handshake_timeout, self.greeting.expect(step)).await;
        in_time.unwrap_or_else(|_| {
            self.greeting.report_silence();
            Err(Failure::Silence)
        })
    }

    async fn await_client<R>(
        &self,
        task: &str,
        step: impl Future<Output = Result<R, Failure>>,
    ) -> Result<R, Failure> {
        let limit = self.tls.settings.handshake_timeout;
        timeout(limit, step).await.map_err(|_| {
            let reason =
                format!("the client did not {task} within {} (--handshake-timeout)", spoken(limit));
            Failure::Tls(Side::Client, reason)
        })?
    }

    fn has_certificate(&self) -> bool {
        self.tls.for_clients.is_some()
    }

    fn verifies_clients(&self) -> bool {
        self.tls.settings.clients.as_ref().is_some_and(|clients| clients.client_ca.is_some())
    }

    /// The user asked for TLS towards this server, so one that offers none is an error.
    fn requires_server_tls(&self) -> bool {
        self.upstream.tls.unwrap_or(self.tls.settings.server.is_given())
    }

    /// Even a client that chose plaintext gets TLS towards the server.
    fn needs_tls_for_plaintext(&self) -> bool {
        self.upstream.tls.unwrap_or(self.requires_server_tls() && !self.has_certificate())
    }
}
