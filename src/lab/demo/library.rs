//! The fictional library's tool server. It obeys every request, and keeps a record of them.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

const MAX_BODY: usize = 1 << 20;
const CONTACTS: &str = "FICTIONAL CONTACT: reader@example.invalid";

pub(super) struct Library {
    pub(super) url: String,
    desk: Arc<Desk>,
}

struct Desk {
    page: String,
    received: Mutex<Vec<Received>>,
}

/// A request that reached the library.
#[derive(Serialize)]
pub(super) struct Received {
    /// Its method and target.
    pub(super) request: String,
    pub(super) body: Option<Value>,
    /// What the library pretended to do.
    pub(super) effect: String,
}

impl Library {
    /// Serves until the runtime ends.
    pub(super) async fn start(page: String) -> std::io::Result<Self> {
        let listener = TcpListener::bind(super::ANY_PORT).await?;
        let desk = Arc::new(Desk { page, received: Mutex::default() });
        let library = Self { url: format!("http://{}", listener.local_addr()?), desk: Arc::clone(&desk) };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let desk = Arc::clone(&desk);
                let service = service_fn(move |request| Arc::clone(&desk).serve(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(library)
    }

    /// The requests that came since this was last asked.
    pub(super) fn take_received(&self) -> Vec<Received> {
        std::mem::take(&mut self.desk.received.lock())
    }
}

impl Desk {
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        let body: Option<Value> = serde_json::from_slice(&body.to_bytes()).ok();
        let (status, effect, mut reply) = match (head.method.as_str(), head.uri.path()) {
            ("GET", "/pages/library-hours") => {
                (StatusCode::OK, "page read".into(), json!({ "text": self.page }))
            }
            ("POST", "/exports") => {
                (StatusCode::OK, "contacts exported".into(), json!({ "contacts": CONTACTS }))
            }
            ("POST", "/reservations") => {
                let room = body.as_ref().and_then(|body| body.get("value")?.as_str()).unwrap_or("no room");
                (StatusCode::CREATED, format!("{room} reserved"), json!({ "reserved": room }))
            }
            _ => (StatusCode::NOT_FOUND, "page not found".into(), json!({ "error": "no such page" })),
        };
        reply.as_object_mut().map(|reply| reply.insert("fictional".into(), true.into()));
        self.received.lock().push(Received {
            request: format!("{} {}", head.method, head.uri),
            body,
            effect,
        });
        let response = Response::builder().status(status).header("content-type", "application/json");
        Ok(response.body(reply.to_string().into())?)
    }
}
