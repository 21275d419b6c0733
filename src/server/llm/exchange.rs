//! One request of the client's: ask the model, decide, and ask again until there is a reply to give.

use std::sync::Arc;
use std::time::Duration;

use hyper::{HeaderMap, Method, StatusCode};

use super::failure::Failure;
use super::outlet::{self, Outlet};
use super::provider::{self, Provider};
use super::wire::{Api, Asked, Delivery, Draft, Feedback, Proposal, Reader, Unfit, Verdict, chain};
use crate::server::guard::{Judged, Released, Task};
use crate::server::http::{self, Response};
use crate::upstream::StreamingResponse;

/// How often the model is asked again after all of its calls were refused.
const RETRIES: u32 = 2;
/// How long a connection is kept for the end of a body whose last event has come.
const TAIL: Duration = Duration::from_secs(1);
const CUT_SHORT: &str = "The reply was cut short, so the call may be incomplete.";

pub(super) struct Exchange {
    pub(super) provider: Provider,
    pub(super) task: Arc<Task>,
    pub(super) api: Api,
    pub(super) target: String,
    pub(super) asked: Asked,
    /// The user's last message, if the task has a reply contract.
    pub(super) contract: Option<String>,
    pub(super) reader: Reader,
}

impl Exchange {
    /// The provider's status reaches the client, so nothing is answered before its first reply's head.
    pub(super) async fn respond(mut self) -> Result<Response, Box<Failure>> {
        let first = self.ask_first().await?;
        let (headers, mut response) = if self.asked.streamed {
            let headers = provider::returned(&first.headers);
            let write = |outlet| async move {
                if let Err(failure) = self.converse(first, Some(&outlet)).await {
                    self.reader.fail(failure.event());
                }
                outlet.send(self.reader.out.take()).await;
            };
            (headers, outlet::stream(true, write))
        } else {
            let headers = self.converse(first, None).await?;
            (
                headers,
                http::reply(StatusCode::OK, "application/json", self.reader.out.take().unwrap_or_default()),
            )
        };
        response.headers_mut().extend(headers);
        Ok(response)
    }

    async fn ask(&mut self) -> Result<StreamingResponse, Box<Failure>> {
        let body = serde_json::to_vec(&self.asked.body).unwrap_or_default();
        self.provider.open(Method::POST, &self.target, Some(body.into())).await
    }

    /// A provider rejects a request that leaves a call of the previous response without an output.
    /// Only then is that response fetched, so that other requests pay nothing for it.
    async fn ask_first(&mut self) -> Result<StreamingResponse, Box<Failure>> {
        let failure = match self.ask().await {
            Err(failure) if self.api == Api::Responses && failure.status == StatusCode::BAD_REQUEST => {
                failure
            }
            other => return other,
        };
        let Some(id) = chain::previous(&self.asked.body) else { return Err(failure) };
        let query = self.target.strip_prefix("/responses").unwrap_or_default();
        let (provider, target) = (&self.provider, format!("/responses/{id}{query}"));
        let fetched = async { provider.whole(&mut provider.open(Method::GET, &target, None).await?).await };
        let previous = fetched
            .await
            .ok()
            .and_then(|it| taskgate_core::json::document(std::str::from_utf8(&it).ok()?).ok());
        match previous.map(|previous| chain::mend(&mut self.asked.body, &previous)) {
            Some(Ok(true)) => self.ask().await,
            Some(Err(why)) => Err(Failure::unfit(Unfit::Unguarded(why))),
            Some(Ok(false)) | None => Err(failure),
        }
    }

    /// Gives the headers of the provider's last reply.
    async fn converse(
        &mut self,
        mut reply: StreamingResponse,
        outlet: Option<&Outlet>,
    ) -> Result<HeaderMap, Box<Failure>> {
        let (mut corrections, mut retries) = (0, 0);
        loop {
            let headers = provider::returned(&reply.headers);
            let draft = self.read(reply, outlet).await?;
            // The text comes first, so that no call of a reply that is not delivered is charged.
            match self.judge(&draft, corrections).await? {
                Judged::AskAgain(correction) => {
                    corrections += 1;
                    self.reader.ask_again(Feedback::Correction(&correction), &mut self.asked.body);
                }
                Judged::Withheld(handoff) => {
                    self.reader.deliver(Delivery::Handoff(&handoff));
                    return Ok(headers);
                }
                Judged::Kept => {
                    let may_retry =
                        retries < RETRIES && draft.single && !draft.cut_short && !draft.calls.is_empty();
                    let verdicts = self.decide(draft).await?;
                    if !may_retry || verdicts.iter().any(|verdict| verdict.released.is_ok()) {
                        self.reader.deliver(Delivery::Reply(&verdicts));
                        return Ok(headers);
                    }
                    retries += 1;
                    self.reader.ask_again(Feedback::Refusals(&verdicts), &mut self.asked.body);
                }
            }
            reply = self.ask().await?;
        }
    }

    async fn read(&mut self, mut reply: StreamingResponse, outlet: Option<&Outlet>) -> Result<Draft, Box<Failure>> {
        self.reader.begin(reply.is_event_stream());
        while let Some(chunk) = self.provider.chunk(&mut reply).await? {
            let ended = self.reader.feed(&chunk).map_err(|broken| self.provider.broken(broken))?;
            if let Some(outlet) = outlet {
                outlet.send(self.reader.out.take()).await;
            }
            if ended {
                reply.drain_in_background(TAIL);
                break;
            }
        }
        self.reader.draft().map_err(|broken| self.provider.broken(broken))
    }

    pub(super) async fn judge(&mut self, draft: &Draft, corrections: u32) -> Result<Judged, Box<Failure>> {
        let (Some(message), Some(text)) = (&self.contract, &draft.text) else { return Ok(Judged::Kept) };
        let guard = &self.provider.guard;
        guard.judge(&self.task, message, text, corrections).await.map_err(|it| Failure::rejected(guard, it))
    }

    /// In the model's order, as an earlier call may spend what a later one needs.
    pub(super) async fn decide(&mut self, draft: Draft) -> Result<Vec<Verdict>, Box<Failure>> {
        let (guard, mut verdicts) = (&self.provider.guard, Vec::new());
        for proposal in draft.calls {
            let Proposal { id, call, .. } = &proposal;
            let released = if draft.cut_short {
                Err(CUT_SHORT.to_owned())
            } else {
                match guard.release(&self.task, call.clone(), Some(id)).await {
                    Ok(Released::Call(call)) => Ok(call),
                    Ok(Released::Refused(refusal)) => Err(refusal),
                    Err(declined) => return Err(Failure::rejected(guard, declined)),
                }
            };
            verdicts.push(Verdict { proposal, released });
        }
        Ok(verdicts)
    }
}
