//! A tool's `trusts`: the parts of its results that an outsider cannot write.

mod collector;
mod finder;

use foldhash::HashMap;
use serde_json::Value;

use self::collector::Collector;
pub(super) use self::finder::Finder;
use crate::event::ResultRecord;
use crate::json::{self, JsonSelector};
use crate::matchers::{Fields, MatchContext, MatchResult, Matcher, NoMatch};
use crate::state::CaptureSize;
use crate::work::{Price, WorkBudget, WorkResult};
use crate::yaml::Named;

#[derive(Default)]
pub struct TrustedFields {
    /// The rules for each name under which values are captured.
    pub rules: Named<Vec<CaptureRule>>,
    /// The names whose conditions read neither the user's messages nor other captures.
    pub lasting: Vec<String>,
    /// The arguments of the call that the rules read.
    pub arguments: Vec<String>,
    /// The facts that their conditions use.
    pub facts: Vec<String>,
}

pub struct CaptureRule {
    pub source: CaptureSource,
    pub when_args: Option<Fields>,
    /// Without this, each selected value is captured whole.
    pub finder: Option<Finder>,
    /// Whether a record that gives several different values gives none. A value that an outsider adds beside the
    /// author's then leads to a question.
    pub only_one: bool,
}

pub enum CaptureSource {
    Result(Box<RecordRule>),
    /// An argument of the call, which the grant has already checked.
    Argument(String),
}

/// Which records of a result count, and what is taken from each.
pub struct RecordRule {
    /// Without this, the whole result is the one record.
    pub each: Option<JsonSelector>,
    pub when: Vec<(JsonSelector, Matcher)>,
    pub when_key: Option<Matcher>,
    /// Selects what names the record, for `seen` with `key`.
    pub key: Option<JsonSelector>,
    pub value: JsonSelector,
    /// Whether to take the keys of the selected objects.
    pub takes_keys: bool,
}

/// The captures of a name are past the limits, or take more than a call's work budget to find.
struct TooMuch;

impl From<crate::work::OutOfSteps> for TooMuch {
    fn from(_: crate::work::OutOfSteps) -> Self {
        Self
    }
}

impl TrustedFields {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether capturing can take long even for a small result.
    pub(crate) fn may_take_long(&self) -> bool {
        self.rules.values().flatten().any(|rule| {
            let has_dear_path = matches!(&rule.source, CaptureSource::Result(it)
                if it.each.iter().chain(&it.key).chain([&it.value]).any(JsonSelector::may_take_long));
            has_dear_path || rule.has_conditions() || rule.finder.is_some()
        })
    }

    /// Adds the captures of a successful call to its record. `result` is `None` if it could not be parsed.
    /// `arguments` says whether `context.args` are the call's, or else why they are not at hand.
    pub(crate) fn capture(
        &self,
        result: Option<&Value>,
        arguments: MatchResult,
        context: &MatchContext,
        record: &mut ResultRecord,
    ) {
        let mut size = Some(CaptureSize::default());
        for (name, rules) in &self.rules {
            let mut collector = Collector::new(context.work, &mut size);
            let applied = result.ok_or(TooMuch).and_then(|result| {
                rules.iter().try_for_each(|rule| rule.apply(result, arguments, context, &mut collector))
            });
            if collector.may_lack_values {
                record.unknown_captures.push(name.clone());
            }
            record.captured.insert(name.clone(), applied.ok().map(|()| collector.captures));
        }
    }
}

impl CaptureRule {
    pub fn of(source: CaptureSource) -> Self {
        Self { source, when_args: None, finder: None, only_one: false }
    }

    /// Whether it trusts only some records or some calls.
    pub fn has_conditions(&self) -> bool {
        self.when_args.is_some()
            || matches!(&self.source, CaptureSource::Result(rule) if !rule.when.is_empty() || rule.when_key.is_some())
    }

    fn apply(
        &self,
        result: &Value,
        arguments: MatchResult,
        context: &MatchContext,
        collector: &mut Collector,
    ) -> Result<(), TooMuch> {
        if let Some(conditions) = &self.when_args
            && !collector.holds(arguments.and_then(|()| conditions.check_unaided(context)))?
        {
            return Ok(());
        }
        let rule = match &self.source {
            CaptureSource::Result(rule) => rule,
            CaptureSource::Argument(name) if collector.holds(arguments)? => {
                return collector.add_record(self, Vec::from_iter(context.args.get(name)), None);
            }
            CaptureSource::Argument(_) => return Ok(()),
        };
        let work = context.work;
        let records = rule.each.as_ref().map_or(Ok(vec![result]), |each| each.nodes_within(result, work))?;
        let keys = if rule.when_key.is_some() { keys_by_address(result, work)? } else { HashMap::default() };
        for record in records {
            if !collector.holds(rule.check(
                record,
                keys.get(&std::ptr::from_ref(record)).copied(),
                context,
            ))? {
                continue;
            }
            let key = match &rule.key {
                Some(path) if let [key] = path.nodes_within(record, work)?[..] => Some(key),
                Some(_) => continue,
                None => None,
            };
            let nodes = rule.value.nodes_within(record, work)?;
            if !rule.takes_keys {
                collector.add_record(self, nodes, key)?;
                continue;
            }
            let names = nodes.into_iter().filter_map(Value::as_object).flatten();
            let names = names
                .map(|(name, _)| work.spend_on_text(name, Price::COPY).map(|()| Value::from(name.as_str())));
            collector.add_record(self, names.collect::<WorkResult<Vec<_>>>()?.iter().collect(), key)?;
        }
        Ok(())
    }
}

