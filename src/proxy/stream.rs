//! The socket towards one side.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::tls::Encrypted;

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<Encrypted>),
}

impl Stream {
    pub fn is_tls(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    pub fn is_closed_by_peer(&self) -> bool {
        is_closed_by_peer(match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.socket(),
        })
    }

    /// Reads what has arrived; 0 is the end of input.
    ///
    /// Tokio takes a short read to mean that the socket is empty, so the next call costs no syscall.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        match self {
            Self::Plain(socket) => ready!(Pin::new(socket).poll_read(cx, &mut buffer))?,
            Self::Tls(tls) => ready!(tls.poll_read(cx, &mut buffer))?,
        }
        Poll::Ready(Ok(buffer.filled().len()))
    }

    /// Sends as much as the socket takes, and leaves in `bytes` what it did not.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, bytes: &mut &[u8]) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => poll_send(socket, cx, bytes),
            Self::Tls(tls) => poll_send(&mut tls.stream, cx, bytes),
        }
    }

    pub async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        poll_fn(|cx| self.poll_send(cx, &mut bytes)).await
    }

    pub fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => Pin::new(socket).poll_shutdown(cx),
            Self::Tls(tls) => Pin::new(&mut tls.stream).poll_shutdown(cx),
        }
    }

    /// Ends the connection with a reset, once what was written has left or `deadline` has come.
    pub async fn reset(self, deadline: Instant) -> io::Result<()> {
        let socket = match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.into_socket(),
        };
        socket.set_zero_linger()?;
        timeout_at(deadline, close_when_sent(socket)).await?
    }
}

/// Whether a FIN or a reset has arrived, even behind bytes that are yet to be read.
pub fn is_closed_by_peer(socket: &TcpStream) -> bool {
    matches!(socket.ready(Interest::READABLE).now_or_never(), Some(Ok(ready)) if ready.is_read_closed())
}

fn poll_send(
    writer: &mut (impl AsyncWrite + Unpin),
    cx: &mut Context<'_>,
    bytes: &mut &[u8],
) -> Poll<io::Result<()>> {
    while !bytes.is_empty() {
        match ready!(Pin::new(&mut *writer).poll_write(cx, bytes))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => *bytes = &bytes[written..],
        }
    }
    Pin::new(writer).poll_flush(cx)
}

/// A reset discards whatever the kernel has not sent yet, so this waits until that is nothing.
async fn close_when_sent(socket: TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_notsent_lowat(1)?;
    // Registering afresh drops the readiness that the runtime remembers.
    TcpStream::from_std(socket.into_std()?)?.writable().await
}
