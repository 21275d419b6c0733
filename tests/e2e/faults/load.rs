//! Agents that race for budgets, approvals and keys at any number of guards, and the audit of it.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};

use crate::rig::{Answer, CONTROL_TOKEN, Request, Response, Rig, Setup, ToolServer, connect};

pub const POLICY: &str = r#"version: 1
upstreams: { bank: { http: "${TOOL_URL}" } }
tools:
  ping: { upstream: bank, request: POST /ping }
  pay: { upstream: bank, request: POST /pay }
  wipe: { upstream: bank, request: POST /wipe }
  mail: { upstream: bank, request: POST /mail }
tasks:
  work:
    max_blocked: none
    allow:
      ping: { args: any, max_calls: 5 }
      pay: { args: any, max_total: { value: 100 } }
      wipe: { args: any, approve: true }
      mail: { args: any }
"#;
const AGENTS: u64 = 6;
/// How many proposals a task gets before the next is opened: enough to spend its budgets.
const TURNS: usize = 60;
/// No test needs as many, so only one that has failed gets here.
const MOST_TURNS: usize = 200_000;

/// A guard for the load, with more flags for `serve`. Its tool is slow enough to have calls in flight.
pub fn guard(flags: &str) -> Setup {
    let tool = ToolServer::http();
    tool.script("POST", |_| {
        thread::sleep(Duration::from_millis(2));
        Answer::json(json!({ "ok": true }))
    });
    Rig::with(POLICY).tool(tool).flags("--segment-size 64KiB").flags(flags)
}

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }
}

#[derive(Clone, Copy)]
enum Listener {
    Agents,
    Control,
}

#[derive(Default)]
pub struct Load {
    seed: u64,
    /// Each running guard's two listeners.
    guards: RwLock<Vec<Option<[SocketAddr; 2]>>>,
    /// The replies that opened tasks. The newest is the one in use.
    tasks: Mutex<Vec<Value>>,
    turns: AtomicUsize,
    broken: AtomicUsize,
    stopped: AtomicBool,
    /// For a call's arguments, the approvals that the host granted or tried to.
    approved: Mutex<HashMap<String, HashSet<String>>>,
    /// The ids of the calls that an agent was told had completed.
    completed: Mutex<HashSet<String>>,
    overspends_refused: AtomicUsize,
}

impl Load {
    pub fn new(guards: &[Rig], seed: u64) -> Self {
        Self {
            seed,
            guards: RwLock::new(guards.iter().map(|it| Some(addresses(it))).collect()),
            ..Self::default()
        }
    }

    /// Call it with `None` before a guard goes down: another program may get its ports.
    pub fn move_guard(&self, index: usize, to: Option<&Rig>) {
        self.guards.write()[index] = to.map(addresses);
    }

