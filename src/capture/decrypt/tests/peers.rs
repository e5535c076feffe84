//! A client and a server of rustls, and a record of what passes between them.

use std::io::{Read, Write};
use std::sync::Arc;

use data_encoding::HEXLOWER;
use parking_lot::Mutex;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::{
    ALL_VERSIONS, ClientConfig, ClientConnection, Connection, HandshakeKind, KeyLog, RootCertStore,
    ServerConfig, ServerConnection, SupportedCipherSuite,
};

use crate::analyzer::{Input, Side};

pub struct Peers {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    log: Arc<Log>,
    suite: SupportedCipherSuite,
    dialled_name: &'static str,
    updates_keys: bool,
}

#[derive(Debug, Default)]
struct Log(Mutex<String>);

impl KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        *self.0.lock() +=
            &format!("{label} {} {}\n", HEXLOWER.encode(random), HEXLOWER.encode(secret));
    }
}

#[derive(Clone)]
pub struct Recorded {
    pub wire: Vec<(Side, Vec<u8>)>,
    pub plaintext: [Vec<u8>; 2],
    pub log: String,
    pub kind: HandshakeKind,
}

impl Recorded {
    pub fn packets(&self, size: usize) -> Vec<Input<'_>> {
        let flights =
            self.wire.iter().flat_map(|(from, bytes)| bytes.chunks(size).map(|it| (*from, it)));
        flights.map(|(from, bytes)| Input::Bytes { from, bytes }).collect()
    }

    pub fn sent_by(&self, side: Side) -> Vec<u8> {
        self.wire
            .iter()
            .filter(|(from, _)| *from == side)
            .flat_map(|(_, bytes)| bytes.clone())
            .collect()
    }
}

impl Peers {
    pub fn new(suite: &SupportedCipherSuite) -> Self {
        Self::build(*suite, false)
    }

    /// The server takes only a group for which the client sends no share at first.
    pub fn with_retry(self) -> Self {
        Self::build(self.suite, true)
    }

    pub fn without_updates(self) -> Self {
        Self { updates_keys: false, ..self }
    }

    pub fn distrustful(self) -> Self {
        Self { dialled_name: "other.test", ..self }
    }

    #[expect(deprecated, reason = "ring is the only provider that is built")]
    fn build(suite: SupportedCipherSuite, retries: bool) -> Self {
        let identity = rcgen::generate_simple_self_signed(["nats.test".to_owned()]).unwrap();
        let mut provider =
            CryptoProvider { cipher_suites: vec![suite], ..ring::default_provider() };
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let mut client = ClientConfig::builder_with_provider(provider.clone().into())
            .with_protocol_versions(ALL_VERSIONS)
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let log = Arc::new(Log::default());
        client.key_log = log.clone();
        provider.kx_groups.drain(..usize::from(retries));
        let server = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(ALL_VERSIONS)
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into())
            .unwrap();
        let (client, server) = (Arc::new(client), Arc::new(server));
        Self { client, server, log, suite, dialled_name: "nats.test", updates_keys: true }
    }

    /// A session of this many requests. The second spans records, and after every third the keys
    /// are updated, if the version has that.
    pub fn record(&self, requests: usize) -> Recorded {
        let name = self.dialled_name.try_into().unwrap();
        let mut ends = [
            Connection::from(ClientConnection::new(self.client.clone(), name).unwrap()),
            Connection::from(ServerConnection::new(self.server.clone()).unwrap()),
        ];
        let (mut wire, mut plaintext) = (Vec::new(), [Vec::new(), Vec::new()]);
        exchange(&mut ends, &mut wire);
        for number in 0..requests {
            let filler: String =
                (0..if number == 1 { 8000 } else { 0 }).map(|n| format!("{n} ")).collect();
            for (side, text) in [format!("{filler}request {number}\n"), format!("reply {number}\n")]
                .iter()
                .enumerate()
            {
                ends[side].writer().write_all(text.as_bytes()).unwrap();
                plaintext[side].extend(text.as_bytes());
                exchange(&mut ends, &mut wire);
            }
            if self.updates_keys && self.suite.tls13().is_some() && number % 3 == 2 {
                ends[0].refresh_traffic_keys().unwrap();
            }
        }
        let (log, kind) =
            (std::mem::take(&mut *self.log.0.lock()), ends[0].handshake_kind().unwrap());
        Recorded { wire, plaintext, log, kind }
    }
}

/// Until neither has more to send.
fn exchange(ends: &mut [Connection; 2], wire: &mut Vec<(Side, Vec<u8>)>) {
    while let Some(from) =
        [Side::Client, Side::Server].into_iter().find(|it| ends[*it as usize].wants_write())
    {
        let mut bytes = Vec::new();
        while ends[from as usize].write_tls(&mut bytes).unwrap() > 0 {}
        let (receiver, mut unread) = (&mut ends[from.opposite() as usize], &bytes[..]);
        while !unread.is_empty()
            && receiver.read_tls(&mut unread).is_ok()
            && receiver.process_new_packets().is_ok()
        {
            // It ends in `WouldBlock`.
            let _ = receiver.reader().read_to_end(&mut Vec::new());
        }
        wire.push((from, bytes));
    }
}
