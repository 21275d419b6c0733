//! The tools as one task sees them: where an action goes, and what the task is shown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexSet;
use serde_json::{Value, json};
use taskgate_core::policy::{ActionGrants, Glob, ListedTool, Others, Tool, ToolDefinition, ToolLists};
use taskgate_core::{Availability, Call, Enforcement, Gate, ToolLookup};

use super::send::{CallSource, Forward};
use super::{ActivePolicy, Task};
use crate::resources::Lease;
use crate::upstream::mcp::protocol::{self as mcp, Params, ProtocolEra};
use crate::upstream::mcp::{CallerTask, McpCaller, ToolCatalog};

/// A server's list of tools that is at most this old is shown without asking the server again.
const FRESH_LIST: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(crate) struct TaskTools<'a> {
    pub(super) active: &'a ActivePolicy,
    pub(super) task: &'a Task,
    pub(super) enforcement: Enforcement,
}

impl<'a> TaskTools<'a> {
    /// What an upstream has to say about the call, if anything, and for an MCP tool the list that says it.
    pub(super) async fn look_up(
        self,
        call: &Call,
        source: &CallSource,
        lease: &Lease,
    ) -> (Option<ToolLookup>, Option<Arc<ToolCatalog>>) {
        let (action, shadow) = (call.action.as_str(), self.enforcement.shadow);
        let tool = self.active.policy.tools.get(action);
        let is_mcp = tool.map_or(shadow && !self.active.servers.is_empty(), |tool| tool.mcp.is_some());
        let (as_tool, as_method, era) = match source {
            CallSource::Mcp { caller, as_tool } => (*as_tool, !as_tool, caller.era),
            _ => (true, true, ProtocolEra::Modern),
        };
        let upstream = match source {
            CallSource::ServerRequest { upstream } => Some(upstream.as_str())
                .filter(|it| mcp::is_ask(action) && (shadow || self.goes_to(action, it))),
            CallSource::Proxy(request) => match request.forward {
                // A reload may have moved the tool to another upstream since the request was matched to it.
                Forward::Tool(_)
                    if tool
                        .and_then(|it| it.request.as_ref())
                        .is_some_and(|it| it.upstream == request.upstream) =>
                {
                    return (None, None);
                }
                Forward::Unlisted { .. } => {
                    Some(&*request.upstream).filter(|it| self.active.clients.contains_key(*it))
                }
                _ => None,
            },
            _ if !is_mcp && as_tool => return (None, None),
            _ if is_mcp && mcp::is_method(action) => {
                self.server_of_method(action).filter(|_| as_method && !mcp::is_ask(action))
            }
            _ if is_mcp && as_tool => {
                let (lookup, catalog) = Box::pin(self.look_up_tool(call, era, lease)).await;
                return (Some(lookup), catalog);
            }
            _ => None,
        };
        let lookup =
            upstream.map_or_else(ToolLookup::absent, |name| ToolLookup::on(name, Availability::Fits));
        (Some(lookup), None)
    }

    async fn look_up_tool(
        self,
        call: &Call,
        era: ProtocolEra,
        lease: &Lease,
    ) -> (ToolLookup, Option<Arc<ToolCatalog>>) {
        let (policy, action) = (&self.active.policy, call.action.as_str());
        let is_in_policy = policy.tools.contains_key(action);
        let (mut catalogs, mut unreachable) = (Vec::new(), Vec::new());
        for (name, server) in
            self.active.servers.iter().filter(|(name, _)| !is_in_policy || self.goes_to(action, name))
        {
            let server = server.for_task(self.task);
            // A call that will be refused anyway is no reason to ask the server for a new list.
            let last = server.last_catalog(era).filter(|_| !self.may_use(action));
            let mut catalog = if last.is_some() { last } else { server.catalog(era).await.ok() };
            if catalog.is_none() {
                // A server that is down keeps its names, or else another server could take its calls.
                catalog = server.last_catalog(era);
                unreachable.push(name.as_str());
            }
            catalogs.extend(catalog.map(|catalog| (name.as_str(), catalog)));
        }
        lease.offload(lease.memory()).await;
        let catalog_of =
            |upstream: &str| catalogs.iter().find(|(name, _)| *name == upstream).map(|(_, it)| it);
        let listed = if is_in_policy {
            ListedTool::of(policy, action, |upstream| catalog_of(upstream).map(|catalog| &catalog.tools))
        } else {
            catalogs.iter().find_map(|(name, catalog)| ListedTool::on(policy, name, &catalog.tools, action))
        };
        match (listed, unreachable.first()) {
            (Some(listed), _) if listed.changed || !unreachable.contains(&listed.upstream) => {
                let lookup = match listed.judge_quickly(call) {
                    Some(lookup) => lookup,
                    None => {
                        let _on_worker = lease.stay_on_worker().await;
                        listed.judge(call)
                    }
                };
                (lookup, catalog_of(listed.upstream).cloned())
            }
            (Some(ListedTool { upstream, .. }), _) | (None, Some(&upstream)) => {
                (ToolLookup::on(upstream, Availability::Unreachable), None)
            }
            (None, None) => (ToolLookup::absent(), None),
        }
    }

