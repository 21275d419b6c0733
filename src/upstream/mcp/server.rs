//! One MCP upstream: which link a caller gets, and the rounds of one call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use taskgate_core::policy::ToolDefinition;
use tokio_util::task::TaskTracker;

use super::catalog::Catalogs;
use super::http::{self, Endpoint};
use super::link::{Link, Outgoing, Shared, Transport};
use super::{Caller, Links, Replied, Slot, child};
use crate::upstream::config::{ChildCommand, McpEndpoint};
use crate::upstream::mcp::protocol::{self as mcp, Era, Params, code, error};
use crate::upstream::{Client, SendError};

/// A child that dies at once is not started more often than this.
const RESTART_PAUSE: Duration = Duration::from_millis(250);
/// How often one call may come back asking for input.
const MAX_ROUNDS: usize = 32;
const NO_COMMON_ERA: SendError =
    SendError::NeverSent("the tool's server speaks no MCP revision that the guard knows");

pub(crate) struct Server {
    pub(super) shared: Arc<Shared>,
    reach: Reach,
    /// What the policy lets this server ask of a client, under any task.
    pub(super) capabilities: Params,
    /// The guard's own sessions, for listing.
    pub(super) own: Arc<Links>,
    pub(super) catalogs: Catalogs,
    /// The link that all callers share: to a child, or to a URL in the stateless era.
    common: Slot,
}

enum Reach {
    Url { client: Arc<Client>, lacks: Mutex<Option<Era>> },
    Command { command: ChildCommand, children: TaskTracker, started: Mutex<Option<Instant>> },
}

impl Server {
    /// Contacts nothing. `previous` is this upstream before a reload: its pins are kept, and so is
    /// its child if nothing about it has changed.
    pub(crate) fn new(
        name: &str,
        upstream: &McpEndpoint,
        capabilities: Params,
        limit: usize,
        previous: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, String> {
        let (reach, timeout) = match upstream {
            McpEndpoint::Url(url) => (
                Reach::Url { client: Arc::new(Client::new(name, url)?), lacks: Mutex::default() },
                url.timeout,
            ),
            McpEndpoint::Command(command) => {
                let runs_it = |old: &&Arc<Self>| matches!(&old.reach, Reach::Command { command: running, .. } if running == command);
                if let Some(old) = previous
                    .filter(runs_it)
                    .filter(|old| old.capabilities == capabilities && old.shared.limit == limit)
                {
                    return Ok(Arc::clone(old));
                }
                (
                    Reach::Command {
                        command: command.clone(),
                        children: TaskTracker::new(),
                        started: Mutex::default(),
                    },
                    command.timeout,
                )
            }
        };
        let mut catalogs = Catalogs::default();
        if let Some(previous) = previous {
            catalogs.first_seen = Arc::clone(&previous.catalogs.first_seen);
        }
        let shared = Arc::new(Shared { name: name.to_owned(), timeout, limit, changes: AtomicU64::new(0) });
        Ok(Arc::new(Self {
            shared,
            reach,
            capabilities,
            own: Arc::default(),
            catalogs,
            common: Slot::default(),
        }))
    }

    /// Carries out one request. `tool` is the definition that a tool call was checked against.
    pub(crate) async fn call(
        &self,
        method: &str,
        params: Params,
        tool: Option<&ToolDefinition>,
        caller: &Caller,
    ) -> Result<Replied, SendError> {
        let schema = tool.and_then(|tool| tool.definition.get("inputSchema"));
        let mut link = self.link(caller).await?;
        // Such a server is told the level with each request instead.
        if method == mcp::SET_LEVEL && link.era() == Era::Modern {
            return Ok(Replied { answer: Ok(Params::new().into()), status: None });
        }
        let mut extra = Params::from_iter(
            caller
                .answers
                .clone()
                .filter(|_| link.era() == Era::Modern)
                .map(|it| ("inputResponses".to_owned(), it)),
        );
        if let (Transport::Child(_), Some(client)) = (&link.transport, &caller.links.unsolicited) {
            link.router.lock().enrol(client, method, params.get("uri"));
        }
        for round in 0..MAX_ROUNDS {
            let params = params.clone().into_iter().chain(std::mem::take(&mut extra)).collect();
            let mut replied =
                match link.request(Outgoing { era: link.era(), method, params, schema }, caller).await {
                    // An earlier round did leave.
                    Err(SendError::NeverSent(why)) if round > 0 => return Err(SendError::Lost(why)),
                    replied => replied?,
                };
            // The server had lost the session and did nothing. It may have been replaced, too.
            if round == 0
                && matches!(replied.status, Some(400 | 404))
                && link.ended.is_cancelled()
                && self.still_offers(tool, caller.era).await
            {
                link = self.link(caller).await?;
                continue;
            }
            let result = match &mut replied.answer {
                Ok(Value::Object(result)) => result,
                Ok(_) => return Err(SendError::Lost("the tool's server gave a result that is no object")),
                Err(_) => return Ok(Replied { status: replied.status.filter(|_| round == 0), ..replied }),
            };
            match result.shift_remove("resultType").as_ref().and_then(Value::as_str) {
                None | Some("complete") => return Ok(replied),
                Some("input_required") => extra.extend(result.swap_remove_entry("requestState")),
                Some(_) => {
                    return Err(SendError::Lost(
                        "the tool's server put the result off, which the guard did not offer",
                    ));
                }
            }
            let requests = requests(result.get("inputRequests"));
            if !requests.is_empty() {
                match caller.cancel.run_until_cancelled(link.ask(caller.events.as_ref(), requests)).await {
                    Some(Ok(answers)) => extra.insert("inputResponses".to_owned(), answers),
                    Some(Err(fault)) => return Ok(Replied { answer: Err(fault), status: None }),
                    None => return Err(SendError::Lost("the client cancelled the call")),
                };
            }
        }
        Ok(Replied {
            answer: Err(error(code::INTERNAL, "the tool's server keeps asking for input")),
            status: None,
        })
    }

    async fn still_offers(&self, tool: Option<&ToolDefinition>, era: Era) -> bool {
        let Some(tool) = tool else { return true };
        self.catalog(era).await.is_ok_and(|catalog| catalog.tools.values().any(|it| it.digest == tool.digest))
    }

    /// A link in the caller's era if the server speaks it, and else in the other.
    pub(super) async fn link(&self, caller: &Caller) -> Result<Arc<Link>, SendError> {
        let linked = async {
            let (client, lacks) = match &self.reach {
                Reach::Command { command, children, started } => {
                    return self.child(command, children, started).await;
                }
                Reach::Url { client, lacks } => (client, lacks),
            };
            let other = |era| if era == Era::Modern { Era::Legacy } else { Era::Modern };
            let first = lacks.lock().map_or(caller.era, other);
            if let Some(link) = self.by_url(client, first, caller).await? {
                return Ok(link);
            }
            let link = self.by_url(client, other(first), caller).await?.ok_or(NO_COMMON_ERA)?;
            *lacks.lock() = Some(first);
            Ok(link)
        };
        match tokio::time::timeout(self.shared.timeout, linked).await {
            Ok(Ok(link)) => Ok(link),
            // Whatever became of the handshake, the call itself has not left.
            Ok(Err(SendError::NeverSent(why) | SendError::Lost(why))) => Err(SendError::NeverSent(why)),
            Err(_) => Err(SendError::NeverSent("the tool could not be reached in time")),
        }
    }

    async fn by_url(
        &self,
        client: &Arc<Client>,
        era: Era,
        caller: &Caller,
    ) -> Result<Option<Arc<Link>>, SendError> {
        let own_slot = (era == Era::Legacy).then(|| caller.links.slot(&self.shared.name));
        let mut slot = own_slot.as_deref().unwrap_or(&self.common).lock().await;
        if let Some(link) =
            slot.as_ref().filter(|link| !link.ended.is_cancelled() && Arc::ptr_eq(&link.shared, &self.shared))
        {
            return Ok(Some(Arc::clone(link)));
        }
        let link = Link::new(&self.shared, Transport::Http(Endpoint::new(client)));
        if !Box::pin(link.greet(era, &caller.capabilities)).await? {
            return Ok(None);
        }
        if era == Era::Legacy {
            link.router.lock().sole = caller.links.unsolicited.as_ref().map(|it| it.downgrade());
            if caller.links.unsolicited.is_some()
                || !caller.capabilities.is_empty()
                || Arc::ptr_eq(&caller.links, &self.own)
            {
                http::watch(&link).await;
            }
        }
        Ok(Some(Arc::clone(slot.insert(link))))
    }

    /// One process keeps to one era. The handshake is tried first, as some servers exit on a request
    /// that comes before it.
    async fn child(
        &self,
        command: &ChildCommand,
        children: &TaskTracker,
        started: &Mutex<Option<Instant>>,
    ) -> Result<Arc<Link>, SendError> {
        let mut slot = self.common.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| !link.ended.is_cancelled()) {
            return Ok(Arc::clone(link));
        }
        let last_start = *started.lock();
        tokio::time::sleep(
            last_start.map_or(Duration::ZERO, |at| RESTART_PAUSE.saturating_sub(at.elapsed())),
        )
        .await;
        *started.lock() = Some(Instant::now());
        self.shared.changes.fetch_add(1, Ordering::Relaxed);
        let link = child::start(command, &self.shared, children).map_err(|error| {
            tracing::warn!(
                upstream = self.shared.name,
                "the `command` cannot be run, or its `cwd` entered: {error}"
            );
            SendError::NeverSent("the tool's server could not be started")
        })?;
        for era in [Era::Legacy, Era::Modern] {
            if Box::pin(link.greet(era, &self.capabilities)).await? {
                return Ok(Arc::clone(slot.insert(link)));
            }
        }
        Err(NO_COMMON_ERA)
    }

