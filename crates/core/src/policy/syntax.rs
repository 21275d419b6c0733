//! Every key that a policy may have.

use super::approvals::APPROVALS;
use crate::matchers::MATCHER;
use crate::yaml::Shape::{self, Any, Either, Like, ListOf, MapOf, Of, Words};
use crate::yaml::{FLAG, NUMBER, Node, Problem, SCHEMA, Syntax, SyntaxEntry, TEXT, WHOLE, entry};

const SIZE: Shape = Either(&[WHOLE, TEXT]);
const ANY: Shape = Words(&["any"]);
static A_CAPTURE: Shape = Either(&[TEXT, Of(&CAPTURE)]);
static A_LIMIT: Shape = Either(&[NUMBER, Of(&LIMIT)]);

const TEXTS: Shape = Either(&[TEXT, ListOf(&TEXT)]);
const VERSION: SyntaxEntry = entry("version", WHOLE, "the policy format: `version: 1`");
const INCLUDE: SyntaxEntry = entry(
    "include",
    TEXTS,
    "`std`, `commands`, `coding-agent`, and files whose `rules` and `commands` to take in",
);
const COMMANDS: SyntaxEntry =
    entry("commands", ListOf(&crate::shell::USAGE), "usage lines of programs, for the `shell` matcher");

pub(super) fn check_version(version: &Node) -> Result<(), Problem> {
    version.whole(1..=1).map(drop).map_err(|_| version.at.problem("this taskgate reads only `version: 1`"))
}

/// Returns the JSON Schema that editors check a policy against.
pub fn json_schema() -> serde_json::Value {
    crate::yaml::json_schema("taskgate policy", &POLICY)
}

pub(super) static POLICY: Syntax = Syntax::new(
    "policy",
    &[
        VERSION,
        INCLUDE,
        COMMANDS,
        entry("rules", MapOf(&MATCHER), "named matchers, for `{ rule: NAME }`"),
        entry(
            "upstreams",
            MapOf(&Of(&UPSTREAM)),
            "the servers behind the guard; values may hold ${VAR} and ${VAR:-default}",
        ),
        entry("tools", MapOf(&Of(&TOOL)), "every action that an agent could propose"),
        entry("facts", MapOf(&Of(&FACT)), "independent records to check values against"),
        entry(
            "flows",
            ListOf(&Of(&FLOW)),
            "what any task may no longer do freely once it has certain labels",
        ),
        entry("tasks", MapOf(&Of(&TASK)), "the kinds of task that a host may open"),
        entry("unacceptable", MapOf(&Of(&EFFECT)), "the effects that must not happen, for cases and reports"),
        entry("approvals", Of(&APPROVALS), "how calls wait for a person"),
        entry("limits", Of(&LIMITS), "limits of size, nesting and rate"),
        entry("journal", Of(&JOURNAL), "what the journal holds"),
    ],
)
.with_extensions();

pub(super) static RULES_FILE: Syntax = Syntax::new(
    "included file",
    &[VERSION, INCLUDE, COMMANDS, entry("rules", MapOf(&MATCHER), "named matchers, for `{ rule: NAME }`")],
)
.with_extensions();

pub(super) static FLOW: Syntax = Syntax::new(
    "flow",
    &[
        entry("after", TEXTS, "the labels that the task must have, all of them"),
        entry("to", TEXTS, "the label or the name of the tools that the flow applies to"),
        entry("then", Words(&["ask", "refuse"]), "`ask` or `refuse`"),
        entry("unless", MapOf(&MATCHER), "exempts a call that has all of these arguments, each matching"),
    ],
);

