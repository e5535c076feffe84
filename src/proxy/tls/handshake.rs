//! The steps of TLS negotiation: peeking, reading INFO, and the handshakes.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::reason::reason;
use super::reloading::Reloading;
use super::stream::{Encrypted, transport};
use crate::analyzer::{Ending, Input, Side};
use crate::proxy::info::{Info, LONGEST_INFO};
use crate::proxy::proxy_header::Refused;
use crate::proxy::stream::Stream;

/// The first byte of a TLS handshake record.
const HANDSHAKE: u8 = 0x16;

/// Why a connection never got as far as the copy loop.
pub enum Failure {
    /// A side left outside a handshake, as a health check does.
    Closed(Side, Ending),
    Tls(Side, String),
    ProxyHeader(Refused),
    /// The server left the proxy waiting, which is not a matter of TLS.
    Silence,
}

impl Failure {
    pub fn as_input(&self) -> Option<Input<'_>> {
        Some(match *self {
            Self::Closed(by, how) => Input::Closed { by, how },
            Self::Tls(with, ref reason) => Input::TlsFailed { with, reason },
            Self::ProxyHeader(Refused { error }) => Input::ProxyHeaderRefused { error },
            Self::Silence => return None,
        })
    }

    pub fn no_tls_offered() -> Self {
        let reason = "the server does not offer TLS, but the proxy was to use it \
                      (a tls:// upstream, an --upstream-* flag, or a client that shook hands first)";
        Self::Tls(Side::Server, reason.into())
    }

    pub fn no_info() -> Self {
        Self::Tls(
            Side::Server,
            "the server did not begin with INFO, as a NATS client port does".into(),
        )
    }

    pub fn reset_by(side: Side) -> impl Fn(io::Error) -> Self {
        move |_| Self::Closed(side, Ending::Reset)
    }

    fn in_handshake(with: Side) -> impl Fn(io::Error) -> Self {
        move |error| {
            let left = || format!("the {with} closed the connection during the handshake");
            Self::Tls(with, reason(with, &error).unwrap_or_else(left))
        }
    }
}

/// Waits for a side's next byte, leaves it unread, and says whether it begins a handshake.
pub async fn starts_tls(socket: &TcpStream, side: Side) -> Result<bool, Failure> {
    let mut first = [0];
    match socket.peek(&mut first).await.map_err(Failure::reset_by(side))? {
        0 => Err(Failure::Closed(side, Ending::Fin)),
        _ => Ok(first == [HANDSHAKE]),
    }
}

/// Reads the server's first line, and not a byte of what follows it.
pub async fn first_line(server: &mut TcpStream) -> Result<Vec<u8>, Failure> {
    let reset = Failure::reset_by(Side::Server);
    let (mut line, mut chunk) = (Vec::new(), vec![0; 4096]);
    while !line.ends_with(b"\n") && line.len() < LONGEST_INFO {
        let seen = server.peek(&mut chunk).await.map_err(&reset)?;
        if seen == 0 {
            return Err(Failure::Closed(Side::Server, Ending::Fin));
        }
        let length = memchr::memchr(b'\n', &chunk[..seen]).map_or(seen, |end| end + 1);
        server.read_exact(&mut chunk[..length]).await.map_err(&reset)?;
        line.extend_from_slice(&chunk[..length]);
    }
    Ok(line)
}

pub async fn accept(
    config: &Reloading<ServerConfig>,
    client: TcpStream,
) -> Result<Stream, Failure> {
    let handshake = TlsAcceptor::from(config.current().await).accept(transport(client));
    let stream = handshake.await.map_err(Failure::in_handshake(Side::Client))?;
    Ok(Stream::Tls(Encrypted::new(stream)))
}

/// What it takes to start TLS with one server.
pub struct Connector {
    pub connector: TlsConnector,
    pub name: ServerName<'static>,
}

impl Connector {
    pub async fn connect(self, server: TcpStream) -> Result<Stream, Failure> {
        let handshake = self.connector.connect(self.name, transport(server));
        let stream = handshake.await.map_err(Failure::in_handshake(Side::Server))?;
        Ok(Stream::Tls(Encrypted::new(stream)))
    }

    /// Shakes hands without waiting for INFO, and returns the INFO too.
    ///
    /// It may come inside TLS or ahead of it: a server with `handshake_first: auto`
    /// sends it in the clear after 50 ms, and then answers the hello that crossed it.
    pub async fn connect_first(self, server: TcpStream) -> Result<(Stream, Vec<u8>), Failure> {
        let failed = Failure::in_handshake(Side::Server);
        let (mut hello, mut taken) = (Vec::new(), Ok(0));
        let mut handshake = self.connector.connect_with(self.name, transport(server), |session| {
            taken = session.write_tls(&mut hello);
        });
        taken.map_err(&failed)?;

        let mut line = Vec::new();
        if let Some(transport) = handshake.get_mut() {
            let socket = transport.get_mut();
            socket.write_all(&hello).await.map_err(&failed)?;
            let mut first = [0];
            socket.peek(&mut first).await.map_err(&failed)?;
            if first.eq_ignore_ascii_case(b"I") {
                line = first_line(socket).await?;
                if !Info::parse(&line).ok_or_else(Failure::no_info)?.offers_tls() {
                    return Err(Failure::no_tls_offered());
                }
            }
        }

        let mut stream = handshake.await.map_err(&failed)?;
        if line.is_empty() {
            let mut start = (&mut stream).take(LONGEST_INFO as u64);
            start.read_until(b'\n', &mut line).await.map_err(&failed)?;
        }
        Ok((Stream::Tls(Encrypted::new(stream)), line))
    }
}
