//! The threads that do large work, so that the I/O threads never stall.
//!
//! There are two pools. A task that has lately used a lot of their time is moved to the second one, which has a
//! low priority. So a task with the occasional large call does not queue behind one that sends nothing else.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use super::Lease;

/// A task stays in the first pool while it keeps a worker busy for at most one part in this many of the time.
const FAIR_PART: u32 = 10;
/// It may run ahead of that by this much, which allows a burst of 100 ms.
const BURST: Duration = Duration::from_secs(1);
/// This long after its last large work, every task is back in the first pool.
const MAX_DEBT: Duration = Duration::from_secs(30);

static OCCASIONAL_USERS: LazyLock<Pool> = LazyLock::new(|| Pool::start(2, false));
static HEAVY_USERS: LazyLock<Pool> = LazyLock::new(|| Pool::start(4, true));

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Runs a request's future, and polls it on a worker thread whenever its lease asks for that. Timers, sockets
/// and spawned tasks still belong to the caller's runtime. Where these are nested, the outermost one moves.
pub(crate) fn drive<F: Future<Output: Send> + Send + 'static>(
    lease: impl Fn() -> Option<Arc<Lease>> + Send + Sync,
    future: F,
) -> impl Future<Output = F::Output> + Send {
    let mut future = Box::pin(future);
    async move {
        loop {
            let here = poll_fn(|context| match lease().filter(|it| it.wants_worker() && !IS_WORKER.get()) {
                Some(lease) => Poll::Ready(Err(lease)),
                None => future.as_mut().poll(context).map(Ok),
            });
            future = match here.await {
                Ok(output) => return output,
                Err(lease) => match Box::pin(poll_on_worker(lease, future)).await {
                    Ok(output) => return output,
                    Err(unfinished) => unfinished,
                },
            };
        }
    }
}

/// Suspends once, so that [`drive`] sees what the lease asks for.
pub(super) async fn switch() {
    let mut is_ready = IS_WORKER.get();
    poll_fn(|context| {
        if std::mem::replace(&mut is_ready, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Polls the future once. If it is not finished, returns it when it is worth polling again.
async fn poll_on_worker<F: Future<Output: Send> + Send + 'static>(
    lease: Arc<Lease>,
    mut future: Pin<Box<F>>,
) -> Result<F::Output, Pin<Box<F>>> {
    let mut usage = Arc::clone(&lease.share.turns().worker).lock_owned().await;
    drop(lease);
    let pool = if usage.is_heavy() { &HEAVY_USERS } else { &OCCASIONAL_USERS };
    let (woken, (sender, receiver)) = (Arc::new(Woken::default()), oneshot::channel());
    let (waker, runtime) = (Waker::from(Arc::clone(&woken)), Handle::current());
    pool.run(Box::new(move || {
        // If the client has gone, the future is dropped here, and may spawn the rest of its work.
        let (_runtime, started) = (runtime.enter(), Instant::now());
        let polled = catch_unwind(AssertUnwindSafe(move || {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => Ok(output),
                Poll::Pending => Err(future),
            }
        }));
        usage.add(started.elapsed());
        drop(sender.send(polled));
    }));
    // A panic ends the request in the same way as it would have on the caller's thread.
    let polled = receiver.await.unwrap_or_else(|lost| Err(Box::new(lost)));
    let polled = polled.unwrap_or_else(|panic| resume_unwind(panic));
    if polled.is_err() {
        woken.0.notified().await;
    }
    polled
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// The time at which a task's use of the workers so far will have been within its fair part.
#[derive(Default)]
pub(super) struct WorkerUse(Option<Instant>);

impl WorkerUse {
    fn is_heavy(&self) -> bool {
        self.0.is_some_and(|settled| settled > Instant::now() + BURST)
    }

    fn add(&mut self, busy: Duration) {
        let now = Instant::now();
        let debt = self.0.map_or(Duration::ZERO, |settled| settled.saturating_duration_since(now));
        self.0 = Some(now + MAX_DEBT.min(debt + busy * FAIR_PART));
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in the order of their arrival. Each task has at most one in the queue, so tasks take turns.
struct Pool(mpsc::Sender<Job>);

impl Pool {
    fn start(cores_per_thread: usize, low_priority: bool) -> Self {
        let (sender, receiver) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(receiver));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..(cores / cores_per_thread).max(1) {
            let queue = Arc::clone(&queue);
            let work = move || {
                IS_WORKER.set(true);
                // Only on Linux does each thread have a priority of its own.
                if low_priority && cfg!(target_os = "linux") {
                    let _ = rustix::process::nice(10);
                }
                std::iter::from_fn(|| queue.lock().recv().ok()).for_each(|job| job());
            };
            if let Err(error) = thread::Builder::new().name("taskgate-worker".into()).spawn(work) {
                tracing::warn!(%error, "a worker thread could not be started");
            }
        }
        Self(sender)
    }

    fn run(&self, job: Job) {
        // If no thread could be started, the caller's thread has to do.
        if let Err(mpsc::SendError(job)) = self.0.send(job) {
            IS_WORKER.set(true);
            job();
            IS_WORKER.set(false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::{MemoryBudget, TaskShare};

    #[tokio::test]
    async fn only_what_the_lease_asks_for_runs_on_a_worker() {
        let lease = Lease::new(TaskShare::new(&MemoryBudget::new(0)));
        let pause = || tokio::time::sleep(Duration::from_millis(20));
        let own = Arc::clone(&lease);
        let places = drive(move || Some(Arc::clone(&lease)), async move {
            let mut places = Vec::new();
            own.offload(1).await;
            places.push(IS_WORKER.get());
            own.offload(usize::MAX).await;
            places.push(IS_WORKER.get());
            pause().await;
            places.push(IS_WORKER.get());
            let _scope = own.stay_on_worker().await;
            pause().await;
            places.push(IS_WORKER.get());
            places
        });
        assert_eq!(places.await, [false, true, false, true]);
    }

    #[test]
    fn a_task_is_a_heavy_user_after_more_than_its_burst() {
        let mut usage = WorkerUse::default();
        usage.add(Duration::from_millis(90));
        assert!(!usage.is_heavy());
        usage.add(Duration::from_secs(2));
        assert!(usage.is_heavy());
    }
}
