//! Adds the API in an OpenAPI 3 document to the policy, as one upstream and a tool for each operation.

mod body;
mod operation;
mod path;
mod schema;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};
use taskgate_core::json::scalar_text;
use taskgate_core::policy::ToolLists;
use taskgate_core::text::suggest;
use url::Url;

use self::operation::{FixedHeaders, Operation, Translation};
use super::guess::{ToolDefinition, ToolGuess, ToolName};
use super::setting::Setting;
use super::variables::literal;
use super::{PolicyDraft, SourceOptions, StarterTool, is_one_of, items, members, text, unique_name, yaml};
use crate::upstream::config::{PolicyFile, Secrets, http_url};

const UPSTREAM: &str = "api";
const METHODS: &str = "get put post delete options head patch trace";
const MAX_OPERATIONS: usize = 5_000;

/// `origin` is the URL that the document came from.
pub(super) fn read(
    root: &Value,
    origin: Option<Url>,
    options: &SourceOptions,
    draft: &mut PolicyDraft,
) -> anyhow::Result<()> {
    match root.get("openapi").and_then(scalar_text) {
        Some(version) if version.starts_with('3') => {}
        _ if root.get("swagger").is_some() => bail!("this is Swagger 2.0; convert it to OpenAPI 3 first"),
        _ => bail!("this is not an OpenAPI 3 document: it has no `openapi: 3.…`"),
    }
    let mut operations = Vec::new();
    for (path, item) in members(root.get("paths")).filter(|(path, _)| !path.starts_with("x-")) {
        match schema::resolve_refs(root, item) {
            Ok(item) => operations.extend(
                members(Some(item))
                    .filter(|(method, _)| is_one_of(method, METHODS))
                    .map(|(method, spec)| Operation { root, path, item, method, spec }),
            ),
            Err(why) => draft.notes.push(format!("{path}: {why}")),
        }
    }
    let tags: indexmap::IndexSet<_> = operations.iter().flat_map(Operation::tags).collect();
    if let Some(tag) = options.tags.iter().find(|tag| !tags.iter().any(|it| it.eq_ignore_ascii_case(tag))) {
        bail!("no operation has the tag `{tag}`; {}", suggest(tag, tags));
    }
    operations.retain(|operation| {
        let has_tag = operation.tags().any(|it| options.tags.iter().any(|tag| it.eq_ignore_ascii_case(tag)));
        (has_tag || options.tags.is_empty())
            && options.selects(&[&operation.name(), operation.path, &operation.request_line()])
    });
    ensure!(
        operations.len() <= MAX_OPERATIONS,
        "the document has over {MAX_OPERATIONS} operations; choose some with --tag or --filter"
    );

    let url = draft.variables.url(UPSTREAM, &Setting::plain(&base_url(root, origin, options)?));
    let headers = headers(root, &operations, options, draft);
    for operation in &operations {
        if let Err(why) = add_tool(operation, &headers, draft) {
            draft.notes.push(format!("{}: {why}", operation.request_line()));
        }
    }
    let mut settings = Map::from_iter([("http".to_owned(), url.into())]);
    settings.extend((!headers.is_empty()).then(|| ("headers".to_owned(), headers.into())));
    draft.upstreams.insert(UPSTREAM.to_owned(), settings.into());
    Ok(())
}

