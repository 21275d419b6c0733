//! Both kinds of store change a family and its ledgers in one atomic step.

use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use taskgate_core::{Call, ChildRequest, Proposal, SessionContext, TaskRequest};
use tempfile::TempDir;

use super::*;

struct NoMetrics;

impl StoreObserver for NoMetrics {
    fn recorded(&self, _: &Event, _: ExecutedCounts, _: ExecutedCounts) {}
    fn finished(&self, _: &Task, _: TaskStatus) {}
}

fn policy() -> Policy {
    let grant = "{ args: any, max_calls: 5, max_total: { amount: { is: 8, across: all } } }";
    let kind = format!("{{ delegates: [job], max_blocked: none, allow: {{ pay: {grant} }} }}");
    crate::fuzz::policy(&format!("{{ version: 1, tools: {{ pay: {{}} }}, tasks: {{ job: {kind} }} }}"))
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
    let task = store.open(&root, opened, now, 10).await.unwrap().unwrap();
    let delegate = |family: &Family, _: &Arc<LedgerView>, now| {
        let request = ChildRequest { kind: "job".into(), ..ChildRequest::default() };
        let (id, opened) = family.delegate(&root, request, &policy(), now).unwrap();
        Ok::<_, StoreError>((Some(Event::Open(opened)), id))
    };
    let children =
        [store.append(&task, delegate).await.unwrap(), store.append(&task, delegate).await.unwrap()];
    let [first, second] = children.map(|appended| appended.output);
    [root, first, second]
}

/// Makes a call, which is refused if its family has made 5 or all families 8 together.
async fn pay(store: Arc<TaskStore>, member: String) -> bool {
    let (task, policy) = (store.find(&member, |_| true).await.unwrap().unwrap(), policy());
    let decide = |family: &Family, ledgers: &Arc<LedgerView>, now| {
        let mut proposal = Proposal::new(Ok(Call { action: "pay".into(), args: json!({ "amount": 1 }) }));
        proposal.ledgers = Some(Arc::clone(ledgers) as _);
        let record =
            task.session_in(family).decide(SessionContext::new(&policy, now), proposal).unwrap().record;
        // Another thread now has time to make this decision stale.
        std::thread::sleep(Duration::from_millis(1));
        let is_allowed = record.goes_ahead();
        Ok::<_, StoreError>((Some(Event::Call(record)), is_allowed))
    };
    let appended = store.append(&task, decide).await.unwrap();
    store.journal.commit(appended.seq).await.unwrap();
    appended.output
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
        calls.push(task.read(|root| root.in_flight().count()));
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
    let [root, ..] = open_family(&store).await;
    assert!(!pay(store, root).await, "the ledger is still full");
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
    store.refresh_newest(10).await.unwrap();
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
}
