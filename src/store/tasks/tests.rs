//! Both kinds of store change a family and its ledgers in one atomic step.

use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rust_decimal::Decimal;
use taskgate_core::event::{CallRecord, LedgerCharge};
use taskgate_core::{Call, Charge, TaskRequest};
use tempfile::TempDir;

use super::*;

struct NoMetrics;

impl StoreObserver for NoMetrics {
    fn recorded(&self, _: &Event, _: ExecutedCounts, _: ExecutedCounts) {}
    fn finished(&self, _: &str, _: TaskStatus) {}
}

fn policy() -> Policy {
    crate::fuzz::policy("{ version: 1, tools: { pay: {} }, tasks: { job: { allow: { pay: {} } } } }")
}

async fn start(folder: &TempDir, redis_url: Option<String>) -> Arc<TaskStore> {
    let settings = StoreSettings {
        data: DataFolder::new(folder.path()),
        fsync: Fsync::Second,
        segment_size: 1 << 20,
        redis_url,
    };
    TaskStore::start(&settings, Arc::new(policy()), Arc::new(NoMetrics)).await.unwrap()
}

/// Opens a root task with two children, and returns the ids of all three.
async fn open_family(store: &TaskStore) -> [String; 3] {
    let now = Timestamp::now();
    let opened = TaskRequest { kind: "job".into(), ..TaskRequest::default() }.open(&policy(), now).unwrap();
    let root = new_task_id(now).unwrap();
    let task = store.open(&root, opened.clone(), now, 10).await.unwrap().unwrap();
    let ids = [root.clone(), format!("{root}/a"), format!("{root}/b")];
    for child in &ids[1..] {
        let open = |_: &Family, _: &_, _| Ok::<_, StoreError>((Some(Event::Open(opened.clone())), ()));
        store.append(&task, child, open).await.unwrap();
    }
    ids
}

fn calls_of(family: &Family) -> usize {
    family.children.values().chain([&family.root]).map(|session| session.in_flight().count()).sum()
}

/// Makes a call that charges two ledgers, unless its family has made 5 calls or all families 8 together.
async fn pay(store: Arc<TaskStore>, member: String) -> bool {
    let task = store.find(Family::root_id(&member), |_| true).await.unwrap().unwrap();
    let decide = |family: &Family, ledgers: &Mutex<Ledgers>, _| {
        let charge = |name: &str| LedgerCharge {
            ledger: name.into(),
            step: ledgers.lock().entries(name).len(),
            amount: Decimal::ONE,
        };
        let ledgers = vec![charge("all"), charge("ann")];
        // Another thread now has time to make this decision stale.
        std::thread::sleep(Duration::from_millis(1));
        let record = (calls_of(family) < 5 && ledgers[0].step < 8).then(|| CallRecord {
            n: family.member(&member).unwrap().next_call(),
            proposal: Some(Arc::new(Call { action: "pay".into(), args: serde_json::json!({}) })),
            charge: Some(Charge { calls: 1, ledgers, ..Charge::default() }),
            ..CallRecord::default()
        });
        Ok::<_, StoreError>((record.map(Event::Call), ()))
    };
    let appended = store.append(&task, &member, decide).await.unwrap();
    store.journal.commit(appended.seq).await.unwrap();
    appended.event.is_some()
}

/// Every member of two families races to pay, through each of the stores. Returns the ids of the two roots.
async fn race(stores: [&Arc<TaskStore>; 2]) -> [String; 2] {
    let families = [open_family(stores[0]).await, open_family(stores[1]).await];
    let members = families.iter().flatten().cycle().take(18);
    let payments =
        members.flat_map(|member| stores.map(|store| tokio::spawn(pay(Arc::clone(store), member.clone()))));
    let paid = join_all(payments).await.into_iter().filter(|paid| *paid.as_ref().unwrap()).count();
    assert_eq!(paid, 8);
    families.map(|[root, ..]| root)
}

