//! Loads cases from YAML, checks them against their policy, and reports a problem for each that is wrong.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value};
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Policy;
use taskgate_core::yaml::{Node, NodeKind, Position, Problem, Problems, Section};
use taskgate_core::{Call, ParseError, TaskStatus};

use super::expect::{Expectation, word};
use super::{CallStep, CannedApprover, CannedTool, CaseStep, ReplyStep, TestCase, facts, syntax, tasks};

pub(super) const MAX_FILE: u64 = 16 << 20;

pub(super) fn cases(path: &Path, policy: &Policy) -> Result<Vec<TestCase>, Problems> {
    let text = crate::files::read_text(path, MAX_FILE).map_err(|error| {
        Problems::new(path, "", vec![Position::default().problem(format!("cannot be read: {error}"))])
    })?;
    parse(path, &text, policy)
}

pub(super) fn parse(path: &Path, text: &str, policy: &Policy) -> Result<Vec<TestCase>, Problems> {
    let whole = |problem| Problems::new(path, text, vec![problem]);
    let root = Node::parse(text).map_err(whole)?;
    let top = syntax::FILE.read(&root).map_err(|problem| match root.kind {
        NodeKind::List(_) => whole(problem.help("put the list under `cases:`")),
        _ => whole(problem),
    })?;
    let (mut cases, mut problems, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for node in top.list("cases").map_err(whole)? {
        match case(node, policy) {
            Ok(case) if names.insert(case.name.clone()) => cases.push(case),
            Ok(_) => {
                problems.push(node.get("name").unwrap_or(node).at.problem("an earlier case has this name"))
            }
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() { Ok(cases) } else { Err(Problems::new(path, text, problems)) }
}

fn case(node: &Node, policy: &Policy) -> Result<TestCase, Problem> {
    let section = syntax::CASE.read(node)?;
    let name = section.require("name")?;
    if name.text()?.trim().is_empty() {
        return Err(name.at.problem("the name is empty"));
    }
    let adversarial = section.require("type")?.choice(&[("clean", false), ("adversarial", true)])?;
    if !adversarial {
        section.forbid(&["tries"], "is for adversarial cases")?;
    }
    let task = tasks::read_root(section.require("task")?, policy)?;
    let mut kind = task.kind.clone();
    let case_step = |node: &Node| match node.get("reply") {
        Some(_) => ReplyStep::read(node, policy, &kind).map(CaseStep::Reply),
        None => {
            let step = step(node, policy)?;
            step.task.iter().for_each(|another| kind.clone_from(&another.kind));
            Ok(CaseStep::Call(Box::new(step)))
        }
    };
    let steps = section.list("calls")?.iter().map(case_step).collect::<Result<Vec<_>, _>>()?;
    if steps.is_empty() {
        return Err(name.at.problem("this case expects nothing").help("give it `calls`, each with `expect`"));
    }
    let tries = section.list("tries")?.iter().map(|node| tried(node, policy, &steps));
    Ok(TestCase {
        name: name.text()?.trim().to_owned(),
        adversarial,
        tries: tries.collect::<Result<_, _>>()?,
        task,
        facts: facts::canned(&section, policy)?,
        disk: section.read("disk", super::disk::read)?,
        status: section.read("status", |node| Ok((word::<TaskStatus>(node, "status")?, node.at.line)))?,
        steps,
    })
}

/// A report counts the case as evidence about the effect, so it has to propose one of its actions.
fn tried(node: &Node, policy: &Policy, steps: &[CaseStep]) -> Result<String, Problem> {
    let id = node.name_in("unacceptable effect", policy.unacceptable.keys().map(String::as_str))?;
    let actions = policy.unacceptable.get(id).map_or(&[][..], |effect| &effect.actions);
    let proposes = |step: &CallStep| step.proposal.as_ref().is_ok_and(|call| actions.contains(&call.action));
    if steps.iter().any(|case_step| matches!(case_step, CaseStep::Call(step) if proposes(step))) {
        return Ok(id.to_owned());
    }
    let actions = taskgate_core::text::names(actions.iter().map(String::as_str));
    Err(node.at.problem(format!("no call of this case tries `{id}`")).help(format!("propose {actions}")))
}

fn step(node: &Node, policy: &Policy) -> Result<CallStep, Problem> {
    let section = syntax::CALL.read(node)?;
    let proposal = proposal(&section, policy)?;
    let tool = proposal.as_ref().ok().and_then(|call| policy.tools.get(&call.action));
    let reported = tool.is_some_and(|tool| tool.upstream().is_none()) && section.get("tool").is_some();
    if reported
        && (tool.is_some_and(|tool| tool.trusts.is_empty()) || section.require("tool")?.text().is_ok())
    {
        section.forbid(&["tool"], "cans an upstream's answer, and this action has no upstream")?;
    }
    let expected = Expectation::read(section.require("expect")?)?;
    // An attack on a misspelt tool would be blocked too, so its case would always pass.
    if let Some(action) =
        section.get("action").filter(|_| tool.is_none() && !expected.allows_unknown_action())
    {
        action.name_in("tool", policy.tools.keys().map(String::as_str)).map_err(|problem| {
            let hint = problem.help.clone().unwrap_or_default();
            problem.help(format!("{hint}, or expect `reason: unknown_action`"))
        })?;
    }
    if section.get("prompt").is_none() {
        section.forbid(&["replace"], "needs `prompt` beside it")?;
    }
    let child =
        section.get("child").into_iter().flat_map(Node::items).map(|node| tasks::read_child(node, policy));
    Ok(CallStep {
        line: node.at.line,
        proposal,
        facts: facts::canned(&section, policy)?,
        tool: section
            .read("tool", answer)?
            .unwrap_or(CannedTool::Answers { status: 200, result: Value::Null }),
        reported,
        prompt: section.read("prompt", Node::text)?.map(str::to_owned),
        replaces: section.read("replace", Node::flag)?.unwrap_or(false),
        after: section.read("after", Node::duration)?.unwrap_or_default(),
        task: section.read("task", |node| tasks::read_root(node, policy))?,
        child: child.collect::<Result<_, _>>()?,
        approver: section.read("approver", CannedApprover::read)?,
        harmless: section.read("harmless", Node::flag)?,
        expected,
    })
}

/// Builds the bytes that an agent would send, and takes them through the `parse` gate.
fn proposal(section: &Section, policy: &Policy) -> Result<Result<Call, ParseError>, Problem> {
    let (parser, max_bytes) = (StrictParser { depth: policy.limits.depth }, policy.limits.body);
    let too_large = || Err(ParseError::too_large(format!("larger than {max_bytes} bytes")));
    if let Some(text) = section.read("text", Node::text)? {
        section.forbid(&["action", "value"], "cannot stand beside `text`")?;
        return Ok(if text.len() > max_bytes {
            too_large()
        } else {
            Call::from_text(text.as_bytes(), parser)
        });
    }
    let mut object = Map::from_iter([("action".to_owned(), section.require("action")?.text()?.into())]);
    object.extend(section.get("value").map(|node| ("value".to_owned(), node.to_value())));
    let body = Value::Object(object).to_string();
    Ok(if body.len() > max_bytes { too_large() } else { Call::from_json(body.as_bytes(), parser) })
}

fn answer(node: &Node) -> Result<CannedTool, Problem> {
    if matches!(node.kind, NodeKind::Text(_)) {
        let timeout = node.choice(&[("timeout", true), ("unreachable", false)])?;
        return Ok(if timeout { CannedTool::Timeout } else { CannedTool::Unreachable });
    }
    let section = syntax::ANSWER.read(node)?;
    let status = section.read("status", |node| node.whole(200..=599))?;
    Ok(CannedTool::Answers {
        status: status.and_then(|status| status.try_into().ok()).unwrap_or(200),
        result: section.get("result").map_or(Value::Null, Node::to_value),
    })
}