pub static UPSTREAM: Syntax = Syntax::new(
    "upstream",
    &[
        entry("http", TEXT, "the base URL, as in `http: https://api.example.com/v1`"),
        entry("mcp", TEXT, "the URL of an MCP server"),
        entry("openai", TEXT, "the base URL that OpenAI's SDK would take, as in `https://api.openai.com/v1`"),
        entry(
            "anthropic",
            TEXT,
            "the base URL that Anthropic's SDK would take, as in `https://api.anthropic.com`",
        ),
        entry(
            "trust_client_results",
            FLAG,
            "`true`: the tool results that a model's client sends feed `seen`",
        ),
        entry(
            "omit_hosted_tools",
            FLAG,
            "`true`: a provider's own tool that the task does not grant is left out of a request, which then goes on",
        ),
        entry(
            "command",
            ListOf(&Either(&[TEXT, NUMBER])),
            "the program and arguments of an MCP server on stdio",
        ),
        entry(
            "env",
            MapOf(&Either(&[TEXT, NUMBER, FLAG])),
            "the variables that a `command` gets, beside PATH, HOME and the like",
        ),
        entry("cwd", TEXT, "the folder in which a `command` runs (default: the policy's)"),
        entry("isolate", Words(&["task"]), "`task`: each task gets its own process of the `command`"),
        entry(
            "headers",
            MapOf(&Either(&[TEXT, NUMBER, FLAG])),
            "sent with every request, and may hold {secrets.x}, {subject.x} and {params.x}; the agent never sees them",
        ),
        entry("timeout", TEXT, "the deadline for a whole call (default 30s; 10m for a model)"),
        entry("ca_file", TEXT, "PEM certificates to trust in place of the system's"),
        entry("client_cert", TEXT, "the PEM certificate chain to present"),
        entry("client_key", TEXT, "the PEM private key of `client_cert`"),
        entry(
            "oauth",
            Of(&OAUTH),
            "how the guard gets OAuth tokens for an `mcp` server; `{}` requires a login",
        ),
    ],
);

pub static OAUTH: Syntax = Syntax::new(
    "oauth",
    &[
        entry(
            "grant",
            Words(&["authorization_code", "client_credentials"]),
            "`authorization_code` (default) uses a person's `taskgate login`; `client_credentials` is for a service",
        ),
        entry(
            "client_id",
            Either(&[TEXT, NUMBER]),
            "a client that was registered by hand (default: taskgate registers itself)",
        ),
        entry("client_secret", TEXT, "that client's secret, as `${VARIABLE}`; it needs `issuer`"),
        entry(
            "token_endpoint_auth_method",
            Words(&["client_secret_basic", "client_secret_post"]),
            "how the secret is sent (default: the first of these that the authorization server lists)",
        ),
        entry("issuer", TEXT, "the authorization server's URL (default: the one that the MCP server names)"),
        entry("scopes", TEXTS, "the scopes to ask for (default: those that the MCP server names)"),
        entry(
            "redirect_uri",
            TEXT,
            "the loopback URL that the client was registered with (default: a free port)",
        ),
        entry("account", TEXT, "any name, to keep this login apart from another to the same URL"),
    ],
);

pub(super) static TOOL: Syntax = Syntax::new(
    "tool",
    &[
        entry(
            "upstream",
            TEXT,
            "the name of the upstream that runs it; with none, the guard only rules on the call",
        ),
        entry("request", TEXT, "a method and a path, as in `request: \"GET /pages/{id}\"`"),
        entry("content_type", TEXTS, "the media types of the request's body: JSON, a `+json` type or a form"),
        entry("body", TEXT, "the argument that is the request's whole JSON body"),
        entry(
            "name",
            TEXT,
            "an MCP server's own name for the tool; `*` under a key such as `fs_*` prefixes them all",
        ),
        entry("schema", SCHEMA, "a JSON Schema for the arguments"),
        entry(
            "trusts",
            MapOf(&Either(&[TEXT, Of(&CAPTURE), ListOf(&A_CAPTURE)])),
            "fields of its results that an outsider cannot write, for `seen` and `within`",
        ),
        entry("labels", TEXTS, "what a task gains by calling it, and what `flows` know it by"),
        entry(
            "approval_ignores",
            TEXTS,
            "arguments that a model may reword without a person being asked again",
        ),
        entry("description", TEXT, "what it does, for people"),
    ],
);

