//! Checks an OIDC provider's JWT, and decides whether its owner may approve.

use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;
use taskgate_core::json::JsonSelector;

use super::principal::{Approver, AuthError, check_name};
use super::provider::Provider;

/// Only asymmetric algorithms are listed. With any other, a public key could be used to sign.
pub(super) const ALGORITHMS: [(&str, Algorithm); 9] = [
    ("RS256", Algorithm::RS256),
    ("RS384", Algorithm::RS384),
    ("RS512", Algorithm::RS512),
    ("PS256", Algorithm::PS256),
    ("PS384", Algorithm::PS384),
    ("PS512", Algorithm::PS512),
    ("ES256", Algorithm::ES256),
    ("ES384", Algorithm::ES384),
    ("EdDSA", Algorithm::EdDSA),
];
/// How many seconds the provider's clock may differ from ours.
const LEEWAY: u64 = 30;
const BAD_SIGNATURE: AuthError =
    AuthError::Invalid("the token is not signed by a key of the identity provider");

#[derive(Clone)]
pub(super) struct TokenRules {
    pub(super) audience: Vec<String>,
    pub(super) algorithms: Vec<Algorithm>,
    pub(super) name_claim: JsonSelector,
    pub(super) roles_claim: Option<JsonSelector>,
    pub(super) allow: Allow,
    pub(super) deny: Vec<String>,
}

/// Which of the provider's users are approvers.
#[derive(Clone)]
pub(super) enum Allow {
    Anyone,
    Listed { roles: Vec<String>, names: Vec<String> },
}

/// The claims of a token that has passed [`TokenRules::verify`].
pub(super) struct VerifiedClaims(Value);

impl VerifiedClaims {
    pub(super) fn nonce(&self) -> Option<&str> {
        self.0.get("nonce")?.as_str()
    }
}

impl TokenRules {
    pub(super) async fn verify(&self, provider: &Provider, token: &str) -> Result<VerifiedClaims, AuthError> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| AuthError::UnknownToken)?;
        if !self.algorithms.contains(&header.alg) {
            return Err(AuthError::Invalid("the token's signature algorithm is not accepted"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.set_issuer(&[&provider.settings().issuer]);
        validation.set_audience(&self.audience);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY);
        for key in provider.keys_for(&header).await? {
            return Err(AuthError::Invalid(match jsonwebtoken::decode(token, &key, &validation) {
                Ok(token) => return Ok(VerifiedClaims(token.claims)),
                Err(error) => match error.kind() {
                    ErrorKind::InvalidSignature => continue,
                    ErrorKind::ExpiredSignature => "the token has expired; sign in again",
                    ErrorKind::ImmatureSignature => "the token is not valid yet",
                    ErrorKind::InvalidIssuer => "the token is from another issuer",
                    ErrorKind::InvalidAudience => "the token is for another audience",
                    ErrorKind::MissingRequiredClaim(_) => "the token needs `iss`, `aud` and `exp`",
                    _ => "the token is malformed",
                },
            }));
        }
        Err(BAD_SIGNATURE)
    }

    pub(super) fn approver(&self, VerifiedClaims(claims): &VerifiedClaims) -> Result<Approver, AuthError> {
        let name = self.name(claims)?;
        let selected = self.roles_claim.iter().flat_map(|claim| claim.nodes(claims));
        let roles =
            selected.flat_map(|node| node.as_array().map_or(std::slice::from_ref(node), Vec::as_slice));
        let roles: Vec<_> = roles.filter_map(Value::as_str).map(str::to_owned).collect();
        let is_allowed = match &self.allow {
            Allow::Anyone => true,
            Allow::Listed { roles: allowed, names } => {
                names.iter().any(|it| it == name) || roles.iter().any(|role| allowed.contains(role))
            }
        };
        // A slip in letter case must not leave someone in.
        if !is_allowed || self.deny.iter().any(|it| it.eq_ignore_ascii_case(name)) {
            return Err(AuthError::NotAnApprover(
                "you are signed in, but your account may not approve calls here",
            ));
        }
        let expires_at =
            claims.get("exp").and_then(Value::as_i64).and_then(|it| Timestamp::from_second(it).ok());
        Ok(Approver { name: name.to_owned(), roles, expires_at })
    }

    fn name<'a>(&self, claims: &'a Value) -> Result<&'a str, AuthError> {
        const NO_NAME: AuthError = AuthError::NotAnApprover("the token has no usable name at `name_claim`");
        let [node] = self.name_claim.nodes(claims)[..] else { return Err(NO_NAME) };
        // Many providers let users type any address. Some write the flag as text.
        let is_verified = claims.get("email_verified").is_some_and(|it| it == true || it == "true");
        if !is_verified && claims.get("email").is_some_and(|email| std::ptr::eq(email, node)) {
            return Err(AuthError::NotAnApprover(
                "the identity provider has not verified your email address",
            ));
        }
        // A name is never trimmed, or two accounts could share one.
        node.as_str().filter(|name| check_name(name) == Ok(name)).ok_or(NO_NAME)
    }
}
