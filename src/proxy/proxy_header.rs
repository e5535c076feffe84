//! `--proxy-protocol`: the line that tells the server a client's own address.

use std::net::{IpAddr, SocketAddr};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

pub struct ProxyHeader {
    line: String,
}

impl ProxyHeader {
    /// Version 1 of the PROXY protocol.
    pub fn new(client: SocketAddr, listener: SocketAddr) -> Self {
        let (from, to) = (unmapped(client), unmapped(listener));
        let family = match from.ip() {
            IpAddr::V4(_) => "TCP4",
            IpAddr::V6(_) => "TCP6",
        };
        Self {
            line: format!(
                "PROXY {family} {} {} {} {}\r\n",
                from.ip(),
                to.ip(),
                from.port(),
                to.port()
            ),
        }
    }

    /// Call it only once the server has sent INFO, or TLS is to come first. A server with
    /// `handshake_first: auto` takes any early byte for a handshake, and then withholds INFO.
    pub async fn send(&self, server: &mut TcpStream) {
        // If the server is gone, reading from it will say so.
        let _ = server.write_all(self.line.as_bytes()).await;
    }
}

/// An IPv6 listener sees its IPv4 clients as `::ffff:a.b.c.d`.
pub fn unmapped(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_the_family_that_the_client_used() {
        let line = |from: &str, to: &str| {
            ProxyHeader::new(from.parse().unwrap(), to.parse().unwrap()).line
        };
        assert_eq!(line("[::1]:5", "[::2]:6"), "PROXY TCP6 ::1 ::2 5 6\r\n");
        assert_eq!(
            line("[::ffff:10.0.0.1]:5", "[::ffff:10.0.0.2]:6"),
            "PROXY TCP4 10.0.0.1 10.0.0.2 5 6\r\n"
        );
    }
}
