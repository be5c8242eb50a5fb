//! Accepts connections, and holds each to the limits that a router cannot see.

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use axum::response::IntoResponse;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;

use crate::{App, api, error::ApiError, limits};

const BACKLOG: u32 = 1024;
/// A failure to accept, such as too many open files, would otherwise repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// So many connections past the limit are told why, each within this time. Others are just closed.
const REFUSALS: usize = 256;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Listens on `address`, such as `127.0.0.1:7878`, with room for a burst of new connections.
pub async fn listen(address: &str) -> io::Result<TcpListener> {
    let found = lookup_host(address.trim()).await?.min_by_key(|address| address.is_ipv6());
    let address = found.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) async fn serve(app: Arc<App>, listener: TcpListener, stop: impl Future<Output = ()>) {
    let limits = app.limits;
    let router = api::router::<()>(app.clone()).fallback(async || ApiError::no_such_route()).with_state(());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.request_timeout);
    http.max_header_size(limits::HEADER_BYTES).max_headers(limits::HEADERS);
    let (room, refusals) = (Arc::new(Semaphore::new(limits.connections)), Arc::new(Semaphore::new(REFUSALS)));
    let (graceful, mut tasks, mut stop) = (GracefulShutdown::new(), JoinSet::new(), pin!(stop));
    loop {
        let stream = tokio::select! {
            () = &mut stop => break,
            Some(_) = tasks.join_next() => continue,
            stream = accept(&listener) => stream,
        };
        if let Ok(place) = room.clone().try_acquire_owned() {
            let mut stream = TimeoutWriter::new(stream);
            stream.set_timeout(Some(limits.stall_timeout));
            let service = TowerToHyperService::new(router.clone());
            let connection = graceful.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
            tasks.spawn(async move {
                connection.await.unwrap_or_else(|error| tracing::debug!(%error, "a connection was lost"));
                drop(place);
            });
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            let refuse = service_fn(async |_| Ok::<_, Infallible>(ApiError::overloaded("connections").into_response()));
            let connection = http.clone().keep_alive(false).serve_connection(TokioIo::new(stream), refuse);
            tasks.spawn(async move { drop((timeout(REFUSAL_TIMEOUT, connection).await, place)) });
        }
    }
    drop(listener);
    app.stopping.cancel();
    if timeout(limits.grace, graceful.shutdown()).await.is_err() {
        tracing::warn!("requests in progress were cut off");
    }
    tasks.shutdown().await;
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return stream,
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
