//! What the sources of a fact are asked: for which task, and about which call.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::event::OpenRecord;
use crate::facts::{Fact, FactOrigin, FactReading, SourceValue};

/// The task for which facts are read. A child's call needs facts for each of its ancestors too, with their parameters.
#[derive(Clone)]
pub struct FactScope {
    pub(crate) task: Arc<OpenRecord>,
    /// The root has the subject, and the facts that the host gave.
    pub(crate) root: Arc<OpenRecord>,
    pub(crate) root_opened_at: Timestamp,
    /// How many steps the task is above the one that makes the call.
    pub(crate) distance: usize,
}

impl FactScope {
    pub fn query<'a>(&'a self, args: &'a Value) -> FactQuery<'a> {
        FactQuery { scope: self, args }
    }
}

/// The task and the call for which a fact is read.
#[derive(Clone, Copy)]
pub struct FactQuery<'a> {
    scope: &'a FactScope,
    args: &'a Value,
}

impl<'a> FactQuery<'a> {
    /// Returns the value of a placeholder such as `params.order`, `subject.id` or `args.id`.
    pub fn placeholder(self, name: &str) -> Option<&'a Value> {
        match name.split_once('.')? {
            ("params", name) => self.scope.task.params.get(name).map(|param| &**param),
            ("subject", name) => self.scope.root.subject.as_ref()?.attribute(name),
            (_, name) => self.args.get(name),
        }
    }

    /// See [`FactReading::ancestor`].
    pub fn ancestor(self) -> usize {
        self.scope.distance
    }

    /// Reads a fact. The sources in the policy and in the task are read here. For each file and upstream,
    /// `external` is given the source's index and returns what it says.
    pub fn read<E>(
        self,
        fact: &Fact,
        mut external: impl FnMut(usize) -> Result<SourceValue, E>,
    ) -> Result<FactReading, E> {
        let sources = fact.sources.iter().enumerate().map(|(index, source)| match &source.from {
            FactOrigin::Inline(value) => Ok(value.clone()),
            FactOrigin::Given => {
                Ok(self.scope.root.facts.get(&fact.name).map_or(SourceValue::Missing, |given| {
                    SourceValue::select(given, source.path.as_ref(), Some(self.scope.root_opened_at))
                }))
            }
            FactOrigin::File(_) | FactOrigin::Http(_) => external(index),
        });
        let sources = sources.collect::<Result<_, _>>()?;
        Ok(FactReading { name: Arc::clone(&fact.name), ancestor: self.ancestor(), sources })
    }
}