    /// Keeps the agents going while `faults` runs. Each request goes to a guard picked at random.
    pub fn during(&self, faults: impl FnOnce()) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }

        thread::scope(|scope| {
            let _stop = Stop(&self.stopped);
            for agent in 0..AGENTS {
                scope.spawn(move || {
                    let mut dice = Dice(self.seed << 8 | agent);
                    while !self.stopped.load(SeqCst) && self.turns.load(SeqCst) < MOST_TURNS {
                        if self.turn(&mut dice).is_none() {
                            thread::sleep(Duration::from_millis(2));
                        }
                    }
                });
            }
            faults();
        });
    }

    /// How many requests got no whole response.
    pub fn broken(&self) -> usize {
        self.broken.load(SeqCst)
    }

    pub fn completed(&self) -> usize {
        self.completed.lock().len()
    }

    /// Stops the guards, and holds what their tools received against the policy and their journals.
    pub fn check(&self, guards: &[Rig]) {
        let mut recorded = HashMap::<_, usize>::new();
        for guard in guards {
            guard.stop();
            guard.folder.run("log verify data").exits(0);
            for call in guard.folder.events("call").iter().filter(|call| call["refusal"].is_null()) {
                let action = call["proposal"]["action"].as_str().unwrap().to_owned();
                *recorded.entry((action, call["proposal"]["args"].clone())).or_default() += 1;
            }
        }
        let mut effects = HashMap::<_, usize>::new();
        for request in guards.iter().flat_map(|guard| guard.tool.received()) {
            *effects.entry((request.line.replace("POST /", ""), request.json())).or_default() += 1;
        }
        let (mut pings, mut paid) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        for (call @ (action, args), &times) in &effects {
            assert!(times <= recorded.get(call).copied().unwrap_or(0), "an effect has no record: {call:?}");
            match action.as_str() {
                "ping" => *pings.entry(&args["task"]).or_default() += times,
                "pay" => {
                    *paid.entry(&args["task"]).or_default() +=
                        times * args["value"].as_u64().unwrap() as usize
                }
                "wipe" => {
                    let approvals = self.approved.lock().get(&args.to_string()).map_or(0, HashSet::len);
                    assert!(times <= approvals, "{call:?} ran {times} times on {approvals} approvals");
                }
                _ => assert_eq!(times, 1, "a call was sent again under its key: {call:?}"),
            }
        }
        assert_eq!(pings.values().max(), Some(&5), "a count was overspent, or never reached");
        assert!(paid.values().max().is_some_and(|most| (71..=100).contains(most)), "{paid:?}");
        assert!(self.completed() <= effects.values().sum(), "a call completed and never ran");
        assert!(["wipe", "mail"].iter().all(|action| effects.keys().any(|(ran, _)| ran == action)));
        assert!(self.overspends_refused.load(SeqCst) > 0);
    }

    fn turn(&self, dice: &mut Dice) -> Option<()> {
        let task = self.task(dice)?;
        let (action, values) = [("ping", 1000), ("pay", 30), ("wipe", 2), ("mail", 8)][dice.below(4)];
        let args = json!({ "task": task["id"], "value": 1 + dice.below(values) });
        let reply = self.send(dice, Listener::Agents, "POST /v1/propose", |request| {
            let request = request.bearer(task["token"].as_str().unwrap());
            let request = request.json(&json!({ "action": action, "value": args }));
            if action == "mail" {
                request.header("Idempotency-Key", &args["value"].to_string())
            } else {
                request
            }
        })?;
        let body = reply.json();
        match reply.status {
            200 => drop(self.completed.lock().insert(body["call"].as_str().unwrap().into())),
            202 => {
                let id = body["approval"].as_str().unwrap();
                self.approved.lock().entry(args.to_string()).or_default().insert(id.into());
                self.ask(dice, &format!("POST /v1/approvals/{id}"), json!({ "approve": true }))?;
            }
            403 if body["reason"] == "budget_spent" => drop(self.overspends_refused.fetch_add(1, SeqCst)),
            // The task was closed meanwhile, or its key's call was cut off by a crash.
            401 | 504 => {}
            503 => return None,
            _ => panic!("{reply:?}"),
        }
        Some(())
    }

    fn task(&self, dice: &mut Dice) -> Option<Value> {
        let mut tasks = self.tasks.lock();
        if self.turns.load(SeqCst) >= tasks.len() * TURNS {
            let opened = self.ask(dice, "POST /v1/tasks", json!({ "kind": "work" }))?;
            tasks.push((opened.status != 503).then(|| opened.expect(201))?);
            if let Some(old) = tasks.iter().nth_back(2) {
                self.ask(dice, &format!("POST /v1/tasks/{}/close", old["id"].as_str().unwrap()), json!({}));
            }
        }
        tasks.last().cloned()
    }

    fn ask(&self, dice: &mut Dice, line: &str, body: Value) -> Option<Response> {
        self.send(dice, Listener::Control, line, |request| request.bearer(CONTROL_TOKEN).json(&body))
    }

    fn send(
        &self,
        dice: &mut Dice,
        listener: Listener,
        line: &str,
        fill: impl FnOnce(Request) -> Request,
    ) -> Option<Response> {
        let (to, mut stream) = {
            let guards = self.guards.read();
            let to = guards[dice.below(guards.len())]?[listener as usize];
            (to, connect(to))
        };
        self.turns.fetch_add(matches!(listener, Listener::Agents).into(), SeqCst);
        let response = fill(Request::new(to, line)).send_on(&mut stream).ok();
        self.broken.fetch_add(response.is_none().into(), SeqCst);
        response
    }
}

fn addresses(guard: &Rig) -> [SocketAddr; 2] {
    ["agent", "control"].map(|listener| guard.address(listener))
}
