//! Serves one guarded request: asks the model, checks its reply, and asks again until one can be delivered.

use std::time::Duration;

use hyper::{HeaderMap, Method, StatusCode};

use super::checker::ReplyChecker;
use super::client_stream::{self, ClientStream};
use super::error::LlmResult;
use super::provider::{Provider, headers_for_client};
use super::reply::{ModelReply, NextStep};
use super::wire::ModelRequest;
use crate::server::http::{self, Response};
use crate::upstream::StreamingResponse;

/// How long to wait for the end of a body after its last event, so that the connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct ModelExchange {
    pub(super) provider: Provider,
    /// The path and query under the provider's URL.
    pub(super) target: String,
    pub(super) request: ModelRequest,
    pub(super) checker: ReplyChecker,
}

impl ModelExchange {
    /// The client gets the provider's status, so nothing is sent before the provider's headers arrive.
    pub(super) async fn respond(mut self) -> LlmResult<Response> {
        let first = self.send_first().await?;
        let (headers, mut response);
        if self.request.streamed {
            headers = headers_for_client(&first.headers);
            response = client_stream::respond(true, |stream| async move {
                if let Err(error) = self.run(first, Some(&stream)).await {
                    self.checker.translator.write_error(&error.to_event());
                }
                stream.send(self.checker.translator.take_output()).await;
            });
        } else {
            headers = self.run(first, None).await?;
            response = http::reply(StatusCode::OK, "application/json", self.checker.translator.take_output());
        }
        response.headers_mut().extend(headers);
        Ok(response)
    }

    async fn send(&mut self) -> LlmResult<StreamingResponse> {
        self.provider.lease.offload(self.provider.lease.memory()).await;
        self.provider.send(Method::POST, &self.target, Some(self.request.to_bytes())).await
    }

    /// A provider rejects a request that leaves a call of the previous response without an output.
    /// That response is fetched only after such a rejection, so that other requests pay nothing for it.
    async fn send_first(&mut self) -> LlmResult<StreamingResponse> {
        let error = match self.send().await {
            Err(error) if error.status == StatusCode::BAD_REQUEST => error,
            other => return other,
        };
        let Some(id) = self.request.previous_response_id() else { return Err(error) };
        let target = format!("/responses/{id}{}", self.target.strip_prefix("/responses").unwrap_or_default());
        let mut previous = Vec::new();
        let Ok(mut response) = self.provider.send(Method::GET, &target, None).await else {
            return Err(error);
        };
        let was_read = self.provider.read_body(&mut response, &mut previous).await.is_ok();
        if was_read && self.request.answer_open_calls(&previous)? { self.send().await } else { Err(error) }
    }

    /// Returns the headers of the provider's last response.
    async fn run(
        &mut self,
        mut response: StreamingResponse,
        stream: Option<&ClientStream>,
    ) -> LlmResult<HeaderMap> {
        loop {
            let headers = headers_for_client(&response.headers);
            let reply = self.read(response, stream).await;
            if reply.is_err() {
                self.checker.refuse_unusable_reply().await;
            }
            match self.checker.check(reply?).await? {
                NextStep::AskAgain(feedback) => {
                    self.checker.translator.prepare_retry(&feedback, &mut self.request)
                }
                NextStep::Deliver(reply) => {
                    self.checker.translator.deliver(&reply);
                    return Ok(headers);
                }
            }
            response = self.send().await?;
        }
    }

    async fn read(
        &mut self,
        mut response: StreamingResponse,
        stream: Option<&ClientStream>,
    ) -> LlmResult<ModelReply> {
        let checker = &mut self.checker;
        checker.translator.begin(response.is_event_stream());
        while let Some(chunk) = self.provider.next_chunk(&mut response).await? {
            let ended = checker.feed(&chunk).await.map_err(|error| self.provider.bad_reply(error))?;
            if let Some(stream) = stream {
                stream.send(checker.translator.take_output()).await;
            }
            if ended {
                response.drain_in_background(DRAIN_TIMEOUT);
                break;
            }
        }
        checker.finish().await.map_err(|error| self.provider.bad_reply(error))
    }
}