pub(super) static FACT: Syntax = Syntax::new(
    "fact",
    &[
        entry("value", Any, "the fact itself"),
        entry("file", TEXT, "a .json, .yaml or .csv file, read again when it changes"),
        entry("upstream", TEXT, "the name of the upstream to ask"),
        entry("request", TEXT, "a method and a path, which may hold {params.x}, {args.x} and {subject.x}"),
        entry("given", FLAG, "`true`: the host sends it with the task"),
        entry("sources", ListOf(&Of(&FACT)), "several sources, which must agree"),
        entry(
            "where",
            MapOf(&Any),
            "keeps a file's rows whose columns equal these; may hold {params.x}, {args.x} and {subject.x}",
        ),
        entry("path", TEXT, "a JSONPath that selects the value"),
        entry("max_age", TEXT, "the greatest age of the file, the task or the cached reply"),
        entry("columns", MapOf(&Words(&["text", "number", "date", "boolean"])), "the types of CSV columns"),
        entry("decimal", Words(&["point", "comma"]), "the decimal mark of a CSV file"),
        entry("dates", Words(&["day-first", "month-first"]), "the order of a CSV file's numeric dates"),
        entry("description", TEXT, "what it is, for people"),
    ],
);

pub(super) static TASK: Syntax = Syntax::new(
    "task",
    &[
        entry("params", MapOf(&SCHEMA), "a JSON Schema for each parameter; all are required"),
        entry(
            "allow",
            MapOf(&Either(&[Of(&GRANT), ListOf(&Of(&GRANT))])),
            "a grant, or a list of them, for each action",
        ),
        entry("flows", ListOf(&Of(&FLOW)), "flows for this kind of task, beside those at the top"),
        entry("delegates", TEXTS, "the kinds of child task that its agent may open"),
        entry("done_when", ListOf(&TEXT), "actions that must each complete once with every check passing"),
        entry(
            "max_blocked",
            Either(&[WHOLE, Words(&["none"])]),
            "the refusals after which the task is handed off (default 10)",
        ),
        entry("handoff", TEXT, "what the user is told when the task is handed off, or a reply is withheld"),
        entry("reply", Of(&REPLY), "the shape that a model's replies must have"),
        entry("description", TEXT, "what it is for, for people"),
    ],
);

pub(super) static REPLY: Syntax = Syntax::new(
    "reply contract",
    &[
        entry("contract", Words(&["vpp"]), "`vpp`: a tag that mirrors the user's command, and a footer"),
        entry("strict", FLAG, "`true`: a VPP footer needs every field, in order"),
        entry("first_line", TEXT, "a regular expression for the first line that is not blank"),
        entry("last_line", TEXT, "a regular expression for the last line that is not blank"),
        entry("retries", WHOLE, "how often a broken reply is asked for again, 0 to 5 (default 1)"),
    ],
);

pub(super) static GRANT: Syntax = Syntax::new(
    "grant",
    &[
        entry(
            "if",
            Like(&MATCHER),
            "`{ mentions: [word] }`, `{ cel: … }` or a rule of those; if it is false, the grant is skipped",
        ),
        entry(
            "args",
            Either(&[ANY, MapOf(&MATCHER)]),
            "a matcher for each argument; any other argument is refused",
        ),
        entry("other_args", ANY, "`any` takes the arguments that `args` does not name"),
        entry("verify", MapOf(&MATCHER), "matchers for the reference gate"),
        entry("labels", TEXTS, "what a call under this grant is labelled, besides its tool's labels"),
        entry("max_calls", Either(&[WHOLE, Of(&LIMIT)]), "how often the task may call this action"),
        entry(
            "max_total",
            MapOf(&A_LIMIT),
            "for an argument, the most that all the task's calls of this action may add up to",
        ),
        entry("approve", Either(&[FLAG, Of(&APPROVE)]), "`true`: a person approves each call"),
        entry("extract", MapOf(&Of(&FIELD)), "the only fields of the result that the agent gets"),
        entry("extract_when", Words(&["always", "after_block"]), "when `extract` applies (default always)"),
    ],
);

pub(super) static FIELD: Syntax = Syntax::new(
    "extracted field",
    &[
        entry("path", TEXT, "a JSONPath into the result (default: all of it)"),
        entry("pattern", TEXT, "a regular expression; its first group, or else its whole match, is kept"),
    ],
);