async fn assert_limits_held(store: &TaskStore, roots: &[String; 2]) {
    let mut calls = Vec::new();
    for root in roots {
        let task = store.find(root, |_| true).await.unwrap().unwrap();
        calls.push(calls_of(&task.family()));
    }
    assert!(calls.iter().sum::<usize>() == 8 && calls.iter().all(|calls| *calls <= 5), "{calls:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_local_store_is_exact_and_stays_so_after_a_restart() {
    let folder = TempDir::new().unwrap();
    let store = start(&folder, None).await;
    let roots = race([&store, &store]).await;
    assert_limits_held(&store, &roots).await;
    drop(store);

    let store = start(&folder, None).await;
    assert_limits_held(&store, &roots).await;
    assert_eq!(["all", "ann"].map(|name| store.ledgers.lock().entries(name).len()), [8, 8]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn only_writers_wait_for_a_decision() {
    let folder = TempDir::new().unwrap();
    let store = start(&folder, None).await;
    let [root, ..] = open_family(&store).await;
    let task = store.find(&root, |_| true).await.unwrap().unwrap();
    let barrier = Arc::new(std::sync::Barrier::new(2));
    let deciding = tokio::spawn({
        let (store, task, barrier) = (Arc::clone(&store), Arc::clone(&task), Arc::clone(&barrier));
        let decide = move |_: &Session, _| {
            barrier.wait();
            barrier.wait();
            Ok::<_, StoreError>((None, ()))
        };
        async move { store.update(&task, decide).await.unwrap().seq }
    });
    barrier.wait();

    // The decision lasts until the second wait, so any of these would hang if it waited for the decision.
    let mut change = Box::pin(task.change(|_| ()));
    assert!((&mut change).now_or_never().is_none());
    let (ended, later) = (task.ended(), task.opened.expires_at);
    assert!(task.allows_call(1, Timestamp::now()));
    assert_eq!(*task.attachment::<u8>(), 0);
    assert_eq!(store.list("", 10).await.unwrap().len(), 1);
    store.expire_due(later);
    assert!(task.read(|session| session.closed.is_none()));

    barrier.wait();
    deciding.await.unwrap();
    change.await;
    store.expire_due(later);
    assert!(ended.is_cancelled(), "the next sweep closes a task that was busy");
}

struct Valkey(Child);

impl Drop for Valkey {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Valkey {
    /// Also returns its URL.
    fn start(folder: &TempDir) -> (Self, Option<String>) {
        let socket = folder.path().join("socket");
        let mut command = Command::new("valkey-server");
        command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket).stdout(Stdio::null());
        let server = Self(command.spawn().unwrap());
        assert!((0..1000).any(|_| {
            UnixStream::connect(&socket).map_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok()
        }));
        (server, Some(format!("redis+unix://{}", socket.display())))
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_busy_shared_task_does_not_hold_up_a_listing() {
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let (_server, url) = Valkey::start(&folders[0]);
    let store = start(&folders[1], url).await;
    let ([busy, ..], _) = (open_family(&store).await, open_family(&store).await);
    let busy = store.find(&busy, |_| true).await.unwrap().unwrap();
    let _turn = busy.take_turn().await;
    assert_eq!(store.list("", 10).await.unwrap().len(), 2);
    store.refresh_overview(10).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs valkey-server"]
async fn two_replicas_are_exact_together() {
    let folders = [(); 4].map(|()| TempDir::new().unwrap());
    let (_server, url) = Valkey::start(&folders[3]);
    let roots = race([&start(&folders[0], url.clone()).await, &start(&folders[1], url.clone()).await]).await;
    let newcomer = start(&folders[2], url).await;
    assert_limits_held(&newcomer, &roots).await;
    let [root, ..] = open_family(&newcomer).await;
    assert!(
        !pay(Arc::clone(&newcomer), root).await,
        "the ledger is full, though this replica had not read it"
    );
    assert_eq!(newcomer.ledgers.lock().entries("ann").len(), 8);
}
