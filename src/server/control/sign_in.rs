//! The control API's routes under `/v1/sign-in`, which need no token.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{ControlError, malformed, parse, refuse};
use crate::server::approvers::{Authenticator, SignedIn};
use crate::server::body::BodyError;
use crate::server::guard::{TaskError, new_secret};
use crate::server::http::{self, Response};
use crate::server::listener::Request;
use crate::upstream::config::http_url;

const MAX_BODY: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StartRequest {
    redirect_uri: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FinishRequest {
    code: String,
    verifier: String,
    redirect_uri: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RefreshRequest {
    refresh_token: String,
}

/// `step` is the last segment of the path.
pub(super) async fn serve(
    authenticator: &Authenticator,
    step: &str,
    request: &mut Request,
) -> Result<Response, ControlError> {
    let sign_in = authenticator.sign_in().ok_or_else(|| {
        refuse(
            StatusCode::NOT_FOUND,
            "not_found",
            "the approvers file names no `oidc` provider with a `client_id`",
        )
    })?;
    let SignedIn { principal, token, refresh_token } = match step {
        "start" => {
            let StartRequest { redirect_uri } = read(request).await?;
            http_url(&redirect_uri).ok_or_else(|| malformed("`redirect_uri` must be the console's URL"))?;
            let random = || new_secret().map_err(|_| TaskError::NoRandomness);
            let (state, verifier) = (random()?, random()?);
            let url = sign_in.login_url(&redirect_uri, &state, &verifier).await?;
            let started = json!({ "url": url.as_str(), "state": state, "verifier": verifier });
            return Ok(http::json(StatusCode::OK, &started));
        }
        "finish" => {
            let FinishRequest { code, verifier, redirect_uri } = read(request).await?;
            sign_in.finish(&code, &verifier, &redirect_uri).await?
        }
        _ => sign_in.refresh(read::<RefreshRequest>(request).await?.refresh_token).await?,
    };
    let tokens = json!({ "token": token, "refresh_token": refresh_token });
    Ok(http::json(StatusCode::OK, &http::joined(principal.describe(), tokens)))
}

/// The sender is unknown, so the body is small and takes no lease. A lease would protect its connection from
/// eviction.
async fn read<T: DeserializeOwned>(request: &mut Request) -> Result<T, ControlError> {
    let body = Limited::new(&mut request.body_mut().incoming, MAX_BODY).collect();
    match tokio::time::timeout(BODY_TIMEOUT, body).await {
        Ok(Ok(body)) => parse(&body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(BodyError::TooLarge(format!("larger than the limit of {MAX_BODY} bytes")).into())
        }
        _ => Err(BodyError::Incomplete.into()),
    }
}
