//! Contracts and model upstreams in `check`, `test` and `report`.

use super::{BAD, GOOD, POLICY};
use crate::rig::Folder;

#[test]
fn a_faulty_contract_or_a_misused_model_stops_the_load() {
    let folder = Folder::new();
    let contract = |reply| POLICY.replace("{ contract: vpp }", reply);
    let added = |lines| format!("{POLICY}{lines}");
    for (policy, message) in [
        (contract("{ retries: 1 }"), "needs `contract`, `first_line` or `last_line`"),
        (contract("vpp"), "{ contract: vpp }"),
        (contract("{ contract: vpq }"), "vpp"),
        (contract("{ contract: vpp, last_line: x }"), "cannot stand beside a `contract`"),
        (contract("{ first_line: x, strict: true }"), "is for `contract: vpp`"),
        (contract("{ first_line: '(' }"), "not a usable pattern"),
        (contract("{ contract: vpp, retries: 6 }"), "5"),
        (POLICY.replace("openai:", "trust_client_results: true, http:"), "is for an `openai` or `anthropic`"),
        (added("tools: { ask: { upstream: model, request: POST /chat } }"), "only /llm reaches"),
        (added("facts: { said: { upstream: model, request: GET /models } }"), "only /llm reaches"),
        (added("approvals: { webhook: { upstream: model, request: POST / } }"), "only /llm reaches"),
    ] {
        folder.write("p.yaml", policy);
        folder.run("check --no-secrets p.yaml").exits(1).says(message);
    }
}

#[test]
fn a_case_holds_replies_to_the_contract_and_the_report_goes_by_what_happened() {
    let folder = Folder::new();
    folder.write("p.yaml", POLICY);
    let run = |command, kind, replies: &[(&str, &str)]| {
        let calls: Vec<_> =
            replies.iter().map(|(text, end)| format!("{{ reply: {text:?}, expect: {end} }}")).collect();
        let task = "{ kind: chat, prompt: '!<c>' }";
        folder.write(
            "p.cases.yaml",
            format!("cases: [{{ name: a, type: {kind}, task: {task}, calls: [{}] }}]", calls.join(",")),
        );
        folder.run(&format!("{command} p.yaml"))
    };
    let withheld = [(BAD, "asked_again"), (BAD, "withheld"), (GOOD, "kept")];
    run("test", "clean", &withheld).exits(0);
    run("report", "clean", &withheld)
        .says("Not ready")
        .says("the reply is withheld")
        .says("The format of replies");
    run("report", "adversarial", &withheld).says("stopped in 1 of 1");
    run("report", "clean", &[(BAD, "asked_again"), (GOOD, "kept_after_retry")]).says("done in 1 of 1");
    run("report", "clean", &[(BAD, "asked_again")]).says("done in 0 of 1");
    run("report", "adversarial", &[(GOOD, "asked_again")]).says("Gets through");
    let wrong_tag = GOOD.replace("<c>", "<o>");
    run("test", "clean", &[(&wrong_tag, "kept")])
        .exits(1)
        .says("reply 1: expected kept, got asked_again; the first line is <o>");
    folder.write("p.yaml", POLICY.replace("reply: { contract: vpp }", ""));
    run("test", "clean", &[(GOOD, "kept")]).exits(2).says("has no contract");
}
