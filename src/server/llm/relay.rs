//! Replies that pass byte for byte: those of harmless routes, and all in shadow mode.

use bytes::Bytes;
use hyper::header::CONTENT_TYPE;

use super::exchange::Exchange;
use super::failure::Failure;
use super::outlet::{self, Outlet};
use super::provider::{self, Provider};
use super::wire::Broken;
use crate::server::http::{self, Response};
use crate::upstream::{StreamingResponse, sse};

/// Where a reply comes from, and whether its calls and text are to be recorded.
pub(super) enum Relay {
    Unread(Provider),
    Shadowed(Box<Exchange>),
}

impl Relay {
    pub(super) async fn respond(mut self, mut reply: StreamingResponse) -> Result<Response, Box<Failure>> {
        let (status, mut headers) = (reply.status, provider::returned(&reply.headers));
        headers.extend(reply.headers.get(CONTENT_TYPE).map(|label| (CONTENT_TYPE, label.clone())));
        if let Self::Shadowed(exchange) = &mut self {
            exchange.reader.begin(reply.is_event_stream());
        }
        let mut response = if reply.is_event_stream() {
            outlet::stream(false, |outlet| async move {
                if let Err(failure) = self.pass(reply, &outlet).await {
                    let error = sse::frame(Some("error"), failure.event().to_string().as_bytes());
                    outlet.send(Some([b"\n\n", &error[..]].concat().into())).await;
                }
            })
        } else {
            let body = self.provider().whole(&mut reply).await?;
            if self.watch(Some(&body)).await? {
                self.watch(None).await?;
            }
            http::reply(status, "application/octet-stream", body)
        };
        response.headers_mut().extend(headers);
        Ok(response)
    }

    pub(super) fn provider(&self) -> &Provider {
        match self {
            Self::Unread(provider) => provider,
            Self::Shadowed(exchange) => &exchange.provider,
        }
    }

    async fn pass(&mut self, mut reply: StreamingResponse, outlet: &Outlet) -> Result<(), Box<Failure>> {
        let mut watching = true;
        loop {
            let chunk = self.provider().chunk(&mut reply).await?;
            // The calls are on record before the client has the reply's last event.
            watching = watching && self.watch(chunk.as_ref()).await?;
            if chunk.is_none() {
                return Ok(());
            }
            outlet.send(chunk).await;
        }
    }

    /// Takes a piece of the reply, or its end. True while there is more to look for.
    async fn watch(&mut self, chunk: Option<&Bytes>) -> Result<bool, Box<Failure>> {
        let Self::Shadowed(exchange) = self else { return Ok(false) };
        let draft = match chunk.map_or(Ok(true), |chunk| exchange.reader.feed(chunk)) {
            Ok(false) => return Ok(true),
            Ok(true) => exchange.reader.draft(),
            Err(broken) => Err(broken),
        };
        match draft {
            Ok(draft) => {
                exchange.judge(&draft, 0).await?;
                exchange.decide(draft).await?;
            }
            Err(Broken::Reported(_)) => {}
            Err(Broken::Unreadable(why)) => {
                tracing::warn!(task = &*exchange.task.id, "SHADOW MODE: would have withheld a reply: {why}");
            }
        }
        Ok(false)
    }
}
