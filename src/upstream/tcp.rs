//! Opens a TCP connection to whichever of a host's addresses answers first, as in RFC 8305.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};

/// How long an address has to answer before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// An IPv6 address may be in brackets.
pub(super) async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((host.trim_matches(['[', ']']), port)).await?.collect();
    let stream = connect_to_any(addresses).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_to_any(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut untried, mut attempts) = (addresses.into_iter(), FuturesUnordered::new());
    let mut last_error = io::Error::other("the host has no address");
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        tokio::select! {
            biased;
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;
    use tokio::time::timeout;

    use super::*;

    fn bound() -> (SocketAddr, TcpSocket) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        (socket.local_addr().unwrap(), socket)
    }

    #[tokio::test]
    async fn an_address_that_refuses_or_stays_silent_does_not_hide_the_next() {
        let ((refusing, _bound), (silent, full), (working, open)) = (bound(), bound(), bound());
        let _listeners = (full.listen(1).unwrap(), open.listen(8).unwrap());
        // A listener whose queue is full ignores further attempts.
        let mut queued = Vec::new();
        while let Ok(Ok(stream)) = timeout(HEAD_START, TcpStream::connect(silent)).await {
            queued.push(stream);
        }
        let stream = timeout(Duration::from_secs(10), connect_to_any(vec![refusing, silent, working])).await;
        assert_eq!(stream.unwrap().unwrap().peer_addr().unwrap(), working);
        let error = connect_to_any(vec![refusing, refusing]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
