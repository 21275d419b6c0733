//! Reads the approvers file. It holds no secret, only hashes of tokens and names of variables.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use jsonwebtoken::Algorithm;
use taskgate_core::Digest;
use taskgate_core::json::JsonSelector;
use taskgate_core::text::names;
use taskgate_core::yaml::{MapKey, Node, Position, Problem, Problems, Section, Shape, Syntax, TEXT, entry};
use url::Url;

use super::jwt::{ALGORITHMS, Allow, TokenRules};
use super::principal::{Approver, check_name};
use super::provider::{ProviderSettings, secure_url};
use super::sign_in::OidcClient;
use crate::files::read_text;
use crate::upstream::config::{Secrets, expand, read_pem};

const MAX_FILE: u64 = 4 << 20;
const MIN_TOKEN_LEN: usize = 16;
const REFRESH_KEYS: Duration = Duration::from_mins(5);
const MAX_KEY_AGE: Duration = Duration::from_hours(1);
const WORDS: Shape = Shape::ListOf(&TEXT);

static FILE: Syntax = Syntax::new(
    "approvers file",
    &[
        entry("approvers", Shape::MapOf(&Shape::Of(&APPROVER)), "the people who have a token of their own"),
        entry("oidc", Shape::Of(&OIDC), "an OpenID Connect provider whose tokens are accepted"),
    ],
);
static APPROVER: Syntax = Syntax::new(
    "approver",
    &[
        entry("token_sha256", TEXT, "the hash that `taskgate approvals new-token` prints"),
        entry("token", TEXT, "a variable that holds the token, written `${NAME}`"),
        entry("roles", WORDS, "the roles that the person has"),
    ],
);
static OIDC: Syntax = Syntax::new(
    "`oidc` section",
    &[
        entry("issuer", TEXT, "the provider's URL, exactly as its tokens have it in `iss`"),
        entry("allow", Shape::Any, "say who may approve: `{ roles: […] }`, `{ names: […] }` or `anyone`"),
        entry("deny", WORDS, "names that are refused, whatever `allow` says"),
        entry("client_id", TEXT, "the console's client at the provider"),
        entry("client_secret", TEXT, "a variable that holds that client's secret").beside("client_id"),
        entry("scopes", WORDS, "what the console asks for besides `openid`").beside("client_id"),
        entry("audience", WORDS, "a token's `aud` must have one of these, unless you give `client_id`"),
        entry("algorithms", WORDS, "the signature algorithms to accept"),
        entry("name_claim", TEXT, "a JSONPath to the person's name"),
        entry("roles_claim", TEXT, "a JSONPath to the person's roles, such as `$.realm_access.roles`"),
        entry("jwks_url", TEXT, "where the keys are, if they are not found by discovery"),
        entry("ca_file", TEXT, "the PEM certificates to trust for the provider"),
        entry("refresh_keys", TEXT, "how often the keys are fetched"),
        entry("max_key_age", TEXT, "how long keys are used while no fetch succeeds"),
    ],
);
static ALLOW: Syntax = Syntax::new(
    "`allow` section",
    &[
        entry("roles", WORDS, "people with one of these roles"),
        entry("names", WORDS, "people with these names"),
    ],
);

pub(crate) struct ApproversFile {
    pub(super) by_token: HashMap<Digest, Approver>,
    pub(super) oidc: Option<OidcSettings>,
}

pub(super) struct OidcSettings {
    pub(super) provider: ProviderSettings,
    pub(super) rules: TokenRules,
    pub(super) client: Option<OidcClient>,
}

impl ApproversFile {
    pub(crate) fn load(path: &Path) -> Result<Self, Problems> {
        let text = read_text(path, MAX_FILE).map_err(|error| {
            Problems::new(path, "", vec![Position::default().problem(format!("cannot be read: {error}"))])
        })?;
        let read =
            Node::parse(&text).and_then(|root| Self::read(&root, path.parent().unwrap_or(Path::new(""))));
        read.map_err(|problem| Problems::new(path, &text, vec![problem]))
    }

    fn read(root: &Node, folder: &Path) -> Result<Self, Problem> {
        let (file, mut by_token) = (FILE.read(root)?, HashMap::new());
        for (key, node) in file.map("approvers")? {
            let (token, approver) = read_approver(key, node)?;
            if let Some(other) = by_token.insert(token, approver) {
                return Err(key.at.problem(format!("`{}` has the same token", other.name)));
            }
        }
        Ok(Self { by_token, oidc: file.read("oidc", |node| read_oidc(&OIDC.read(node)?, folder))? })
    }

    /// One line for each way to sign in.
    pub(crate) fn describe(&self) -> Vec<String> {
        let list = |words: &[String]| names(words.iter().map(String::as_str));
        let describe = |Approver { name, roles, .. }: &Approver| match roles.as_slice() {
            [] => format!("`{name}` has a token, and no role"),
            roles => format!("`{name}` has a token, and the roles {}", list(roles)),
        };
        let mut lines: Vec<_> = self.by_token.values().map(describe).collect();
        lines.sort();
        let Some(OidcSettings { provider, rules, .. }) = &self.oidc else { return lines };
        let mut add = |what: &str, words: &[String]| {
            lines.extend(
                (!words.is_empty()).then(|| format!("at {}, {what} {}", provider.issuer, list(words))),
            );
        };
        if let Allow::Listed { roles, names } = &rules.allow {
            add("these roles may approve:", roles);
            add("these names may approve:", names);
        }
        add("these names may not:", &rules.deny);
        if matches!(rules.allow, Allow::Anyone) {
            lines.push(format!("at {}, anyone with an account may approve", provider.issuer));
        }
        lines
    }
}

