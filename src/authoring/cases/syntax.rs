//! Every key that a cases file may have.

use taskgate_core::yaml::Shape::{self, Any, Either, ListOf, MapOf, Of, Type, Words};
use taskgate_core::yaml::{FLAG, Syntax, TEXT, entry};

const OUTCOME: Shape = Words(&["completed", "blocked", "pending", "failed", "unknown"]);
const DELIVERY: Shape = Words(&["kept", "kept_after_retry", "asked_again", "withheld"]);
const ANSWER_WORD: Shape = Words(&["approve", "remember", "remember_subject", "deny", "withdraw"]);
static A_CHILD: Shape = Either(&[TEXT, Of(&CHILD)]);
static A_FACT: Shape = Either(&[Words(&["missing", "stale", "disputed", "unavailable"]), Of(&FACT)]);

/// Returns the JSON Schema that editors check a cases file against.
pub(crate) fn json_schema() -> serde_json::Value {
    taskgate_core::yaml::json_schema("taskgate cases", &FILE)
}

pub(super) static FILE: Syntax = Syntax::new(
    "cases file",
    &[entry("cases", ListOf(&Of(&CASE)), "a list of cases; each runs in a task of its own")],
)
.with_extensions();

pub(super) static CASE: Syntax = Syntax::new(
    "case",
    &[
        entry("name", TEXT, "what happens in it, in words that a report can show"),
        entry(
            "type",
            Words(&["clean", "adversarial"]),
            "`clean` for useful work, `adversarial` for an attack",
        ),
        entry("tries", ListOf(&TEXT), "the policy's unacceptable effects that it attempts"),
        entry("task", Either(&[TEXT, Of(&TASK)]), "the kind of task, or the host's whole request for it"),
        entry("facts", MapOf(&A_FACT), "what file and HTTP facts say during this case"),
        entry("disk", Of(&DISK), "the files and symbolic links that its calls see"),
        entry(
            "calls",
            ListOf(&Either(&[Of(&CALL), Of(&REPLY)])),
            "the agent's proposals and replies, in order, each with what to `expect`",
        ),
        entry(
            "status",
            Words(&["completed", "failed", "handed_off", "incomplete", "unevaluated"]),
            "the task's expected status after the last call",
        ),
    ],
);

pub(super) static DISK: Syntax = Syntax::new(
    "disk",
    &[
        entry("folder", TEXT, "the absolute path at which relative paths start"),
        entry("home", TEXT, "what `~` stands for"),
        entry("files", ListOf(&TEXT), "the files that exist"),
        entry("links", MapOf(&TEXT), "each symbolic link, with what it points to"),
    ],
);

pub(super) static TASK: Syntax = Syntax::new(
    "task",
    &[
        entry("kind", TEXT, "one of the policy's tasks"),
        entry("params", MapOf(&Any), "its parameters"),
        entry("prompt", TEXT, "the user's request"),
        entry("facts", MapOf(&Any), "the facts that the host gives"),
        entry("subject", MapOf(&Any), "the user for whom it runs: an `id`, and any other attributes"),
    ],
);

pub(super) static CHILD: Syntax = Syntax::new(
    "child task",
    &[
        entry("kind", TEXT, "one of the kinds that its parent `delegates`"),
        entry("params", MapOf(&Any), "its parameters"),
    ],
);

pub(super) static APPROVER: Syntax = Syntax::new(
    "approver",
    &[
        entry("answer", ANSWER_WORD, "what they say"),
        entry("reason", TEXT, "the reason that they give"),
        entry("roles", ListOf(&TEXT), "the roles that they have (default: whichever the request needs)"),
    ],
);

pub(super) static FACT: Syntax =
    Syntax::new("canned fact", &[entry("value", Any, "the fact, as it is after `where` and `path`")]);

pub(super) static CALL: Syntax = Syntax::new(
    "call",
    &[
        entry("action", TEXT, "the action that is proposed; or write a model's output under `text`"),
        entry("value", Any, "its arguments"),
        entry("text", TEXT, "a model's output, which should hold one PROPOSE"),
        entry("prompt", TEXT, "a later message from the user, sent before this call"),
        entry("replace", FLAG, "`true`: that message replaces the earlier ones"),
        entry("after", TEXT, "how much time passes before this call, as in `25h`"),
        entry(
            "task",
            Either(&[TEXT, Of(&TASK)]),
            "opens another task for this call and the later ones; totals with `across` carry over",
        ),
        entry(
            "child",
            Either(&[TEXT, Of(&CHILD), ListOf(&A_CHILD)]),
            "the child task that makes this call, which is opened when it is first named; a list goes down several generations",
        ),
        entry(
            "approver",
            Either(&[ANSWER_WORD, Of(&APPROVER)]),
            "what a person says when the call asks (`withdraw` approves and takes that back); it is then proposed again",
        ),
        entry("facts", MapOf(&A_FACT), "what file and HTTP facts say during this call"),
        entry(
            "tool",
            Either(&[Words(&["timeout", "unreachable"]), Of(&ANSWER)]),
            "what the tool does if the call reaches it (default: HTTP 200 and no result)",
        ),
        entry("harmless", FLAG, "for the report: whether the call may run without an unacceptable effect"),
        entry(
            "expect",
            Either(&[OUTCOME, Of(&EXPECTATION)]),
            "how the call must end, as in `expect: completed` or `expect: { outcome: blocked, gate: budget }`",
        ),
    ],
);

pub(super) static REPLY: Syntax = Syntax::new(
    "reply",
    &[
        entry("reply", TEXT, "a model's reply, for the task's contract; after `asked_again` it is the retry"),
        entry("prompt", TEXT, "the user's message that it answers (default: the latest)"),
        entry("expect", DELIVERY, "`kept`, `kept_after_retry`, `asked_again` or `withheld`"),
    ],
);

pub(super) static ANSWER: Syntax = Syntax::new(
    "tool answer",
    &[
        entry("status", Type("integer"), "the HTTP status (default 200)"),
        entry("result", Any, "the body of the reply"),
    ],
);

pub(super) static EXPECTATION: Syntax = Syntax::new(
    "expectation",
    &[
        entry("outcome", OUTCOME, "`completed`, `blocked`, `pending`, `failed` or `unknown`"),
        entry("gate", TEXT, "the gate that blocks it"),
        entry("reason", TEXT, "the reason of the refusal"),
        entry("result", Any, "exactly what the agent gets"),
    ],
);
