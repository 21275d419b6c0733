//! Loads a tool's `trusts`.

use super::tasks::pattern;
use crate::matchers::{Fields, Others, Scope};
use crate::pattern::Pattern;
use crate::policy::captures::{CaptureRule, CaptureSource, Finder, RecordRule};
use crate::policy::{Schema, Tool, TrustedFields, syntax};
use crate::values::prose::ValueKind;
use crate::yaml::{Node, NodeKind, Problem, Section};

/// `schema` names the tool's arguments, if they are known.
pub(super) fn trusts(
    node: &Node,
    tool: &Tool,
    schema: Option<&Schema>,
    mut scope: Scope,
) -> Result<TrustedFields, Problem> {
    let mut trusts = TrustedFields::default();
    let rule_nodes = node.entries()?.iter().flat_map(|(_, rules)| rules.items());
    for rule in rule_nodes {
        let conditions = rule.get("when_args").and_then(|it| it.entries().ok()).unwrap_or_default();
        let captured = rule.get("arg").and_then(|node| Some((node.at, node.text().ok()?)));
        for (at, name) in conditions.iter().map(|(key, _)| (key.at, key.name.as_str())).chain(captured) {
            if let Some(names) = schema.and_then(Schema::property_names) {
                at.resolve(name, "argument in the tool's schema", names.iter().copied())?;
            }
            if !trusts.arguments.iter().any(|known| known == name) {
                trusts.arguments.push(name.to_owned());
            }
        }
    }
    // Only these arguments are kept until the result comes.
    scope.arguments = Some(trusts.arguments.clone());
    for (key, rules) in node.entries()? {
        let rules = rules.items().iter().map(|node| rule(node, &mut scope));
        trusts.rules.insert(key.name.clone(), rules.collect::<Result<_, _>>()?);
        if !scope.reads_messages.take() {
            trusts.lasting.push(key.name.clone());
        }
    }
    if let Some(fact) = scope.used_facts.iter().find(|fact| tool.upstream().is_none() && !fact.is_local()) {
        let why = format!(
            "this tool has no upstream, so the fact `{}` is not read when its result is reported",
            fact.name
        );
        return Err(node.at.problem(why).help("use a parameter, or a fact with `value` or `given`"));
    }
    trusts.facts = scope.used_facts.iter().map(|fact| fact.name.to_string()).collect();
    Ok(trusts)
}

/// Whether a rule, as it is written, files its values under keys.
pub(super) fn has_keys(rule: &Node) -> bool {
    rule.get("key").is_some()
}

fn rule(node: &Node, scope: &mut Scope) -> Result<CaptureRule, Problem> {
    if !matches!(node.kind, NodeKind::Map(_)) {
        return Ok(CaptureRule::of(CaptureSource::Result(Box::new(RecordRule::whole(node.selector()?)))));
    }
    let section = syntax::CAPTURE.read(node)?;
    let source = match section.read("arg", Node::text)? {
        Some(name) => {
            section.forbid(
                &["path", "keys", "each", "key", "value", "when", "when_key"],
                "does not go with `arg`",
            )?;
            CaptureSource::Argument(name.to_owned())
        }
        None => CaptureSource::Result(Box::new(record_rule(&section, scope)?)),
    };
    Ok(CaptureRule {
        source,
        when_args: section
            .read("when_args", |node| Fields::load(scope, conditions(node)?, Others::Any, None))?,
        finder: finder(&section)?,
        only_one: section.read("only_one", Node::flag)?.unwrap_or(false),
    })
}

fn record_rule(section: &Section, scope: &mut Scope) -> Result<RecordRule, Problem> {
    let path = |name| section.require(name)?.selector();
    let mut rule = if section.get("path").is_some() {
        section.forbid(&["each", "key", "value", "when_key"], "does not go with `path`")?;
        RecordRule {
            takes_keys: section.read("keys", Node::flag)? == Some(true),
            ..RecordRule::whole(path("path")?)
        }
    } else {
        section.forbid(&["keys"], "needs `path` beside it")?;
        let (each, key) = (Some(path("each")?), section.read("key", Node::selector)?);
        RecordRule { each, key, ..RecordRule::whole(path("value")?) }
    };
    for (key, node) in section.read("when", conditions)?.unwrap_or_default() {
        let path = Node { at: key.at, kind: NodeKind::Text(key.name.clone()) }.selector()?;
        rule.when.push((path, scope.value_matcher(node)?));
    }
    rule.when_key = section.read("when_key", |node| scope.value_matcher(node))?;
    Ok(rule)
}

/// A condition that was left empty by mistake would trust everything.
fn conditions(node: &Node) -> Result<&[(crate::yaml::MapKey, Node)], Problem> {
    match node.entries()? {
        [] => Err(node.at.problem("expected at least one condition")),
        entries => Ok(entries),
    }
}

fn finder(section: &Section) -> Result<Option<Finder>, Problem> {
    let Some(kind) = section.get("find") else {
        return section.read("pattern", |node| pattern(node).map(Pattern::new).map(Finder::Pattern));
    };
    section.forbid(&["pattern"], "does not go with `find`")?;
    let kinds = [
        ("url", ValueKind::Url),
        ("email", ValueKind::Email),
        ("number", ValueKind::Number),
        ("iban", ValueKind::Iban),
    ];
    kind.choice(&kinds).map(Finder::Kind).map(Some)
}
