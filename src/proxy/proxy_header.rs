//! `--proxy-protocol`: the line that tells the server a client's own address.
//!
//! The protocol has no answer. A server that does not take the line closes the connection, with an
//! error that looks just like the client's fault. So where there is doubt, the proxy holds the
//! client's bytes back for a moment, once for each server, to see what the line alone does.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::info::{Info, LONGEST_INFO};
use super::stream::is_closed_by_peer;
use crate::wire::proxy_header::unmapped;

/// Well within the 2 s that a server allows for TLS and for logging in.
const REFUSAL_WAIT: Duration = Duration::from_millis(300);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_SERVERS: usize = 256;
/// What a server says to a first line that is not CONNECT, without and with authentication.
const REFUSALS: [&str; 2] = ["Unknown Protocol Operation", "Authorization Violation"];

/// The servers that have taken a header, by address and by `server_id` where INFO came first.
pub struct Accepting(Mutex<LruCache<(SocketAddr, Option<String>), ()>>);

impl Default for Accepting {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_SERVERS)))
    }
}

pub struct ProxyHeader<'a> {
    pub client: SocketAddr,
    pub listener: SocketAddr,
    pub server: SocketAddr,
    pub accepting: &'a Accepting,
}

/// The server closed the connection on the header alone.
pub struct Refused {
    /// `None` where it expected a TLS handshake, and so said nothing.
    pub error: Option<&'static str>,
}

impl ProxyHeader<'_> {
    /// Call it only once the server has sent INFO, or TLS is to come first. A server with
    /// `handshake_first: auto` takes any early byte for a handshake, and then withholds INFO.
    pub async fn send(&self, server: &mut TcpStream) -> Result<(), Refused> {
        let greeting = unread(server);
        let info = lines(&greeting).next().and_then(Info::parse);
        let line = header_line(self.client, self.listener);
        if is_closed_by_peer(server) || server.write_all(line.as_bytes()).await.is_err() {
            // It left for a reason of its own, which reading from it will show.
            return Ok(());
        }
        // With `proxy_protocol`, INFO names no client address. Some releases still fail at TLS.
        let is_in_doubt = info.as_ref().is_none_or(|it| it.names_client_ip() || it.requires_tls());
        let key = (self.server, info.as_ref().and_then(Info::server_id));
        if !is_in_doubt || self.accepting.0.lock().get(&key).is_some() {
            return Ok(());
        }
        if !closes_soon(server).await {
            self.accepting.0.lock().insert(key, ());
            return Ok(());
        }
        let expects_tls = info.is_none_or(|info| info.requires_tls());
        refusal(&unread(server), expects_tls).map_or(Ok(()), Err)
    }
}

async fn closes_soon(server: &TcpStream) -> bool {
    // The unread INFO keeps the socket readable, so there is no event to wait for.
    let started = Instant::now();
    while !is_closed_by_peer(server) && started.elapsed() < REFUSAL_WAIT {
        sleep(POLL_INTERVAL).await;
    }
    is_closed_by_peer(server)
}

/// Whether a server that sent this and then closed did so because of the header.
fn refusal(sent: &[u8], expects_tls: bool) -> Option<Refused> {
    let Some(error) = lines(sent).find_map(|line| line.strip_prefix(b"-ERR ")) else {
        return expects_tls.then_some(Refused { error: None });
    };
    let text = String::from_utf8_lossy(error);
    let known = REFUSALS.into_iter().find(|refusal| text.contains(refusal))?;
    Some(Refused { error: Some(known) })
}

/// What has arrived, which is left for the client.
fn unread(socket: &TcpStream) -> Vec<u8> {
    let mut bytes = vec![0; LONGEST_INFO];
    let length = socket.peek(&mut bytes).now_or_never().and_then(Result::ok);
    bytes[..length.unwrap_or(0)].to_vec()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Version 1 of the PROXY protocol.
fn header_line(client: SocketAddr, listener: SocketAddr) -> String {
    let (from, to) = (unmapped(client), unmapped(listener));
    let family = match from.ip() {
        IpAddr::V4(_) => "TCP4",
        IpAddr::V6(_) => "TCP6",
    };
    format!("PROXY {family} {} {} {} {}\r\n", from.ip(), to.ip(), from.port(), to.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_the_family_that_the_client_used() {
        let line = |from: &str, to: &str| header_line(from.parse().unwrap(), to.parse().unwrap());
        assert_eq!(line("[::1]:5", "[::2]:6"), "PROXY TCP6 ::1 ::2 5 6\r\n");
        assert_eq!(
            line("[::ffff:10.0.0.1]:5", "[::ffff:10.0.0.2]:6"),
            "PROXY TCP4 10.0.0.1 10.0.0.2 5 6\r\n"
        );
    }
}