    pub(super) fn is_by_url(&self) -> bool {
        matches!(self.reach, Reach::Url { .. })
    }

    /// False if a child would have to be started, which could bring other tools.
    pub(super) fn is_running(&self) -> bool {
        self.is_by_url()
            || self
                .common
                .try_lock()
                .map_or(true, |slot| slot.as_ref().is_some_and(|it| !it.ended.is_cancelled()))
    }

    /// Drops the guard's own links to a URL. Says whether there were any, and so whether a new try
    /// could go otherwise.
    pub(super) async fn forget_links(&self) -> bool {
        let Reach::Url { lacks, .. } = &self.reach else { return false };
        lacks.lock().take();
        let own = self.own.slot(&self.shared.name).lock().await.take();
        self.common.lock().await.take().or(own).is_some()
    }

    /// Stops the child, if there is one, and waits until it has gone.
    pub(crate) async fn stop(&self) {
        if let Some(link) = self.common.lock().await.take() {
            link.ended.cancel();
        }
        self.own.slot(&self.shared.name).lock().await.take();
        if let Reach::Command { children, .. } = &self.reach {
            children.close();
            children.wait().await;
        }
    }
}

fn requests(asked: Option<&Value>) -> Vec<(String, String, Params)> {
    let request = |(key, request): (&String, &Value)| {
        let method = request.get("method").and_then(Value::as_str).unwrap_or_default().to_owned();
        (key.clone(), method, request.get("params").and_then(Value::as_object).cloned().unwrap_or_default())
    };
    asked.and_then(Value::as_object).into_iter().flatten().map(request).collect()
}