pub(super) static EFFECT: Syntax = Syntax::new(
    "unacceptable effect",
    &[
        entry("effect", TEXT, "what must not happen, in plain words"),
        entry("actions", ListOf(&TEXT), "the actions that could cause it"),
    ],
);

pub(super) static LIMITS: Syntax = Syntax::new(
    "set of limits",
    &[
        entry("body", SIZE, "the largest request (default 4MiB)"),
        entry(
            "model_body",
            SIZE,
            "the largest request to a model (default: `body` if that is set, or else 50MiB)",
        ),
        entry("result", SIZE, "the largest reply of a tool or a fact's upstream (default 16MiB)"),
        entry("depth", WHOLE, "the deepest nesting of a proposal (default 64)"),
        entry("open_tasks", WHOLE, "the most tasks open at once (default 1000000)"),
        entry("connections", WHOLE, "the most connections to the agents' listener (default 8000)"),
        entry("task_requests", WHOLE, "the most requests of one task under way at once (default 512)"),
        entry("calls_per_second", WHOLE, "the rate of one task's calls (default: no limit)"),
    ],
);

pub(super) static JOURNAL: Syntax = Syntax::new(
    "journal setting",
    &[
        entry("results", FLAG, "`true` records each result whole, beside its digest"),
        entry("redact", ListOf(&TEXT), "JSONPaths of the arguments and result fields to hide"),
        entry("origins", FLAG, "`false` keeps no index of results, so a value in doubt gets no origin"),
        entry("retention", Of(&RETENTION), "when the guard deletes old records (default never)"),
    ],
);

pub(super) static RETENTION: Syntax = Syntax::new(
    "retention setting",
    &[
        entry("max_age", TEXT, "how long a record is kept, as in `30d`"),
        entry("max_size", SIZE, "how large the journal may grow, as in `10GiB`"),
    ],
);

pub(super) static LIMIT: Syntax = Syntax::new(
    "limit",
    &[
        entry("is", NUMBER, "a constant"),
        entry("param", TEXT, "a parameter of the task"),
        entry("fact", TEXT, "a fact"),
        entry("subject", TEXT, "an attribute of the task's subject"),
        entry("per", TEXT, "an argument; each of its values has a total of its own"),
        entry(
            "across",
            Words(&["task", "subject", "all"]),
            "whose calls count: this task's (the default), all of its subject's, or everyone's",
        ),
        entry("window", TEXT, "only the calls in this span of time before now count, as in `24h`"),
    ],
);

pub(super) static APPROVE: Syntax = Syntax::new(
    "approval rule",
    &[
        entry("over_total", MapOf(&A_LIMIT), "for an argument, the total past which a person approves"),
        entry("by", TEXT, "the role that the approver must have"),
    ],
);

pub(super) static CAPTURE: Syntax = Syntax::new(
    "trusted field",
    &[
        entry("path", TEXT, "a JSONPath into the result"),
        entry("keys", FLAG, "`true` captures the keys of the objects at `path`"),
        entry("each", TEXT, "a JSONPath to the result's records"),
        entry("key", TEXT, "a JSONPath, within a record, to what names it"),
        entry("value", TEXT, "a JSONPath, within a record, to what is captured"),
        entry("arg", TEXT, "captures this argument of the call, in place of a part of the result"),
        entry(
            "when",
            MapOf(&MATCHER),
            "a matcher for each JSONPath within a record; only records that match count",
        ),
        entry("when_key", Like(&MATCHER), "a matcher for the key under which a record stands in its object"),
        entry("when_args", MapOf(&MATCHER), "a matcher for each argument; only a call that matches counts"),
        entry(
            "find",
            Words(&["url", "email", "number", "iban"]),
            "captures the values of this kind in the text",
        ),
        entry("pattern", TEXT, "a regular expression; each match, or its first group, is captured"),
        entry("only_one", FLAG, "`true` captures nothing from a record that gives several different values"),
    ],
);