impl RecordRule {
    pub fn whole(value: JsonSelector) -> Self {
        Self { each: None, when: Vec::new(), when_key: None, key: None, value, takes_keys: false }
    }

    /// Each path must select something, and all that it selects must match.
    fn check(&self, record: &Value, key: Option<&str>, context: &MatchContext) -> MatchResult {
        if let Some(matcher) = &self.when_key {
            context.work.spend_on_text(key.unwrap_or_default(), Price::COPY)?;
            matcher.check_if_present(key.map(Value::from).as_ref(), context)?;
        }
        self.when.iter().try_for_each(|(path, matcher)| match &path.nodes_within(record, context.work)?[..] {
            [] => matcher.check_if_present(None, context),
            nodes => nodes.iter().try_for_each(|node| matcher.check(node, context)),
        })
    }
}

impl Collector<'_> {
    /// A condition that would ask a person, or that cannot be evaluated, does not hold.
    fn holds(&mut self, condition: MatchResult) -> Result<bool, TooMuch> {
        self.may_lack_values |= condition == Err(NoMatch::UNDECIDED);
        if condition == Err(NoMatch::TOO_LARGE) { Err(TooMuch) } else { Ok(condition.is_ok()) }
    }
}

/// The key of every value that stands in an object.
fn keys_by_address<'r>(result: &'r Value, work: &WorkBudget) -> WorkResult<HashMap<*const Value, &'r str>> {
    let (mut keys, mut unvisited) = (HashMap::default(), vec![result]);
    while let Some(node) = unvisited.pop() {
        work.spend_each(json::children(node).count(), 120)?;
        keys.extend(
            node.as_object()
                .into_iter()
                .flatten()
                .map(|(key, field)| (std::ptr::from_ref(field), key.as_str())),
        );
        unvisited.extend(json::children(node));
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::policy::Policy;
    use crate::yaml::Node;
    use crate::{Call, Proposal, Session, SessionContext, TaskRequest, ToolOutcome};

    /// How many values a rule captures from a result, or `None` if they are too much.
    fn count(rule: &str, result: &Value) -> Option<usize> {
        let text = format!(
            "{{version: 1, tools: {{read: {{trusts: {{name: {rule}}}}}}}, tasks: {{work: {{allow: {{read: {{}}}}}}}}}}"
        );
        let policy =
            Policy::parse(&text, &Node::parse(&text).unwrap(), Path::new(""), &Default::default()).unwrap();
        let now = Timestamp::UNIX_EPOCH;
        let task = Session::new(
            TaskRequest { kind: "work".into(), ..Default::default() }.open(&policy, now).unwrap(),
            now,
        );
        let proposal = Proposal::new(Call::from_proposal(json!({"action": "read"})));
        let allowed = task.run_gates(SessionContext::new(&policy, now), proposal).allowed.unwrap();
        let (record, _) =
            allowed.settle(&task, ToolOutcome::Result { is_error: false, body: &|| Some(result.clone()) });
        record.captured["name"].as_ref().map(Vec::len)
    }

    #[test]
    fn a_result_whose_captures_multiply_gives_none() {
        let keyed = "{each: $, key: $.id, value: $.values}";
        let record = |key: String| json!({"id": key, "values": (0..1_000).collect::<Value>()});
        assert_eq!(count(keyed, &record("short".to_owned())), Some(1_000));
        assert_eq!(count(keyed, &record("long".repeat(10_000))), None);

        let nested =
            |depth| (0..depth).fold(json!({"b": "x".repeat(200_000)}), |inner, _| json!({"a": inner}));
        assert_eq!(count("$..a", &nested(3)), Some(3));
        assert_eq!(count("$..a", &nested(90)), None);
    }

    #[test]
    fn a_short_text_that_takes_much_memory_is_not_captured() {
        let lists = |count| json!([vec![[0]; count]]);
        assert_eq!(count("$", &lists(1_000)), Some(1));
        assert_eq!(count("$", &lists(100_000)), None);
    }

    #[test]
    fn a_pattern_that_reads_ahead_again_for_each_match_runs_out_of_steps() {
        let rule = "{path: $, pattern: '.*[^A-Z]|[A-Z]'}";
        assert_eq!(count(rule, &json!("A".repeat(100))), Some(1));
        assert_eq!(count(rule, &json!("A".repeat(200_000))), None);

        let rule = r"{path: $, pattern: '(?s)Order (\d+)(?:.*\bpaid\b)?'}";
        assert_eq!(count(rule, &json!("Order 1 für Jörg. ".repeat(30))), Some(1));
        assert_eq!(count(rule, &json!("Order 1 für Jörg. ".repeat(1_000))), None);
    }

    #[test]
    fn an_ordinary_pattern_captures_thousands_of_values_from_one_text() {
        let text: String = (0..2_000).map(|n| format!("ORD-{n} für {}\n", "x".repeat(60))).collect();
        for pattern in [r"ORD-\d+", r"\bORD-(\d+)\b", "ORD-(.*)"] {
            assert_eq!(
                count(&format!("{{path: $, pattern: '{pattern}'}}"), &json!(text)),
                Some(2_000),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_filter_pays_for_compiling_its_pattern_at_each_node() {
        let addresses = |count| (0..count).map(|_| "ann@example.com").collect::<Value>();
        let (small, large) = (r#""$[?match(@, '[a-z]+@.*')]""#, r#""$[?match(@, '\\\\p{L}{2,30}@.*')]""#);
        assert_eq!(count(small, &addresses(500)), Some(1));
        assert_eq!(count(large, &addresses(2)), Some(1));
        assert_eq!(count(large, &addresses(100)), None);
        assert_eq!(count(r#""$[?match(@, @)]""#, &addresses(1)), None);
    }
}
