//! A socket whose handshake is done.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

/// rustls alone would ask the kernel for 4 KiB at a time.
const CIPHERTEXT_READ: usize = 32 * 1024;

pub type Transport = BufReader<TcpStream>;

pub fn transport(socket: TcpStream) -> Transport {
    BufReader::with_capacity(CIPHERTEXT_READ, socket)
}

pub struct Encrypted {
    pub stream: TlsStream<Transport>,
    /// Met behind plaintext, which goes first.
    failure: Option<io::Error>,
}

impl Encrypted {
    pub fn new(stream: impl Into<TlsStream<Transport>>) -> Box<Self> {
        Box::new(Self { stream: stream.into(), failure: None })
    }

    /// Gathers every record that has arrived, so that one write forwards them all.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.failure.is_none() && buffer.remaining() > 0 {
            let before = buffer.filled().len();
            match Pin::new(&mut self.stream).poll_read(cx, buffer) {
                Poll::Pending if before == 0 => return Poll::Pending,
                Poll::Ready(Ok(())) if buffer.filled().len() > before => {}
                Poll::Ready(Err(error)) => self.failure = Some(error),
                Poll::Pending | Poll::Ready(Ok(())) => break,
            }
        }
        // Many clients close their socket without first closing TLS.
        Poll::Ready(match self.failure.take_if(|_| buffer.filled().is_empty()) {
            Some(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(()),
        })
    }

    pub fn socket(&self) -> &TcpStream {
        self.stream.get_ref().0.get_ref()
    }

    pub fn into_socket(self) -> TcpStream {
        match self.stream {
            TlsStream::Client(stream) => stream.into_inner().0.into_inner(),
            TlsStream::Server(stream) => stream.into_inner().0.into_inner(),
        }
    }
}
