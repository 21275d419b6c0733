//! The facts of a case. They are canned, or come from the task, the policy or a file. No upstream is asked.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use taskgate_core::FactQuery;
use taskgate_core::facts::{FactReading, SourceValue};
use taskgate_core::json::SharedJson;
use taskgate_core::policy::{Fact, FactOrigin, FactSource, Named, Policy};
use taskgate_core::yaml::{Node, NodeKind, Problem, Section};

use super::syntax;
use crate::upstream::facts::FactFileContents;

pub(super) enum CannedFact {
    /// Every file and HTTP source gives this value.
    Says(SourceValue),
    Stale,
    Disputed,
}

/// Reads the `facts` of a case or a call. A state that the fact can never be in is refused.
pub(super) fn canned(section: &Section, policy: &Policy) -> Result<Named<CannedFact>, Problem> {
    let mut all = Named::default();
    for (key, node) in section.map("facts")? {
        let name = key.at.resolve(&key.name, "fact", policy.facts.keys().map(String::as_str))?;
        let (Some(fact), canned) = (policy.facts.get(name), state(node)?) else { continue };
        let impossible = match canned {
            CannedFact::Stale if fact.sources.iter().all(|source| source.max_age.is_none()) => {
                "cannot be stale: it has no `max_age`"
            }
            CannedFact::Disputed if fact.sources.len() < 2 => "cannot be disputed: it has one source",
            CannedFact::Says(_) if fact.is_local() => {
                "has no file or upstream to stand in for; a given fact goes under the task's `facts`"
            }
            canned => {
                all.insert(name.to_owned(), canned);
                continue;
            }
        };
        return Err(node.at.problem(format!("the fact `{name}` {impossible}")));
    }
    Ok(all)
}

fn state(node: &Node) -> Result<CannedFact, Problem> {
    match &node.kind {
        NodeKind::Map(_) => {
            let value = SharedJson::from(syntax::FACT.read(node)?.require("value")?.to_value());
            Ok(CannedFact::Says(SourceValue::select(&value, None, None)))
        }
        _ if node.is_word("missing") => Ok(CannedFact::Says(SourceValue::Missing)),
        _ if node.is_word("unavailable") => Ok(CannedFact::Says(SourceValue::Unavailable)),
        _ if node.is_word("stale") => Ok(CannedFact::Stale),
        _ if node.is_word("disputed") => Ok(CannedFact::Disputed),
        _ => Err(node
            .expected("a canned fact")
            .help("write `{ value: … }`, `missing`, `stale`, `disputed` or `unavailable`")),
    }
}

/// The fact files that a suite has read, by fact and source.
#[derive(Default)]
pub(super) struct FactFiles(HashMap<(Arc<str>, usize), Result<FactFileContents, String>>);

impl FactFiles {
    /// An error is a mistake in the case. It is never turned into `unavailable`, because an expected refusal
    /// would then come for the wrong reason.
    pub(super) fn read(
        &mut self,
        fact: &Fact,
        canned: Option<&CannedFact>,
        query: FactQuery,
    ) -> Result<FactReading, String> {
        let mut reading = query
            .read(fact, |index| match (canned, fact.sources.get(index)) {
                (Some(CannedFact::Says(value)), _) => Ok(value.clone()),
                (Some(_), _) => Ok(SourceValue::Missing),
                (None, Some(FactSource { from: FactOrigin::File(file), path, .. })) => {
                    let entry = self.0.entry((Arc::clone(&fact.name), index));
                    let contents = entry.or_insert_with(|| FactFileContents::read(file, path.as_ref()));
                    let found = contents.as_ref().map_err(String::clone)?.find(file, query);
                    Ok(match found.unwrap_or(SourceValue::Unavailable) {
                        // The day on which a file was checked out must not decide a test.
                        SourceValue::Found { value, .. } => SourceValue::Found { value, as_of: None },
                        other => other,
                    })
                }
                (None, _) => Err("it comes from an upstream; give it a value under `facts`".to_owned()),
            })
            .map_err(|why| format!("the fact `{}` cannot be read: {why}", fact.name))?;
        // `stale` and `disputed` apply to the whole fact, whatever its sources are.
        for (index, source) in reading.sources.iter_mut().enumerate() {
            *source = match canned {
                Some(CannedFact::Stale) => {
                    SourceValue::Found { value: Value::Null.into(), as_of: Some(Timestamp::MIN) }
                }
                Some(CannedFact::Disputed) => {
                    SourceValue::Found { value: Value::from(index).into(), as_of: None }
                }
                _ => break,
            };
        }
        Ok(reading)
    }
}
