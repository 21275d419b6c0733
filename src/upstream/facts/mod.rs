//! Reads facts from where the policy says they are. The core decides whether a check may rely on them.

mod contents;
mod file;
mod http;
mod index;
pub(crate) mod table;

use std::sync::Arc;

use futures_util::future::join_all;
use taskgate_core::FactQuery;
use taskgate_core::facts::{FactReadings, SourceValue};
use taskgate_core::policy::{FactOrigin, Named, Policy};

pub(crate) use self::contents::{FactFileContents, FactValues};
use self::file::FileReader;
use self::http::HttpReader;
use crate::resources::Lease;
use crate::upstream::{CallingTask, HttpClient};

/// A reader for each source of each fact, in the policy's order.
pub(crate) struct FactReaders(Vec<Vec<Reader>>);

enum Reader {
    Local,
    File(Arc<FileReader>),
    Http(HttpReader),
}

impl FactReaders {
    pub(crate) fn new(policy: &Policy, clients: &Named<Arc<HttpClient>>) -> Self {
        let readers = policy.facts.values().map(|fact| {
            let readers = fact.sources.iter().map(|source| match &source.from {
                FactOrigin::Inline(_) | FactOrigin::Given => Reader::Local,
                FactOrigin::File(file) => {
                    Reader::File(Arc::new(FileReader::new(&fact.name, file, source.path.as_ref())))
                }
                FactOrigin::Http(request) => Reader::Http(HttpReader {
                    client: clients.get(&request.upstream).cloned(),
                    limit: policy.limits.result,
                    cache_time: source.max_age.filter(|_| fact.arguments.is_empty()),
                    cache: Default::default(),
                }),
            });
            readers.collect()
        });
        Self(readers.collect())
    }

    /// Adds the named facts to `readings`. Sources that must be waited for are read side by side.
    pub(crate) async fn read(
        &self,
        policy: &Policy,
        names: &[String],
        query: FactQuery<'_>,
        task: &dyn CallingTask,
        lease: &Lease,
        readings: &mut FactReadings,
    ) {
        let mut slow = Vec::new();
        for (index, _, fact) in names.iter().filter_map(|name| policy.facts.get_full(name)) {
            let Ok(reading) = query.read::<std::convert::Infallible>(fact, |position| {
                let source = fact.sources.get(position);
                let Some((source, reader)) = source.zip(self.0.get(index).and_then(|it| it.get(position)))
                else {
                    return Ok(SourceValue::Unavailable);
                };
                if let Reader::File(file) = reader
                    && let Some(current) = file.current(query)
                {
                    return Ok(current);
                }
                let place = (readings.0.len(), position);
                slow.push(async move {
                    let value = match reader {
                        Reader::File(file) => file.reload(query).await,
                        Reader::Http(http) => http.read(&fact.name, source, query, task, lease).await,
                        Reader::Local => SourceValue::Unavailable,
                    };
                    (place, value)
                });
                Ok(SourceValue::Unavailable)
            });
            readings.0.push(reading);
        }
        if slow.is_empty() {
            return;
        }
        for ((reading, source), sample) in join_all(slow).await {
            if let Some(place) = readings.0.get_mut(reading).and_then(|it| it.sources.get_mut(source)) {
                *place = sample;
            }
        }
    }
}
