//! What users bring: a policy, a table of facts, another tool's transcript, or a trace.

use std::sync::LazyLock;

use serde_json::Value;
use taskgate_core::Enforcement;
use taskgate_core::policy::{CsvLayout, Policy};

use crate::evidence::import::{ImportInput, Importer, TranscriptFormat};
use crate::evidence::replay::{OutcomeChange, ReplayObserver, ReplaySetup, ReplayedTask, Replayer};
use crate::store::JournalRecord;
use crate::upstream::facts::table;

static POLICY: LazyLock<Policy> = LazyLock::new(|| super::policy(super::calls::POLICY));

/// Each is read or refused with a message, and a table reads the same with other line ends.
pub fn files(bytes: &[u8]) -> bool {
    let Ok(text) = std::str::from_utf8(bytes) else { return false };
    match bytes.first() {
        Some(b'{' | b'[') => transcript(text) || trace(text),
        Some(b'v') => super::load(text).map_err(|problems| assert!(!problems.to_string().is_empty())).is_ok(),
        _ => facts(text),
    }
}

fn facts(text: &str) -> bool {
    let named = CsvLayout { names: vec!["amount".to_owned(), "day".to_owned()], ..CsvLayout::default() };
    [CsvLayout::default(), named].iter().all(|layout| {
        let key_count = layout.names.len().min(1);
        let rows = table::read(text, layout, key_count).ok();
        if !text.contains(['\r', '"']) {
            assert_eq!(table::read(&text.replace('\n', "\r\n"), layout, key_count).ok(), rows);
        }
        rows.is_some()
    })
}

fn transcript(text: &str) -> bool {
    let Ok(value) = taskgate_core::json::document(text) else { return false };
    let mut written = Vec::new();
    let mut importer = Importer::new(&mut written, "job", TranscriptFormat::Auto).unwrap();
    if importer.add(ImportInput::Document { name: "fuzz".to_owned(), value }).is_err() {
        return false;
    }
    importer.finish().unwrap();
    assert!(trace(std::str::from_utf8(&written).unwrap()), "an import cannot be replayed");
    true
}

/// The hashes are not checked, or no mutation would get further.
fn trace(text: &str) -> bool {
    let setup = ReplaySetup {
        assumes_runs: true,
        policy: &POLICY,
        runs: &[Enforcement::default(), Enforcement::shadow()],
        keep_steps: true,
    };
    let mut replayer = Replayer::new(setup, Unheard);
    let fed = text.lines().all(|line| {
        let record = serde_json::from_str::<JournalRecord>(line).ok();
        record.is_some_and(|record| {
            serde_json::from_str::<Value>(&serde_json::to_string(&record).unwrap()).is_ok()
                && replayer.feed(record).is_ok()
        })
    });
    replayer.finish().is_ok() && fed
}

struct Unheard;

impl ReplayObserver for Unheard {
    fn change(&mut self, _: usize, _: &OutcomeChange) -> std::io::Result<()> {
        Ok(())
    }

    fn task(&mut self, _: ReplayedTask) -> std::io::Result<()> {
        Ok(())
    }
}