    /// Ties an MCP client's request to the task, and takes from it whatever the task does not let this server use.
    pub(super) fn restrict(self, caller: &mut McpCaller, upstream: &str) {
        // A family has one process of an isolated server, or else an agent could start one for each child.
        let root = self.task.root();
        caller.task = Some(CallerTask { id: Arc::clone(&root.id), ended: root.ended() });
        let may_ask =
            |method| self.enforcement.shadow || (self.may_use(method) && self.goes_to(method, upstream));
        caller.capabilities.retain(|capability, _| {
            mcp::ASKS.iter().any(|(name, method)| name == capability && may_ask(method))
        });
        caller.answers.take_if(|_| !mcp::ASKS.iter().any(|(_, method)| may_ask(method)));
        caller.log_level.take_if(|_| !self.may_use(mcp::SET_LEVEL));
    }

    /// Whether some call of the action could pass the `permission` gate, or that gate is off.
    pub(crate) fn may_use(self, action: &str) -> bool {
        let is_granted = || {
            !self.enforcement.enforces(Gate::Permission) || is_granted_to_all(self.active, self.task, action)
        };
        self.enforcement.shadow || (self.active.policy.tools.contains_key(action) && is_granted())
    }

    /// Whether the agent may get only extracted fields of this action's results, and so none of their prose.
    pub(crate) fn may_extract(self, action: &str) -> bool {
        !self.enforcement.shadow
            && self.task.read(|session| {
                let granted =
                    session.lineage().filter_map(|task| self.active.policy.action(&task.opened.kind, action));
                granted.flat_map(|action| &action.grants).any(|grant| grant.extract.is_some())
            })
    }

    /// The tools that the task grants, as the agent is to see them. A tool that has changed is left out,
    /// because nobody has accepted its new description.
    pub(crate) async fn list(self, era: ProtocolEra) -> Vec<Value> {
        let asked = self.active.servers.iter().map(async |(name, server)| {
            let server = server.for_task(self.task);
            let catalog =
                server.catalog_within(era, FRESH_LIST).await.ok().or_else(|| server.last_catalog(era))?;
            Some((name.clone(), catalog.tools.clone()))
        });
        let lists: ToolLists = join_all(asked).await.into_iter().flatten().collect();
        let tools = &self.active.policy.tools;
        let mut names: IndexSet<_> = tools.keys().filter(|key| Glob::of(key).is_none()).cloned().collect();
        names.extend(tools.offered_names(&lists));
        if self.enforcement.shadow {
            let remote_name = |name: &String| Some(tools.get(name)?.mcp.as_ref()?.remote(name).to_owned());
            let known: Vec<_> = names.iter().filter_map(remote_name).collect();
            names.extend(
                lists.values().flat_map(|list| list.keys()).filter(|name| !known.contains(name)).cloned(),
            );
        }
        names
            .iter()
            .filter(|name| self.may_use(name))
            .filter_map(|name| self.definition(name, &lists))
            .collect()
    }

    fn definition(self, name: &str, lists: &ToolLists) -> Option<Value> {
        let policy = &self.active.policy;
        let listed = match policy.tools.get(name) {
            Some(tool) if tool.mcp.is_none() => return Some(self.own_definition(name, tool)),
            _ if mcp::is_method(name) => return None,
            Some(_) => ListedTool::of(policy, name, |upstream| lists.get(upstream))?,
            None => lists.iter().find_map(|(upstream, list)| ListedTool::on(policy, upstream, list, name))?,
        };
        let is_shown = !listed.changed || !self.enforcement.enforces(Gate::Schema);
        let mut definition = listed.offered.definition.as_object().filter(|_| is_shown)?.clone();
        definition.insert("name".to_owned(), name.into());
        if self.may_extract(name) {
            // A client would check the extracted fields against this schema.
            definition.shift_remove("outputSchema");
        }
        Some(definition.into())
    }

