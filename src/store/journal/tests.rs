//! What the journal does after a power cut, while writes fail, and with many large values.

use std::fs::{self, File};
use std::path::Path;

use jiff::SignedDuration;
use rust_decimal::Decimal;
use serde_json::{Value, json};
use taskgate_core::event::{CallRecord, CloseRecord, LedgerCharge, OpenRecord, PromptRecord, ResultRecord};
use taskgate_core::facts::{FactReading, FactReadings, SourceValue};
use taskgate_core::json::SharedJson;
use taskgate_core::policy::Retention;
use taskgate_core::{Call, Charge, TaskStatus};
use tempfile::TempDir;

use super::housekeeping::Conditions;
use super::*;
use crate::store::checkpoint::Checkpoint;
use crate::store::{Verifier, reserve};

/// Also returns the records that the journal restored.
fn try_open(folder: &Path, segment_size: u64) -> Result<(Arc<Journal>, Vec<JournalRecord>), JournalError> {
    let mut restored = Vec::new();
    let restore = |record| {
        restored.push(record);
        None
    };
    Ok((
        Arc::new(Journal::open(
            DataFolder::new(folder),
            Fsync::Second,
            segment_size,
            &mut Default::default(),
            restore,
        )?),
        restored,
    ))
}

fn start(segment_size: u64) -> (TempDir, Arc<Journal>) {
    let folder = TempDir::new().unwrap();
    let (journal, _) = try_open(folder.path(), segment_size).unwrap();
    (folder, journal)
}

fn write(journal: &Journal, task: &str, event: Event) -> u64 {
    let seq = journal.append(Timestamp::now(), Some(task), None, &event);
    journal.write(seq).unwrap();
    seq
}

fn read_all(folder: &Path) -> Vec<JournalRecord> {
    let mut journal = Verifier::open(folder).unwrap();
    let records = std::iter::from_fn(|| journal.read().unwrap()).collect();
    journal.finish().unwrap();
    records
}

fn opening() -> Event {
    let opened: OpenRecord =
        serde_json::from_str(r#"{"kind":"job","expires_at":"2999-01-01T00:00:00Z"}"#).unwrap();
    Event::Open(opened)
}

fn prompt(length: usize) -> Event {
    Event::Prompt(PromptRecord { text: "x".repeat(length), replace: false })
}

fn call(args: Value, facts: &[&SharedJson]) -> CallRecord {
    let sources =
        facts.iter().map(|value| SourceValue::Found { value: (*value).clone(), as_of: None }).collect();
    CallRecord {
        n: 1,
        proposal: Some(Arc::new(Call { action: "pay".into(), args })),
        facts: FactReadings(vec![FactReading { name: "fact".into(), ancestor: 0, sources }]),
        ..CallRecord::default()
    }
}

fn keep_house(journal: &Journal, retention: Retention, now: Timestamp) {
    let conditions = Conditions { retention, newest_segment: 0, segment_size: 0 };
    housekeeping::run(&journal.folder, conditions, now, Vec::new(), 0).unwrap();
}

#[tokio::test]
#[expect(clippy::await_holding_lock, reason = "the test shows that nothing waits for the lock")]
async fn calls_and_new_segments_wait_for_no_sync_and_an_append_waits_for_no_write() {
    let (folder, journal) = start(500);
    let sync_under_way = journal.synced.lock();
    for _ in 0..2 * write::MAX_UNSYNCED_SEGMENTS {
        let write_under_way = journal.writer.lock();
        let seq = journal.append(Timestamp::now(), None, None, &prompt(500));
        drop(write_under_way);
        journal.commit(seq).await.unwrap();
    }
    assert_eq!((journal.synced(), journal.writer.lock().unsynced.len()), (1, write::MAX_UNSYNCED_SEGMENTS));
    drop(sync_under_way);
    assert_eq!(journal.flush().unwrap().seq, read_all(folder.path()).len() as u64);
}

#[test]
fn the_chain_survives_a_power_cut_that_shortens_any_unsynced_file() {
    let (folder, journal) = start(600);
    write(&journal, "a", opening());
    write(&journal, "a", prompt(400));
    let synced = journal.flush().unwrap();
    let synced_size = journal.writer.lock().segment.size as usize;
    (0..6).for_each(|_| _ = write(&journal, "a", prompt(50)));
    let (segments, whole) = (journal.folder.segments().unwrap(), read_all(folder.path()));
    assert!(segments.len() > 3);
    for (index, segment) in segments.iter().enumerate().skip(1) {
        let text = fs::read(&segment.path).unwrap();
        let line_ends = (0..text.len()).filter(|at| text[*at] == b'\n');
        let lengths = line_ends.flat_map(|end| [end - 9, end, end + 1]).chain([0]).map(Some);
        // `None` stands for a file whose name never reached the disk.
        for length in lengths.chain([None]).filter(|length| index > 1 || *length >= Some(synced_size)) {
            let copy = TempDir::new().unwrap();
            for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
                if file.file_name() != reserve::RESERVE {
                    fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
                }
            }
            let cut = copy.path().join(segment.path.file_name().unwrap());
            length.map_or_else(|| fs::remove_file(&cut), |length| fs::write(&cut, &text[..length])).unwrap();

            let (journal, restored) = try_open(copy.path(), 600).unwrap();
            assert!(restored.len() as u64 >= synced.seq.max(segment.first - 1), "{index} {length:?}");
            assert!(restored.iter().zip(&whole).all(|(now, then)| now.hash == then.hash));
            let seq = write(&journal, "a", prompt(1));
            assert_eq!(seq, restored.len() as u64 + 1);
            assert!(read_all(copy.path()).len() as u64 >= seq);
        }
    }

    // Once the records are synced, the same loss is damage.
    journal.flush().unwrap();
    drop(journal);
    File::options().write(true).open(&segments[2].path).unwrap().set_len(300).unwrap();
    assert!(try_open(folder.path(), 600).is_err());
}

