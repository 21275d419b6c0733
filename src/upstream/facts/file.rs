//! Reads a fact from a file. The file is parsed once, and again whenever it changes.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use taskgate_core::facts::{FactQuery, SourceValue};
use taskgate_core::json::{self, JsonSelector, scalar_text};
use taskgate_core::policy::{FactFile, FactFormat, TemplatePart};
use taskgate_core::text::visible;

use super::table;

const MAX_FILE_SIZE: u64 = 256 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// File timestamps are coarse, so a second write just after the first may not change them. A file that
/// is read this soon after a change is therefore read again on the next call.
const TIMESTAMP_RESOLUTION: SignedDuration = SignedDuration::from_millis(20);

pub(super) struct FileReader {
    fact: Arc<str>,
    file: FactFile,
    path: Option<JsonSelector>,
    loaded: ArcSwapOption<LoadedFile>,
    reloading: Arc<tokio::sync::Mutex<()>>,
}

struct LoadedFile {
    /// `None` if there was no such file.
    stamp: Option<FileStamp>,
    /// Whether the contents may be used for as long as the stamp stays the same.
    is_cacheable: bool,
    /// `None` if it could not be read.
    contents: Option<FactFileContents>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

/// The values that a file holds for one fact.
pub(crate) enum FactFileContents {
    Whole(SourceValue),
    /// The key is the values of the `where` columns.
    Rows(HashMap<Vec<String>, SourceValue>),
}

impl FileReader {
    pub(super) fn new(fact: &Arc<str>, file: &FactFile, path: Option<&JsonSelector>) -> Self {
        let (loaded, reloading) = Default::default();
        Self { fact: Arc::clone(fact), file: file.clone(), path: path.cloned(), loaded, reloading }
    }

    /// Returns `None` if the file has changed since it was read.
    pub(super) fn current(&self, query: FactQuery) -> Option<SourceValue> {
        let loaded = self.loaded.load();
        let loaded = loaded
            .as_ref()
            .filter(|loaded| loaded.is_cacheable && loaded.stamp == FileStamp::of(&self.file.path))?;
        Some(self.sample(loaded, query))
    }

    pub(super) async fn reload(self: &Arc<Self>, query: FactQuery<'_>) -> SourceValue {
        let reload = async {
            let lock = Arc::clone(&self.reloading).lock_owned().await;
            if let Some(sample) = self.current(query) {
                return Some(sample);
            }
            // The thread holds the lock, so no second read starts even if this one times out.
            let reader = Arc::clone(self);
            let (loaded, _lock) = tokio::task::spawn_blocking(move || (reader.load(), lock)).await.ok()?;
            Some(self.sample(&loaded, query))
        };
        tokio::time::timeout(READ_TIMEOUT, reload).await.ok().flatten().unwrap_or(SourceValue::Unavailable)
    }

    fn load(&self) -> Arc<LoadedFile> {
        let (now, stamp) = (Timestamp::now(), FileStamp::of(&self.file.path));
        let contents = FactFileContents::read(&self.file, self.path.as_ref()).inspect_err(|why| {
            tracing::warn!(fact = &*self.fact, "the fact is unavailable: {}", visible(why))
        });
        let changed =
            stamp.and_then(|stamp| Timestamp::new(stamp.changed.0, stamp.changed.1.try_into().ok()?).ok());
        // A failure to open the file can go away without a new stamp, so it is not cached.
        let is_cacheable = changed
            .is_none_or(|changed| now.duration_since(changed).abs() > TIMESTAMP_RESOLUTION)
            && (contents.is_ok() || stamp.is_none() || fs::File::open(&self.file.path).is_ok());
        let loaded = Arc::new(LoadedFile { stamp, is_cacheable, contents: contents.ok() });
        self.loaded.store(Some(Arc::clone(&loaded)));
        loaded
    }

    fn sample(&self, loaded: &LoadedFile, query: FactQuery) -> SourceValue {
        loaded.contents.as_ref().map_or(SourceValue::Unavailable, |it| it.sample(&self.file, query))
    }
}

impl FileStamp {
    /// Only a regular file has a stamp. Nothing else is opened, because a pipe would block.
    fn of(path: &Path) -> Option<Self> {
        let meta = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { inode: meta.ino(), len: meta.len(), changed: (meta.ctime(), meta.ctime_nsec()) })
    }
}

impl FactFileContents {
    /// Reads the file now. The error is for the operator.
    pub(crate) fn read(file: &FactFile, path: Option<&JsonSelector>) -> Result<Self, String> {
        Self::parse(file, path).map_err(|why| format!("{}: {why:#}", file.path.display()))
    }

    /// Returns the fact's value for one task and call.
    pub(crate) fn sample(&self, file: &FactFile, query: FactQuery) -> SourceValue {
        let fill = |piece: &TemplatePart| match piece {
            TemplatePart::Text(text) => Some(text.clone()),
            TemplatePart::Placeholder(name) => Some(scalar_text(query.placeholder(name)?)?.into_owned()),
        };
        match self {
            Self::Whole(sample) => sample.clone(),
            Self::Rows(rows) => {
                let cells = file.filter.iter().map(|(_, template)| template.0.iter().map(fill).collect());
                let key: Option<Vec<String>> = cells.collect();
                key.and_then(|key| rows.get(&key).cloned()).unwrap_or(SourceValue::Missing)
            }
        }
    }

    fn parse(file: &FactFile, path: Option<&JsonSelector>) -> anyhow::Result<Self> {
        let meta = fs::metadata(&file.path)?;
        anyhow::ensure!(meta.is_file(), "not a regular file");
        let as_of = Some(Timestamp::try_from(meta.modified()?)?);
        let text = crate::files::read_text(&file.path, MAX_FILE_SIZE)?;
        let root = match &file.format {
            FactFormat::Json => json::document(&text)?,
            FactFormat::Yaml => taskgate_core::yaml::value(&text)
                .map_err(|it| anyhow::anyhow!("line {}: {}", it.at.line, it.message))?,
            FactFormat::Csv(layout) => table::read(&text, layout).map_err(anyhow::Error::msg)?.into(),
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
        let values = found.into_iter().map(|(key, nodes)| (key, SourceValue::of_nodes(&nodes, as_of)));
        Ok(Self::Rows(values.collect()))
    }
}
