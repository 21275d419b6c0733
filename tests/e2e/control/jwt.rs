//! JWTs that no honest provider would issue, and key sets that fail. tests/oidc has a real provider.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::approvers::with_file;
use crate::rig::{Answer, Authority, CONTROL_TOKEN, Response, Rig, ToolServer, in_parallel, wait_until};

const ISSUER: &str = "https://id.example";

struct SigningKey {
    id: &'static str,
    key: EncodingKey,
}

impl SigningKey {
    fn new(id: &'static str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self { id, key: EncodingKey::from_ec_der(&pair.serialize_der()) }
    }

    fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        jwk["kid"] = self.id.into();
        jwk
    }

    fn sign(&self, changes: Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims(changes), &self.key).unwrap()
    }
}

fn from_now(seconds: i64) -> i64 {
    Timestamp::now().as_second() + seconds
}

/// Good claims with these changes. Null removes a claim.
fn claims(changes: Value) -> Value {
    let mut claims = json!({
        "iss": ISSUER, "aud": ["other", "taskgate"], "exp": from_now(300),
        "email": "dana@example.com", "email_verified": true, "groups": ["approver"],
    });
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    claims
}

fn publish(server: &ToolServer, keys: Value) {
    server.on("GET /keys", Answer::json(json!({ "keys": keys })));
}

fn file(server: &ToolServer, more: &str) -> String {
    format!(
        "oidc: {{ issuer: '{ISSUER}', jwks_url: '{}/keys', audience: taskgate, roles_claim: $.groups, \
        allow: {{ roles: [approver], names: [lee@example.com] }}, {more} }}",
        server.url()
    )
}

fn start(more: &str) -> (Rig, ToolServer, SigningKey) {
    let (server, key) = (ToolServer::http(), SigningKey::new("first"));
    publish(&server, json!([{ "kty": "future" }, 7, key.public()]));
    (with_file(&file(&server, more)).start(), server, key)
}

fn me(rig: &Rig, token: &str) -> Response {
    rig.control("GET /v1/me").bearer(token).send()
}

#[test]
fn each_claim_of_a_token_is_checked() {
    let (rig, _server, key) = start("");
    for (changes, status, message) in [
        (json!({ "iss": format!("{ISSUER}/") }), 401, "another issuer"),
        (json!({ "aud": "other" }), 401, "another audience"),
        (json!({ "exp": from_now(-60) }), 401, "expired"),
        (json!({ "nbf": from_now(120) }), 401, "not valid yet"),
        (json!({ "iss": null }), 401, "needs `iss`"),
        (json!({ "aud": null }), 401, "needs `iss`"),
        (json!({ "exp": null }), 401, "needs `iss`"),
        (json!({ "groups": ["Approver", ["approver"]] }), 403, "may not approve"),
        (json!({ "email_verified": null }), 403, "not verified"),
        (json!({ "email": null }), 403, "no usable name"),
        (json!({ "email": "lee@example.com " }), 403, "no usable name"),
        (json!({ "email": "a\u{1b}[2J" }), 403, "no usable name"),
    ] {
        let token = key.sign(changes.clone());
        assert!(me(&rig, &token).error(status).contains(message), "{changes}");
        assert!(!rig.log().contains(token.rsplit('.').next().unwrap()));
    }
    for changes in [
        json!({ "nbf": from_now(5) }),
        json!({ "groups": "approver" }),
        json!({ "groups": null, "email": "lee@example.com", "email_verified": "true" }),
    ] {
        assert_eq!(me(&rig, &key.sign(changes)).expect(200)["kind"], "approver");
    }
}

#[test]
fn only_a_signature_by_a_published_signing_key_counts() {
    let (rig, server, key) = start("");
    me(&rig, &key.sign(json!({}))).expect(200);
    let encoded = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let unsigned = format!("{}.{}.", encoded(json!({ "alg": "none" })), encoded(claims(json!({}))));
    let header = encoded(json!({ "alg": "HS256", "kid": "first" }));
    let message = format!("{header}.{}", encoded(claims(json!({}))));
    let mac = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, key.public().to_string().as_bytes());
    let signature = BASE64_URL_SAFE_NO_PAD.encode(aws_lc_rs::hmac::sign(&mac, message.as_bytes()));
    me(&rig, &unsigned).expect(401);
    assert!(me(&rig, &format!("{message}.{signature}")).error(401).contains("algorithm"));
    assert!(me(&rig, &SigningKey::new("first").sign(json!({}))).error(401).contains("not signed"));

    let encrypting = SigningKey::new("second");
    let mut public = encrypting.public();
    public["use"] = "enc".into();
    publish(&server, json!([key.public(), public]));
    assert!(me(&rig, &encrypting.sign(json!({}))).error(401).contains("not signed"));

    rig.folder.write("approvers.yaml", file(&server, "algorithms: [RS256]"));
    rig.control("POST /v1/policy/reload").send().expect(200);
    assert!(me(&rig, &key.sign(json!({}))).error(401).contains("algorithm"));
}