fn add_tool(operation: &Operation, headers: &FixedHeaders, draft: &mut PolicyDraft) -> Result<(), String> {
    let Translation { request, schema, omitted } = operation.translate(headers)?;
    let name = unique_name(&operation.name(), |name| draft.tools.iter().any(|tool| tool.name == name));
    let about = ["summary", "description"].iter().find_map(|key| text(operation.spec, key));
    let description = about.map_or_else(|| operation.request_line(), str::to_owned);
    let mut entry = Map::from_iter([("upstream".to_owned(), UPSTREAM.into())]);
    entry.extend(request);
    entry.extend([
        ("description".to_owned(), description.clone().into()),
        ("schema".to_owned(), schema.clone()),
    ]);
    let entry = Value::from(entry);

    // Load a policy with only this tool, so that the loader itself decides whether it is usable.
    let policy = format!("version: 1\nupstreams: {{ {UPSTREAM}: {{ http: \"${{URL}}\" }} }}\ntools:\n");
    let policy = policy + &yaml::entry(1, &name, &entry);
    PolicyFile::parse(&policy, Path::new(""), Secrets::Unneeded, &ToolLists::default())
        .map_err(|problems| problems.list.into_iter().map(|it| it.message).collect::<Vec<_>>().join("; "))?;

    let guess = ToolGuess::new(ToolDefinition {
        name: ToolName::of_operation(&operation.name(), operation.method, operation.path),
        description: about.unwrap_or_default(),
        schema: &schema,
        method: Some(operation.method),
        annotations: None,
    });
    draft.notes.extend(omitted.iter().map(|why| format!("of {}, {why}", operation.request_line())));
    let entry = entry.as_object().cloned().unwrap_or_default();
    draft.tools.push(StarterTool { name, description, schema, entry, guess });
    Ok(())
}

fn base_url(root: &Value, origin: Option<Url>, options: &SourceOptions) -> anyhow::Result<String> {
    if let Some(url) = &options.url {
        return http_url(url).map(|_| url.clone()).context("--url needs an http:// or https:// URL");
    }
    let server = items(root.get("servers")).next().unwrap_or(&Value::Null);
    let mut url = text(server, "url").unwrap_or("/").to_owned();
    for (name, variable) in members(server.get("variables")) {
        let default = variable.get("default").and_then(scalar_text).unwrap_or_default();
        url = url.replacen(&format!("{{{name}}}"), &default, 1);
    }
    let url = http_url(&url).or_else(|| origin?.join(&url).ok());
    let url = url.context("the document does not say where the API is; give --url")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// The headers from the command line, and one for each security scheme that some operation lists first.
fn headers(
    root: &Value,
    operations: &[Operation],
    options: &SourceOptions,
    draft: &mut PolicyDraft,
) -> FixedHeaders {
    let own = options
        .headers
        .iter()
        .map(|(name, value)| (name, draft.variables.header(UPSTREAM, name, &Setting::plain(value))));
    let mut headers: Map<_, _> = own.map(|(name, value)| (name.clone(), value.into())).collect();
    let is_used = |name: &str| {
        let mut choices =
            operations.iter().filter_map(|it| it.spec.get("security").or(root.get("security"))?.get(0));
        choices.any(|choice| choice.get(name).is_some())
    };
    for (name, scheme) in
        members(root.pointer("/components/securitySchemes")).filter(|(name, _)| is_used(name))
    {
        let scheme = schema::resolve_refs(root, scheme).unwrap_or(&Value::Null);
        let word = |key| text(scheme, key).unwrap_or_default().to_lowercase();
        let key = text(scheme, "name").unwrap_or_default();
        let (header, before, variable, what) = match (&*word("type"), &*word("scheme"), &*word("in")) {
            ("http", "basic", _) => {
                ("Authorization", "Basic ".to_owned(), "API_LOGIN", "`user:password` in Base64")
            }
            ("http", "bearer", _) | ("oauth2" | "openidconnect", ..) => {
                ("Authorization", "Bearer ".to_owned(), "API_TOKEN", "the bearer token")
            }
            ("apikey", _, "header") => (key, String::new(), "API_KEY", "the key"),
            ("apikey", _, "cookie") => ("Cookie", literal(key) + "=", "API_COOKIE", "the cookie's value"),
            _ => {
                draft.notes.push(format!("the security scheme `{name}`: it is not a fixed header"));
                continue;
            }
        };
        if !headers.keys().any(|known| known.eq_ignore_ascii_case(header)) {
            let variable = draft.variables.hide(variable, None, format!("{what} for the scheme `{name}`"));
            headers.insert(header.to_owned(), (before + &variable).into());
        }
    }
    headers
}
