//! Reads facts from where the policy says they are. What a reading is worth is for the engine.

mod file;
mod http;
pub(crate) mod table;

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use taskgate_core::event::OpenRecord;
use taskgate_core::facts::{FactReadings, Reading, SourceValue};
use taskgate_core::policy::{Named, Policy, Source};

pub(crate) use self::file::FactFileContents;
use self::file::FileReader;
use self::http::HttpReader;
use crate::upstream::HttpClient;

/// A reader for each source of each fact, in the policy's order.
pub(crate) struct FactReaders(Vec<Vec<Reader>>);

enum Reader {
    Local,
    File(Arc<FileReader>),
    Http(HttpReader),
}

/// Who is asking: what fills a source's placeholders.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) task: &'a OpenRecord,
    pub(crate) opened_at: jiff::Timestamp,
    pub(crate) args: &'a Value,
}

impl<'a> Asker<'a> {
    fn slot(self, name: &str) -> Option<&'a Value> {
        match name.split_once('.')? {
            ("params", name) => self.task.params.get(name).map(|param| &**param),
            (_, name) => self.args.get(name),
        }
    }
}

impl FactReaders {
    pub(crate) fn new(policy: &Policy) -> Self {
        let readers = policy.facts.values().map(|fact| {
            let readers = fact.sources.iter().map(|source| match &source.from {
                Source::Inline(_) | Source::Given => Reader::Local,
                Source::File(file) => {
                    Reader::File(Arc::new(FileReader::new(&fact.name, file, source.path.as_ref())))
                }
                Source::Http(_) => {
                    Reader::Http(HttpReader::new(source.max_age.filter(|_| fact.arguments.is_empty())))
                }
            });
            readers.collect()
        });
        Self(readers.collect())
    }

    /// Adds the named facts to `readings`. Sources that must be waited for are read side by side.
    pub(crate) async fn read(
        &self,
        policy: &Policy,
        clients: &Named<HttpClient>,
        names: &[String],
        asker: Asker<'_>,
        readings: &mut FactReadings,
    ) {
        let mut slow = Vec::new();
        for (index, _, fact) in names.iter().filter_map(|name| policy.facts.get_full(name)) {
            let mut sources = Vec::with_capacity(fact.sources.len());
            for (source, reader) in fact.sources.iter().zip(self.0.get(index).into_iter().flatten()) {
                let at_hand = match reader {
                    Reader::Local => SourceValue::local(fact, source, asker.task, asker.opened_at),
                    Reader::File(file) => file.current(asker),
                    Reader::Http(_) => None,
                };
                if at_hand.is_none() {
                    let place = (readings.0.len(), sources.len());
                    slow.push(async move {
                        let sample = match reader {
                            Reader::File(file) => file.reload(asker).await,
                            Reader::Http(http) => {
                                http.read(&fact.name, source, clients, policy.limits.result, asker).await
                            }
                            Reader::Local => SourceValue::Unavailable,
                        };
                        (place, sample)
                    });
                }
                sources.push(at_hand.unwrap_or(SourceValue::Unavailable));
            }
            readings.0.push(Reading { name: Arc::clone(&fact.name), sources });
        }
        if slow.is_empty() {
            return;
        }
        for ((reading, source), sample) in join_all(slow).await {
            if let Some(place) =
                readings.0.get_mut(reading).and_then(|reading| reading.sources.get_mut(source))
            {
                *place = sample;
            }
        }
    }
}