    /// Describes a tool that no MCP server describes. If it has no schema, its grants say which arguments it takes.
    fn own_definition(self, name: &str, tool: &Tool) -> Value {
        let grants = self.granted(name).map_or(&[][..], |action| &action.grants);
        let declared = tool.schema.as_ref().and_then(|schema| schema.source().as_object().cloned());
        let mut schema = declared.unwrap_or_else(|| {
            let named = grants.iter().flat_map(|grant| grant.args.named.keys().map(String::as_str));
            let slots = tool.request.iter().flat_map(|request| request.route.placeholders());
            let is_open = grants.is_empty() || grants.iter().any(|grant| grant.args.others == Others::Any);
            let properties: Value = named.chain(slots).map(|name| (name, json!({}))).collect();
            Params::from_iter([
                ("properties".into(), properties),
                ("additionalProperties".into(), is_open.into()),
            ])
        });
        schema.insert("type".to_owned(), "object".into());
        json!({ "name": name, "description": tool.description.as_deref().unwrap_or_default(), "inputSchema": schema })
    }

    /// A tool as its server last listed it.
    pub(crate) fn last_listed(self, action: &str, era: ProtocolEra) -> Option<Arc<ToolDefinition>> {
        self.active.policy.tools.candidates(action).filter_map(|tool| tool.mcp.as_ref()).find_map(|tool| {
            let catalog = self.active.servers.get(&tool.upstream)?.for_task(self.task).last_catalog(era)?;
            catalog.tools.get(tool.remote(action)).cloned()
        })
    }

    /// What a method's server says of the capability that the method belongs to, if the task may use it.
    pub(crate) fn capability(self, name: &str, method: &str, era: ProtocolEra) -> Option<Value> {
        let server =
            self.active.servers.get(self.server_of_method(method).filter(|_| self.may_use(method))?)?;
        server.capability(name, era).map(Value::Object)
    }

    fn granted(self, action: &str) -> Option<&'a ActionGrants> {
        self.active.policy.action(&self.task.opened.kind, action)
    }

    /// Whether the policy has an entry that sends the action to this upstream.
    fn goes_to(self, action: &str, upstream: &str) -> bool {
        self.active.policy.tools.candidates(action).any(|tool| tool.upstream() == Some(upstream))
    }

    /// The server that takes an MCP method. In shadow mode, the first server takes those that the policy omits.
    fn server_of_method(self, method: &str) -> Option<&'a str> {
        let first =
            || self.active.servers.keys().next().filter(|_| self.enforcement.shadow).map(String::as_str);
        let tool = self.active.policy.tools.get(method);
        tool.map_or_else(first, |tool| Some(&tool.mcp.as_ref()?.upstream))
            .filter(|_| mcp::is_grantable(method))
    }
}

/// Cuts a long list of allowed actions short, so that a refusal does not fill a model's context. Returns the
/// full number if it did.
pub(crate) fn shorten_allowed(allowed: &mut Vec<String>) -> Option<usize> {
    const MAX_LISTED: usize = 50;
    let total = allowed.len();
    allowed.truncate(MAX_LISTED);
    (total > MAX_LISTED).then_some(total)
}

/// The actions that a refusal offers the agent. A glob is replaced by the tools that it is known to match.
pub(crate) fn allowed_actions(active: &ActivePolicy, task: &Task) -> Vec<String> {
    let (policy, mut allowed) = (&active.policy, IndexSet::new());
    for key in policy.allowed(&task.opened.kind) {
        let mut matching = Glob::of(key).map_or(Vec::new(), |glob| {
            let lists = active.servers.iter().filter_map(|(name, server)| {
                Some((name.clone(), server.last_catalog(ProtocolEra::Legacy)?.tools.clone()))
            });
            let known =
                policy.tools.offered_names(&lists.collect()).into_iter().chain(policy.tools.keys().cloned());
            known.filter(|name| glob.matches(name)).collect()
        });
        matching.extend(matching.is_empty().then(|| key.to_owned()));
        allowed.extend(matching);
    }
    let is_left = |name: &String| Glob::of(name).is_some() || is_granted_to_all(active, task, name);
    allowed.into_iter().filter(is_left).collect()
}

/// Whether the task and each of its ancestors has a grant for the action.
fn is_granted_to_all(active: &ActivePolicy, task: &Task, action: &str) -> bool {
    task.read(|session| {
        session.lineage().all(|task| active.policy.action(&task.opened.kind, action).is_some())
    })
}
