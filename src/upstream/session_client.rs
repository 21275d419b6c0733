//! The HTTP client of one connection to an MCP server. It adds the session's cookies and the OAuth token.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, Method, Request, StatusCode};

use super::client::HttpClient;
use super::cookies::CookieJar;
use super::error::SendError;
use super::oauth::{AccessToken, Challenge, TokenSource};
use super::response::StreamingResponse;

pub(super) struct SessionClient {
    http: Arc<HttpClient>,
    tokens: Option<Arc<TokenSource>>,
    cookies: OnceLock<CookieJar>,
}

impl SessionClient {
    pub(super) fn new(http: &Arc<HttpClient>, tokens: Option<&Arc<TokenSource>>) -> Self {
        Self { http: Arc::clone(http), tokens: tokens.cloned(), cookies: OnceLock::new() }
    }

    /// Keeps cookies from now on. This is only for a connection that belongs to one task.
    pub(super) fn keep_cookies(&self) {
        self.cookies.get_or_init(CookieJar::default);
    }

    /// Works like [`HttpClient::request`].
    pub(super) fn request(
        &self,
        method: Method,
        target: String,
        extra: HeaderMap,
        json: Option<Vec<u8>>,
    ) -> Result<Request<Full<Bytes>>, SendError> {
        self.http.request(method, target, extra, json)
    }

    /// Works like [`HttpClient::open`]. The request is sent again only if the server says that it has not carried it
    /// out: with a redirect, or by rejecting its token.
    pub(super) async fn open(
        &self,
        request: Request<Full<Bytes>>,
        was_sent: &AtomicBool,
    ) -> Result<StreamingResponse, SendError> {
        let Some(tokens) = &self.tokens else { return self.send(request, None, was_sent).await };
        // A session is often ended as the process exits, which would cut a renewal short and lose the new refresh token.
        if request.method() == Method::DELETE {
            return self.send(request, tokens.last().as_deref(), was_sent).await;
        }
        let token = tokens.current().await?;
        let response = self.send(request.clone(), token.as_deref(), was_sent).await?;
        if !matches!(response.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Ok(response);
        }
        Box::pin(self.after_refusal(tokens, token, request, response, was_sent)).await
    }

    async fn after_refusal(
        &self,
        tokens: &Arc<TokenSource>,
        token: Option<Arc<AccessToken>>,
        request: Request<Full<Bytes>>,
        response: StreamingResponse,
        was_sent: &AtomicBool,
    ) -> Result<StreamingResponse, SendError> {
        let challenge = Challenge::of(&response.headers);
        if response.status == StatusCode::FORBIDDEN {
            challenge.inspect(|challenge| tokens.note_missing_scope(challenge));
            return Ok(response);
        }
        // In a session, a 401 without a challenge may only say that the session is lost, perhaps after the call has run.
        let has_session = request.headers().contains_key("mcp-session-id");
        let may_resend = challenge.is_some() || !has_session;
        let uses_oauth = challenge.is_some() || token.is_some() || tokens.is_required();
        let is_about_token = !has_session || challenge.is_some_and(|it| it.rejects_token());
        was_sent.store(!may_resend, Ordering::Relaxed);
        match tokens.renew(token, uses_oauth).await {
            Ok(new) if may_resend => {
                let response = self.send(request, Some(&new), was_sent).await?;
                if response.status == StatusCode::UNAUTHORIZED && !has_session {
                    tokens.note_rejected().await;
                }
                Ok(response)
            }
            Err(error) if uses_oauth && is_about_token => Err(error),
            _ => {
                was_sent.store(true, Ordering::Relaxed);
                Ok(response)
            }
        }
    }

    async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        token: Option<&AccessToken>,
        was_sent: &AtomicBool,
    ) -> Result<StreamingResponse, SendError> {
        request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token.header.clone())));
        let mut response = self.http.open_following_redirects(request, self.cookies.get(), was_sent).await?;
        token.inspect(|token| response.also_mask(token.secret()));
        Ok(response)
    }
}
