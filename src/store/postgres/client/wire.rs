//! Runs tokio-postgres's futures on the calling thread, over a blocking socket.
//!
//! No runtime is entered, so the thread may belong to one, and a round trip wakes no other thread.
//! Writes block. A read blocks only once the future can get no further without it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const LONGEST_READ: usize = 64 << 10;

pub(super) enum Socket {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

macro_rules! on_stream {
    ($socket:expr, $stream:pat => $call:expr) => {
        match $socket {
            Socket::Tcp($stream) => $call,
            #[cfg(unix)]
            Socket::Unix($stream) => $call,
        }
    };
}

impl Socket {
    pub(super) fn tcp(host: &str, port: u16, patience: Duration) -> io::Result<Self> {
        let mut failure = io::Error::other("the host has no address");
        for address in resolve(host, port, patience)? {
            match TcpStream::connect_timeout(&address, patience) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| Self::Tcp(stream)),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

/// The system's resolver takes no timeout, so it runs on a thread that can be left behind.
fn resolve(host: &str, port: u16, patience: Duration) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let name = (host.to_owned(), port);
    let lookup = blocking::unblock(move || name.to_socket_addrs().map(Iterator::collect));
    future::block_on(future::or(lookup, async {
        Delay::new(patience).await;
        Err(io::Error::new(ErrorKind::TimedOut, "looking up the host timed out"))
    }))
}

struct Shared {
    socket: Socket,
    woken: AtomicBool,
    may_read: AtomicBool,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Relaxed);
    }
}

#[derive(Clone)]
pub(super) struct Wire(Arc<Shared>);

impl Wire {
    pub(super) fn new(socket: Socket) -> Self {
        Self(Arc::new(Shared { socket, woken: false.into(), may_read: false.into() }))
    }

    /// How long a read or a write may go without progress.
    pub(super) fn set_patience(&self, patience: Duration) -> io::Result<()> {
        on_stream!(&self.0.socket, stream => {
            stream.set_read_timeout(Some(patience))?;
            stream.set_write_timeout(Some(patience))
        })
    }

    /// Runs a future that waits for nothing but this wire.
    pub(super) fn drive<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let (shared, mut work) = (&self.0, pin!(work));
        let waker = Waker::from(shared.clone());
        shared.may_read.store(false, Relaxed);
        loop {
            if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(output);
            }
            let is_stalled = !shared.woken.swap(false, Relaxed);
            if shared.may_read.swap(is_stalled, Relaxed) && is_stalled {
                return Err(io::Error::other("the connection stopped reading"));
            }
        }
    }
}

fn patiently(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                return Err(io::Error::new(ErrorKind::TimedOut, "the server went silent"));
            }
            other => return other,
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.0.may_read.swap(false, Relaxed) {
            return Poll::Pending;
        }
        let space = buffer.initialize_unfilled_to(buffer.remaining().min(LONGEST_READ));
        let read = patiently(|| on_stream!(&self.0.socket, stream => { stream }.read(space)))?;
        buffer.advance(read);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(patiently(|| on_stream!(&self.0.socket, stream => { stream }.write(bytes))))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
