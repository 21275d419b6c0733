//! Passes a provider's response on unchanged. This serves the harmless routes, and all routes in shadow mode.

use hyper::header::CONTENT_TYPE;

use super::checker::ReplyChecker;
use super::client_stream::{self, ClientStream};
use super::error::LlmResult;
use super::provider::{Provider, headers_for_client};
use super::wire::{ReplyError, to_text};
use crate::server::http::{self, Response};
use crate::upstream::{StreamingResponse, sse};

pub(super) struct Passthrough {
    pub(super) provider: Provider,
    /// In shadow mode, this records what would have been decided. It is removed once it has done so.
    pub(super) checker: Option<ReplyChecker>,
}

impl Passthrough {
    pub(super) async fn respond(mut self, mut upstream: StreamingResponse) -> LlmResult<Response> {
        let mut headers = headers_for_client(&upstream.headers);
        headers.extend(upstream.headers.get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())));
        if let Some(checker) = &mut self.checker {
            checker.begin();
        }
        let mut response = if upstream.is_event_stream() {
            client_stream::respond(|mut stream| async move {
                if let Err(error) = self.copy_stream(upstream, &mut stream).await {
                    let event = sse::frame(Some("error"), to_text(&error.to_event()).as_bytes());
                    stream.send([b"\n\n", &event[..]].concat().into()).await;
                }
            })
        } else {
            let mut body = Vec::new();
            let read = self.provider.read_body(&mut upstream, &mut body).await;
            self.observe(Some(&body)).await?;
            self.refuse_on_error(read).await?;
            self.observe(None).await?;
            http::reply(upstream.status, "application/octet-stream", body)
        };
        response.headers_mut().extend(headers);
        Ok(response)
    }

    async fn copy_stream(
        &mut self,
        mut upstream: StreamingResponse,
        stream: &mut ClientStream,
    ) -> LlmResult<()> {
        loop {
            let chunk = self.provider.next_chunk(&mut upstream).await;
            let chunk = self.refuse_on_error(chunk).await?;
            // The calls are recorded before the client gets the reply's last event.
            self.observe(chunk.as_deref()).await?;
            let Some(chunk) = chunk else { return Ok(()) };
            stream.send(chunk).await;
        }
    }

    async fn refuse_on_error<T>(&mut self, read: LlmResult<T>) -> LlmResult<T> {
        if let (Err(_), Some(checker)) = (&read, &mut self.checker) {
            checker.refuse_unusable_reply().await;
        }
        read
    }

    /// Gives the checker the next chunk of the reply, or `None` at its end.
    async fn observe(&mut self, chunk: Option<&[u8]>) -> LlmResult<()> {
        let Some(checker) = &mut self.checker else { return Ok(()) };
        let ended = if let Some(chunk) = chunk { checker.feed(chunk).await } else { Ok(true) };
        if ended == Ok(false) {
            return Ok(());
        }
        let reply = match ended {
            Ok(_) => checker.finish().await,
            Err(error) => Err(error),
        };
        match reply {
            Ok(reply) => drop(checker.decider.check(reply).await?),
            Err(error) => {
                if let ReplyError::Unreadable(why) = error {
                    tracing::warn!(
                        task = &*checker.decider.caller.task.id,
                        "SHADOW MODE: would have withheld a reply: {why}"
                    );
                }
                checker.refuse_unusable_reply().await;
            }
        }
        self.checker = None;
        Ok(())
    }
}