#[tokio::test]
async fn while_writes_fail_the_queue_holds_no_large_evidence() {
    let (folder, journal) = start(1 << 30);
    let read_only = Arc::new(File::open(&journal.folder.segments().unwrap()[0].path).unwrap());
    let writable = std::mem::replace(&mut journal.writer.lock().segment.file, read_only);
    let (large, fact) = (json!(vec![0; 20_000]), SharedJson::from(json!("y".repeat(50_000))));
    let append = |event| journal.append(Timestamp::now(), Some("a"), None, &event);
    let mut last = 0;
    for _ in 0..10 {
        append(Event::Call(call(json!({}), &[&fact])));
        append(Event::Call(call(json!({}), &[&fact])));
        append(Event::Result(ResultRecord {
            result: Some(large.clone().into()),
            ..ResultRecord::interrupted(1)
        }));
        last = append(Event::Call(call(json!({ "value": large }), &[])));
        assert!(journal.commit(last).await.is_err() && journal.ready().is_err());
        let is_small = |entry: &Entry| matches!(entry, Entry::Record(record) if !record.is_large());
        assert!(
            journal.writer.lock().pending.iter().all(is_small) && journal.queue.lock().entries.is_empty()
        );
    }

    journal.writer.lock().segment.file = writable;
    journal.flush().unwrap();
    assert!(journal.commit(last).await.is_err(), "a call whose arguments are not on record must not be sent");
    let whole = call(json!({}), &[&fact]);
    journal.commit(append(Event::Call(whole.clone()))).await.unwrap();
    let records = read_all(folder.path());
    assert_eq!(records.len(), 42);
    assert!(matches!(&records[41].event, Event::Call(read) if read.facts == whole.facts));
}

#[test]
fn the_table_of_large_values_starts_afresh_when_it_is_full() {
    let (folder, journal) = start(1 << 30);
    let value = |n: usize| SharedJson::from(json!([n, "x".repeat(300)]));
    let shared = value(0);
    let calls: Vec<_> = (1..=2500).map(|n| call(json!({}), &[&shared, &value(n), &shared])).collect();
    calls.iter().for_each(|call| _ = write(&journal, "a", Event::Call(call.clone())));
    let text = fs::read_to_string(&journal.folder.segments().unwrap()[0].path).unwrap();
    assert_eq!((text.matches("forget_values").count(), text.matches("[0,").count()), (2, 3));
    for (read, written) in read_all(folder.path())[1..].iter().zip(&calls) {
        assert!(matches!(&read.event, Event::Call(read) if read.facts == written.facts));
    }
}

#[test]
fn a_checkpoint_keeps_the_ledgers_of_finished_tasks_and_the_children_of_open_ones() {
    let (folder, journal) = start(1);
    let ledgers = vec![LedgerCharge {
        ledger: Default::default(),
        at: Timestamp::now(),
        amount: Decimal::ONE,
        windows: Vec::new(),
        forever: true,
    }];
    let charge = Some(Charge { calls: 1, ledgers, ..Charge::default() });
    let close = Event::Close(CloseRecord {
        expired: false,
        completed: None,
        status: TaskStatus::Incomplete,
        unrecorded: 0,
    });
    let opened = write(&journal, "finished", opening());
    write(&journal, "finished", Event::Call(CallRecord { charge, ..call(json!({}), &[]) }));
    write(&journal, "finished", Event::Result(ResultRecord::interrupted(1)));
    write(&journal, "finished", close.clone());
    journal.release(opened);
    let child = Event::Open(OpenRecord { parent: Some("t_1".into()), ..OpenRecord::default() });
    let family = [("t_1", opening()), ("t_1~1", child), ("t_1~1", close)];
    let needed = family.map(|(task, event)| write(&journal, task, event));

    let retention = Retention { max_age: Some(SignedDuration::from_hours(1)), max_size: None };
    let segments = journal.folder.segments().unwrap().len();
    keep_house(&journal, retention, Timestamp::now() + SignedDuration::from_mins(59));
    assert_eq!(journal.folder.segments().unwrap().len(), segments);
    keep_house(&journal, retention, Timestamp::now() + SignedDuration::from_mins(61));
    assert_eq!(journal.folder.segments().unwrap().len(), 1);
    drop(journal);
    let (_, restored) = try_open(folder.path(), 1).unwrap();
    assert_eq!(restored.iter().filter(|it| it.task.is_some()).map(|it| it.seq).collect::<Vec<_>>(), needed);
    let mut ledgers = Ledgers::default();
    Journal::open(DataFolder::new(folder.path()), Fsync::Second, 1, &mut ledgers, |_| None).unwrap();
    assert_eq!(ledgers.get(Default::default()).unwrap().total(None, Timestamp::now()), Decimal::ONE);
}

#[test]
fn a_checkpoint_is_rewritten_only_after_as_many_new_bytes_as_it_has() {
    let (_folder, journal) = start(1);
    write(&journal, "open", opening());
    write(&journal, "open", prompt(6 << 20));
    let covers = || {
        keep_house(&journal, Retention::default(), Timestamp::now());
        Checkpoint::open(&journal.folder).unwrap().unwrap().head.seq
    };
    let first = covers();
    write(&journal, "other", prompt(5 << 20));
    assert_eq!(covers(), first);
    let last = write(&journal, "other", prompt(2 << 20));
    assert_eq!(covers(), last);
}