fn read_approver(key: &MapKey, node: &Node) -> Result<(Digest, Approver), Problem> {
    let name = check_name(&key.name).map_err(|why| key.at.problem(why))?.to_owned();
    let section = APPROVER.read(node)?;
    let token = match (section.get("token_sha256"), section.get("token")) {
        (Some(hash), None) => hash.text()?.trim().parse().map_err(|_| {
            let problem = hash.at.problem("expected a SHA-256 hash of 64 hexadecimal digits");
            problem.help("`taskgate approvals new-token` prints one")
        })?,
        (None, Some(variable)) => match secret(variable)? {
            token if token.len() >= MIN_TOKEN_LEN => Digest::of(token),
            _ => {
                return Err(variable
                    .at
                    .problem(format!("a token needs at least {MIN_TOKEN_LEN} characters")));
            }
        },
        _ => return Err(key.at.problem("an approver needs exactly one of `token_sha256` and `token`")),
    };
    Ok((token, Approver { name, roles: words(&section, "roles")?, expires_at: None }))
}

fn read_oidc(section: &Section, folder: &Path) -> Result<OidcSettings, Problem> {
    let client = section.read("client_id", |id| {
        let scopes = match section.get("scopes") {
            Some(_) => words(section, "scopes")?,
            None => vec!["email".to_owned(), "profile".to_owned()],
        };
        Ok(OidcClient { id: text(id)?, secret: section.read("client_secret", secret)?, scopes })
    })?;
    Ok(OidcSettings { provider: read_provider(section, folder)?, rules: read_rules(section)?, client })
}

fn read_provider(section: &Section, folder: &Path) -> Result<ProviderSettings, Problem> {
    let duration = |name, default| {
        Ok::<_, Problem>(section.read(name, Node::duration)?.map_or(default, |it| it.unsigned_abs()))
    };
    let (refresh_keys, max_key_age) =
        (duration("refresh_keys", REFRESH_KEYS)?, duration("max_key_age", MAX_KEY_AGE)?);
    if max_key_age <= refresh_keys {
        let at = section.get("max_key_age").or(section.get("refresh_keys")).map_or(section.at, |it| it.at);
        return Err(at.problem("`max_key_age` must be longer than `refresh_keys`"));
    }
    let issuer = section.require("issuer")?;
    url(issuer)?;
    let jwks_url = section.read("jwks_url", url)?;
    Ok(ProviderSettings {
        issuer: text(issuer)?,
        needs_discovery: jwks_url.is_none() || section.get("client_id").is_some(),
        jwks_url,
        roots: section.read("ca_file", |node| read_pem(&expanded(node)?, folder, "certificate"))?,
        refresh_keys,
        max_key_age,
    })
}

fn read_rules(section: &Section) -> Result<TokenRules, Problem> {
    let mut audience = words(section, "audience")?;
    audience.extend(section.read("client_id", text)?);
    if audience.is_empty() {
        return Err(section.at.problem("this `oidc` section needs `client_id` or `audience`"));
    }
    let algorithm = |node: &Node| node.choice::<Algorithm>(&ALGORITHMS);
    let algorithms = section.read("algorithms", |node| node.items().iter().map(algorithm).collect())?;
    let name_claim = match section.get("name_claim") {
        Some(node) => node.selector()?,
        None => JsonSelector::parse("$.email").map_err(|error| section.at.problem(error.to_string()))?,
    };
    Ok(TokenRules {
        audience,
        algorithms: algorithms.unwrap_or_else(|| ALGORITHMS.map(|(_, algorithm)| algorithm).into()),
        name_claim,
        roles_claim: section.read("roles_claim", Node::selector)?,
        allow: read_allow(section)?,
        deny: words(section, "deny")?,
    })
}

fn read_allow(oidc: &Section) -> Result<Allow, Problem> {
    let node = oidc.require("allow")?;
    if node.text().is_ok() {
        return node.choice(&[("anyone", ())]).map(|()| Allow::Anyone);
    }
    let section = ALLOW.read(node)?;
    if section.get("roles").is_some() {
        oidc.require("roles_claim")?;
    }
    Ok(Allow::Listed { roles: words(&section, "roles")?, names: words(&section, "names")? })
}

fn url(node: &Node) -> Result<Url, Problem> {
    secure_url(&text(node)?).ok_or_else(|| {
        node.at
            .problem("expected an `https://` URL without credentials")
            .help("`http://` is only for loopback")
    })
}

/// Reads a value that must come from a variable, so that the file can be shared.
fn secret(node: &Node) -> Result<String, Problem> {
    let name = node.text().ok().and_then(|text| text.trim().strip_prefix("${")?.strip_suffix('}'));
    if name.is_none_or(|name| name.contains([':', '}'])) {
        return Err(node
            .at
            .problem("a secret does not belong in this file")
            .help("name a variable: `${NAME}`"));
    }
    text(node)
}

/// Reads a list of texts that may be left out. One text counts as a list of one.
fn words(section: &Section, name: &str) -> Result<Vec<String>, Problem> {
    section.get(name).map_or(&[][..], Node::items).iter().map(text).collect()
}

fn text(node: &Node) -> Result<String, Problem> {
    match expanded(node)?.text()?.trim() {
        "" => Err(node.at.problem("this cannot be empty")),
        text => Ok(text.to_owned()),
    }
}

fn expanded(node: &Node) -> Result<Node, Problem> {
    expand(node, Secrets::Environment)?.ok_or_else(|| node.expected("text"))
}