#[test]
fn a_flood_of_unknown_keys_shares_its_fetches() {
    let started = Instant::now();
    let (rig, server, key) = start("");
    let (unknown, next) = (SigningKey::new("unknown").sign(json!({})), SigningKey::new("next"));
    me(&rig, &key.sign(json!({}))).expect(200);
    publish(&server, json!([next.public()]));
    in_parallel(40, |index| match index % 2 {
        0 => me(&rig, &next.sign(json!({}))).expect(200),
        _ => me(&rig, &unknown).expect(401),
    });
    assert!(server.count() as u64 <= 1 + started.elapsed().as_secs() / 2, "{}", server.count());
}

#[test]
fn a_withdrawn_key_stops_working_on_the_timer() {
    let (rig, server, key) = start("refresh_keys: 2s");
    let token = key.sign(json!({}));
    me(&rig, &token).expect(200);
    publish(&server, json!([]));
    wait_until("the key to be dropped", || me(&rig, &token).status == 401);
}

#[test]
fn keys_outlast_an_outage_only_until_they_are_too_old() {
    let started = Instant::now();
    let (rig, server, key) = start("refresh_keys: 2s, max_key_age: 5s");
    let token = key.sign(json!({}));
    me(&rig, &token).expect(200);
    server.on("GET /keys", Answer::empty(500));
    wait_until("the keys to be too old", || me(&rig, &token).status != 200);
    assert!(started.elapsed() >= Duration::from_secs(5));
    assert_eq!(me(&rig, &token).expect(503)["error"], "provider_unavailable");
    me(&rig, CONTROL_TOKEN).expect(200);
    assert_eq!(rig.log().matches("the identity provider cannot be asked").count(), 1);
    publish(&server, json!([key.public()]));
    me(&rig, &token).expect(200);
}

#[test]
fn discovery_needs_a_trusted_certificate_and_the_same_issuer() {
    let (authority, key) = (Authority::new(), SigningKey::new("first"));
    let server = ToolServer::https(authority.server("127.0.0.1", None));
    publish(&server, json!([key.public()]));
    let describe = |issuer: &str| {
        let document = json!({ "issuer": issuer, "jwks_uri": format!("{}/keys", server.url()) });
        server.on("GET /.well-known/openid-configuration", Answer::json(document));
    };
    let file =
        format!("oidc: {{ issuer: '{}', audience: taskgate, allow: anyone, ca_file: ca.pem }}", server.url());
    let token = key.sign(json!({ "iss": server.url(), "groups": null }));
    describe(ISSUER);
    let rig = with_file(&file).file("ca.pem", authority.pem()).start();
    me(&rig, &token).expect(503);
    wait_until("the reason", || rig.log().contains("`issuer` must be exactly"));
    describe(&server.url());
    me(&rig, &token).expect(200);
    me(&with_file(&file).file("ca.pem", Authority::new().pem()).start(), &token).expect(503);
}

#[test]
fn a_sign_in_refuses_a_token_that_was_issued_for_another_one() {
    let (server, key) = (ToolServer::http(), SigningKey::new("first"));
    let url = server.url();
    publish(&server, json!([key.public()]));
    let document = json!({
        "issuer": url, "jwks_uri": format!("{url}/keys"), "token_endpoint": format!("{url}/token"),
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    });
    server.on("GET /.well-known/openid-configuration", Answer::json(document));
    let token = key.sign(json!({ "iss": url, "nonce": "of another browser" }));
    server.on("POST /token", Answer::json(json!({ "id_token": token })));
    let file =
        format!("oidc: {{ issuer: '{url}', client_id: taskgate, client_secret: '${{S}}', allow: anyone }}");
    let rig = with_file(&file).env("S", "a&b").start();
    let body = json!({ "code": "c", "verifier": "v", "redirect_uri": "https://guard.example/console" });
    assert!(rig.control("POST /v1/sign-in/finish").json(&body).send().error(401).contains("another sign-in"));
    assert!(server.last().text().ends_with("&client_id=taskgate&client_secret=a%26b"));
}
