//! Decisions that take far more time than the work budget charged for them.
//!
//! An input has five lines: a matcher, a user's message, and as JSON the captured values, the task's own data, and
//! the value to check. The matcher may read the captures as `c`, and the data as the parameter `p`. The fact `f`
//! has two sources, which are the data in its own order and in reverse.
//!
//! So that a small input can be a large case, `` `3*a#,` `` stands for `a0,a1,a2,`. In such a repetition, `#` is
//! its index, `~` is `a` or `b`, and `¤` is any character that is not ASCII.

use std::fmt::Write as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use taskgate_core::event::Event;
use taskgate_core::facts::SourceValue;
use taskgate_core::policy::Policy;
use taskgate_core::yaml::Node;
use taskgate_core::{
    Call, Decision, Proposal, Session, SessionContext, SessionError, TaskRequest, ToolOutcome,
};

const MAX_LINE: usize = 4 << 20;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;
/// A step should take a nanosecond. A fuzzer's build is less optimized, and counts every branch.
const NANOSECONDS_PER_STEP: u64 = 40;
const TIME_BESIDES_STEPS: Duration = Duration::from_millis(20);

/// The time is in proportion to the steps, and a quick try gives the full decision or none. `cpu_time` reads the
/// process's CPU clock, since the SQL parser runs on a thread of its own.
pub fn slow(bytes: &[u8], cpu_time: impl Fn() -> Duration) -> bool {
    let Some(case) = Case::parse(bytes) else { return false };
    // The first run also compiles the patterns that all calls share.
    let first = case.decide(false).unwrap();
    let start = cpu_time();
    let second = case.decide(false).unwrap();
    let time = cpu_time() - start;
    let findings =
        |decision: &Decision| (decision.steps, decision.record.verdicts, decision.record.refusal.clone());
    assert_eq!(findings(&first), findings(&second));
    let allowed = TIME_BESIDES_STEPS + Duration::from_nanos(first.steps * NANOSECONDS_PER_STEP);
    assert!(time <= allowed, "{time:?} for {} steps", first.steps);
    match case.decide(true) {
        Ok(quick) => assert_eq!(findings(&quick), findings(&first)),
        Err(error) => assert_eq!(error, SessionError::NeedsMoreWork),
    }
    true
}

struct Case {
    policy: Policy,
    task: Session,
    proposal: Proposal,
}

impl Case {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let lines: Vec<_> = std::str::from_utf8(bytes).ok()?.lines().map(expand).collect::<Option<_>>()?;
        let [matcher, prompt, captured, data, value] = lines.as_slice() else { return None };
        let [captured, data, value] =
            [captured, data, value].map(|it| taskgate_core::json::document(it).ok());
        let (captured, data, value) = (captured?, data?, value?);
        let text = format!(
            "version: 1\n\
            tools: {{ read: {{ trusts: {{ c: $ }} }}, act: {{}} }}\n\
            facts: {{ f: {{ sources: [{{ given: true, path: $.a }}, {{ given: true, path: $.b }}] }} }}\n\
            tasks:\n  job:\n    params: {{ p: {{}} }}\n    allow:\n      read: {{}}\n      act:\n        args:\n          v: {matcher}\n"
        );
        let policy =
            Policy::parse(&text, &Node::parse(&text).ok()?, Path::new(""), &Default::default()).ok()?;
        let reversed = data.as_array().map_or(data.clone(), |items| items.iter().rev().cloned().collect());
        let request = TaskRequest {
            subject: None,
            kind: "job".to_owned(),
            prompt: Some(prompt.clone()),
            facts: Some([("f".to_owned(), json!({ "a": data, "b": reversed }).into())].into_iter().collect()),
            params: Some([("p".to_owned(), data.into())].into_iter().collect()),
            ttl_seconds: None,
        };
        let mut task = Session::new(request.open(&policy, NOW).ok()?, NOW);
        let context = SessionContext::new(&policy, NOW);
        let read = task.decide(context, propose("read", json!({}))).ok()?;
        let (result, _) = read
            .allowed?
            .settle(&task, ToolOutcome::Result { is_error: false, body: &|| Some(captured.clone()) });
        task.apply(&Event::Call(read.record));
        task.apply(&Event::Result(result));
        let mut proposal = propose("act", json!({ "v": value }));
        task.read_facts(context, &mut proposal, |fact, query| {
            query.read(fact, |_| Err::<SourceValue, _>(()))
        })
        .ok()?;
        Some(Self { policy, task, proposal })
    }

    fn decide(&self, quick: bool) -> Result<Decision<'_>, SessionError> {
        self.task
            .decide(SessionContext { quick, ..SessionContext::new(&self.policy, NOW) }, self.proposal.clone())
    }
}

fn propose(action: &str, args: Value) -> Proposal {
    Proposal::new(Ok(Arc::new(Call { action: action.to_owned(), args })))
}

/// Writes out the repetitions in a line. Returns `None` if one has no count, or the line grows too long.
fn expand(line: &str) -> Option<String> {
    let (mut text, mut random) = (String::new(), 1_u64);
    let mut next_random = || {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (random >> 40) as u32
    };
    for (position, piece) in line.split('`').enumerate() {
        if position % 2 == 0 {
            text.push_str(piece);
            continue;
        }
        let (count, body) = piece.split_once('*').filter(|(_, body)| !body.is_empty())?;
        for index in 0..count.parse::<usize>().ok()? {
            for c in body.chars() {
                match c {
                    '#' => write!(text, "{index}").ok()?,
                    '~' => text.push(if next_random() % 2 == 0 { 'a' } else { 'b' }),
                    '¤' => text.extend(char::from_u32(0x80 + next_random() % 0x1_ff80)),
                    _ => text.push(c),
                }
            }
            if text.len() > MAX_LINE {
                return None;
            }
        }
    }
    Some(text)
}
