//! Serves one guarded request: asks the model, checks its reply, and asks again until one can be delivered.

use std::time::Duration;

use hyper::{HeaderMap, Method, StatusCode};

use super::checker::ReplyChecker;
use super::client_stream::{self, ClientStream, keeping_alive};
use super::error::LlmResult;
use super::provider::{Provider, headers_for_client};
use super::reply::{ClientReply, ModelReply, NextStep, StopReason};
use super::turn_store::TurnStore;
use super::wire::Conversation;
use crate::server::http::{self, Response};
use crate::upstream::StreamingResponse;

/// How long to wait for the end of a body after its last event, so that the connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct ModelExchange {
    pub(super) provider: Provider,
    /// The path and query under the provider's URL.
    pub(super) target: String,
    pub(super) conversation: Conversation,
    pub(super) turn_store: TurnStore,
    pub(super) checker: ReplyChecker,
}

impl ModelExchange {
    /// The client gets the provider's status, so nothing is sent before the provider's headers arrive.
    pub(super) async fn respond(mut self) -> LlmResult<Response> {
        let first = self.send_first().await?;
        let (headers, mut response);
        if self.conversation.request.streamed {
            headers = headers_for_client(&first.headers);
            response = client_stream::respond(|mut stream| async move {
                if let Err(error) = self.run(first, Some(&mut stream)).await {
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

    async fn send(&mut self, stream: Option<&mut ClientStream>) -> LlmResult<StreamingResponse> {
        self.provider.lease.offload(self.provider.lease.memory()).await;
        let sending =
            self.provider.send(Method::POST, &self.target, Some(self.conversation.request.to_bytes()));
        keeping_alive(stream, &mut self.checker.translator, sending).await
    }

    /// A provider rejects a request that leaves a call of the previous response without an output.
    /// That response is fetched only after such a rejection, so that other requests pay nothing for it.
    async fn send_first(&mut self) -> LlmResult<StreamingResponse> {
        let error = match self.send(None).await {
            Err(error) if error.status == StatusCode::BAD_REQUEST => error,
            other => return other,
        };
        let Some(id) = self.conversation.request.previous_response_id() else { return Err(error) };
        let target = self.target.replacen("/responses", &format!("/responses/{id}"), 1);
        let mut previous = Vec::new();
        let Ok(mut response) = self.provider.send(Method::GET, &target, None).await else {
            return Err(error);
        };
        let was_read = self.provider.read_body(&mut response, &mut previous).await.is_ok();
        if was_read && self.conversation.request.answer_open_calls(&previous)? {
            self.send(None).await
        } else {
            Err(error)
        }
    }

    /// Returns the headers of the provider's last response.
    async fn run(
        &mut self,
        first: StreamingResponse,
        stream: Option<&mut ClientStream>,
    ) -> LlmResult<HeaderMap> {
        let outcome = self.ask_until_deliverable(first, stream).await;
        if outcome.as_ref().is_err_and(|error| error.is_retried_by_clients()) {
            self.keep_for_a_repeat().await;
        }
        outcome
    }

    /// Stores the hidden turns so far, because the client is about to send the same request again.
    async fn keep_for_a_repeat(&mut self) {
        if let Some(turns) = self.conversation.record_failure() {
            Box::pin(self.turn_store.keep(&self.provider.guard, &turns, self.checker.usage)).await;
        }
    }

    async fn ask_until_deliverable(
        &mut self,
        mut response: StreamingResponse,
        mut stream: Option<&mut ClientStream>,
    ) -> LlmResult<HeaderMap> {
        loop {
            let headers = headers_for_client(&response.headers);
            let reply = self.read(response, stream.as_deref_mut()).await;
            if reply.is_err() {
                self.checker.refuse_unusable_reply().await;
            }
            let has_failed = reply.as_ref().is_ok_and(|reply| reply.stop == StopReason::Failed);
            let ReplyChecker { translator, decider, .. } = &mut self.checker;
            match keeping_alive(stream.as_deref_mut(), translator, Box::pin(decider.check(reply?))).await? {
                NextStep::AskAgain { decided, correction } => {
                    self.conversation.add_turn(translator.turn(&decided), correction.as_deref());
                    translator.restart();
                }
                NextStep::Deliver(reply) if has_failed => {
                    translator.deliver(&reply);
                    self.keep_for_a_repeat().await;
                    return Ok(headers);
                }
                NextStep::Deliver(reply) => {
                    self.deliver(&reply).await;
                    return Ok(headers);
                }
            }
            self.provider.guard.metrics.asked_model_again(&self.provider.name);
            response = self.send(stream.as_deref_mut()).await?;
        }
    }

    /// INVARIANT: the hidden turns are stored before the client has the end of the reply, and can send its next request.
    async fn deliver(&mut self, reply: &ClientReply) {
        let translator = &mut self.checker.translator;
        let turn = self.conversation.hides_turns(reply).then(|| translator.turn(&reply.decided));
        let delivered = translator.deliver(reply);
        if let Some(turn) = turn {
            self.provider.lease.offload(self.provider.lease.memory()).await;
            let turns = self.conversation.record(reply, turn, delivered);
            Box::pin(self.turn_store.keep(&self.provider.guard, &turns, self.checker.usage)).await;
        }
    }

    async fn read(
        &mut self,
        mut response: StreamingResponse,
        mut stream: Option<&mut ClientStream>,
    ) -> LlmResult<ModelReply> {
        let (provider, checker) = (&self.provider, &mut self.checker);
        checker.begin();
        while let Some(chunk) =
            keeping_alive(stream.as_deref_mut(), &mut checker.translator, provider.next_chunk(&mut response))
                .await?
        {
            let ended = checker.feed(&chunk).await.map_err(|error| provider.bad_reply(error))?;
            if let Some(stream) = &mut stream {
                stream.send(checker.translator.take_output()).await;
            }
            if ended {
                response.drain_in_background(DRAIN_TIMEOUT);
                break;
            }
        }
        checker.finish().await.map_err(|error| provider.bad_reply(error))
    }
}
