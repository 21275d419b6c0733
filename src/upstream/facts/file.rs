//! A fact in a file: parsed once, and again whenever the file changes.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use taskgate_core::facts::SourceValue;
use taskgate_core::json::{self, JsonSelector, scalar_text};
use taskgate_core::policy::{FactFile, Format, TemplatePart};

use super::{Asker, table};

const MAX_FILE: u64 = 256 << 20;
const DEADLINE: Duration = Duration::from_secs(10);
/// File times move in steps, so a second write just after a first can leave them as they were. A
/// reading made this soon after a change is not kept.
const TIME_STEP: SignedDuration = SignedDuration::from_millis(20);

pub(super) struct FileReader {
    fact: Arc<str>,
    file: FactFile,
    path: Option<JsonSelector>,
    loaded: ArcSwapOption<Loaded>,
    reloading: Arc<tokio::sync::Mutex<()>>,
}

struct Loaded {
    /// `None` if there was no such file.
    stamp: Option<Stamp>,
    settled: bool,
    /// `None` if it could not be read.
    contents: Option<Contents>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

/// What a file says of one fact.
pub(crate) enum Contents {
    Whole(SourceValue),
    /// By the values of the `where` columns.
    Rows(HashMap<Vec<String>, SourceValue>),
}

impl FileReader {
    pub(super) fn new(fact: &Arc<str>, file: &FactFile, path: Option<&JsonSelector>) -> Self {
        let (loaded, reloading) = Default::default();
        Self { fact: Arc::clone(fact), file: file.clone(), path: path.cloned(), loaded, reloading }
    }

    /// `None` if the file has changed since it was read.
    pub(super) fn current(&self, asker: Asker) -> Option<SourceValue> {
        let loaded = self.loaded.load();
        let loaded =
            loaded.as_ref().filter(|loaded| loaded.settled && loaded.stamp == Stamp::of(&self.file.path))?;
        Some(self.sample(loaded, asker))
    }

    pub(super) async fn reload(self: &Arc<Self>, asker: Asker<'_>) -> SourceValue {
        let reload = async {
            let turn = Arc::clone(&self.reloading).lock_owned().await;
            if let Some(sample) = self.current(asker) {
                return Some(sample);
            }
            // The turn goes with the thread, so a read that outlives its deadline is still the only one.
            let reader = Arc::clone(self);
            let (loaded, _turn) = tokio::task::spawn_blocking(move || (reader.load(), turn)).await.ok()?;
            Some(self.sample(&loaded, asker))
        };
        tokio::time::timeout(DEADLINE, reload).await.ok().flatten().unwrap_or(SourceValue::Unavailable)
    }

    fn load(&self) -> Arc<Loaded> {
        let (now, stamp) = (Timestamp::now(), Stamp::of(&self.file.path));
        let contents = Contents::read(&self.file, self.path.as_ref()).inspect_err(|why| {
            tracing::warn!(
                fact = &*self.fact,
                "the fact is unavailable: {}",
                taskgate_core::text::visible(why)
            )
        });
        let changed =
            stamp.and_then(|stamp| Timestamp::new(stamp.changed.0, stamp.changed.1.try_into().ok()?).ok());
        // A failure may pass with no change to the file, but a missing file shows in its stamp.
        let settled = changed.is_none_or(|changed| now.duration_since(changed).abs() > TIME_STEP)
            && (contents.is_ok() || stamp.is_none() || fs::File::open(&self.file.path).is_ok());
        let loaded = Arc::new(Loaded { stamp, settled, contents: contents.ok() });
        self.loaded.store(Some(Arc::clone(&loaded)));
        loaded
    }

    fn sample(&self, loaded: &Loaded, asker: Asker) -> SourceValue {
        loaded
            .contents
            .as_ref()
            .map_or(SourceValue::Unavailable, |contents| contents.sample(&self.file, asker))
    }
}

impl Stamp {
    /// Anything but a regular file has none, and is never opened: a pipe would block.
    fn of(path: &Path) -> Option<Self> {
        let meta = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { inode: meta.ino(), len: meta.len(), changed: (meta.ctime(), meta.ctime_nsec()) })
    }
}

impl Contents {
    /// Reads the file now. The error is for the operator.
    pub(crate) fn read(file: &FactFile, path: Option<&JsonSelector>) -> Result<Self, String> {
        Self::parse(file, path).map_err(|why| format!("{}: {why:#}", file.path.display()))
    }

    /// What the file says to this asker.
    pub(crate) fn sample(&self, file: &FactFile, asker: Asker) -> SourceValue {
        let fill = |piece: &TemplatePart| match piece {
            TemplatePart::Text(text) => Some(text.clone()),
            TemplatePart::Slot(name) => Some(scalar_text(asker.slot(name)?)?.into_owned()),
        };
        match self {
            Self::Whole(sample) => sample.clone(),
            Self::Rows(rows) => {
                let key = file
                    .filter
                    .iter()
                    .map(|(_, template)| template.0.iter().map(fill).collect::<Option<String>>());
                key.collect::<Option<Vec<_>>>()
                    .and_then(|key| rows.get(&key).cloned())
                    .unwrap_or(SourceValue::Missing)
            }
        }
    }

    fn parse(file: &FactFile, path: Option<&JsonSelector>) -> anyhow::Result<Self> {
        let meta = fs::metadata(&file.path)?;
        anyhow::ensure!(meta.is_file(), "not a regular file");
        let as_of = Some(Timestamp::try_from(meta.modified()?)?);
        let text = crate::files::read_text(&file.path, MAX_FILE)?;
        let root = match &file.format {
            Format::Json => json::document(&text)?,
            Format::Yaml => taskgate_core::yaml::value(&text)
                .map_err(|it| anyhow::anyhow!("line {}: {}", it.at.line, it.message))?,
            Format::Csv(layout) => table::read(&text, layout).map_err(anyhow::Error::msg)?.into(),
        };
        if file.filter.is_empty() {
            return Ok(Self::Whole(SourceValue::select(&root.into(), path, as_of)));
        }
        let Value::Array(rows) = root else { anyhow::bail!("`where` needs a file that is a list of rows") };
        let mut found: HashMap<Vec<String>, Vec<&Value>> = HashMap::new();
        for row in &rows {
            let key = file.filter.iter().map(|(column, _)| Some(scalar_text(row.get(column)?)?.into_owned()));
            if let Some(key) = key.collect() {
                found.entry(key).or_default().extend(path.map_or_else(|| vec![row], |path| path.nodes(row)));
            }
        }
        Ok(Self::Rows(
            found.into_iter().map(|(key, nodes)| (key, SourceValue::of_nodes(&nodes, as_of))).collect(),
        ))
    }
}
