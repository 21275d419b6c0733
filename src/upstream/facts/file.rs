//! Reads a fact from a file. The file is parsed once, and again whenever it changes.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Once};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jiff::{SignedDuration, Timestamp};
use taskgate_core::FactQuery;
use taskgate_core::facts::SourceValue;
use taskgate_core::json::JsonSelector;
use taskgate_core::policy::FactFile;
use taskgate_core::text::visible;

use super::contents::FactFileContents;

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
    /// An agent can ask for an ambiguous key as often as it likes, so only the first time is logged.
    ambiguity_warning: Once,
}

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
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
        for warning in contents.iter().flat_map(|contents| &contents.warnings) {
            tracing::warn!(fact = &*self.fact, "{}", visible(warning));
        }
        let changed =
            stamp.and_then(|stamp| Timestamp::new(stamp.changed.0, stamp.changed.1.try_into().ok()?).ok());
        // A failure to open the file can go away without a new stamp, so it is not cached.
        let is_cacheable = changed
            .is_none_or(|changed| now.duration_since(changed).abs() > TIMESTAMP_RESOLUTION)
            && (contents.is_ok() || stamp.is_none() || fs::File::open(&self.file.path).is_ok());
        let loaded = Arc::new(LoadedFile {
            stamp,
            is_cacheable,
            contents: contents.ok(),
            ambiguity_warning: Once::new(),
        });
        self.loaded.store(Some(Arc::clone(&loaded)));
        loaded
    }

    fn sample(&self, loaded: &LoadedFile, query: FactQuery) -> SourceValue {
        let Some(contents) = &loaded.contents else { return SourceValue::Unavailable };
        contents.find(&self.file, query).unwrap_or_else(|why| {
            let warn = || tracing::warn!(fact = &*self.fact, "the fact is unavailable: {}", visible(&why));
            loaded.ambiguity_warning.call_once(warn);
            SourceValue::Unavailable
        })
    }
}

impl FileStamp {
    /// Only a regular file has a stamp. Nothing else is opened, because a pipe would block.
    fn of(path: &Path) -> Option<Self> {
        let meta = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { inode: meta.ino(), len: meta.len(), changed: (meta.ctime(), meta.ctime_nsec()) })
    }
}
