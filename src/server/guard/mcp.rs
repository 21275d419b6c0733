//! What the guard knows of MCP servers: where an action goes, and what a task is shown.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use taskgate_core::policy::{Glob, Named, Others, Tool, ToolLists};
use taskgate_core::{Call, Found, Gate, Offer, ToolLookup};

use super::{ActivePolicy, Guard, Task, Via};
use crate::upstream::SendError;
use crate::upstream::mcp::protocol::{self as mcp, Params, ProtocolEra};
use crate::upstream::mcp::{McpCaller, McpResponse, ToolCatalog};

/// What an MCP server's list says of a call, and the list that says it.
pub(super) struct Lookup {
    pub(super) served: ToolLookup,
    catalog: Option<Arc<ToolCatalog>>,
}

impl From<ToolLookup> for Lookup {
    fn from(served: ToolLookup) -> Self {
        Self { served, catalog: None }
    }
}

impl Guard {
    /// `None` if no MCP server has a say in the call.
    pub(super) async fn look_up(
        &self,
        active: &ActivePolicy,
        task: &Task,
        call: &Call,
        via: &Via,
    ) -> Option<Lookup> {
        let (policy, action) = (&active.policy, call.action.as_str());
        let is_mcp = policy
            .tools
            .get(action)
            .map_or(self.enforcement().shadow && !active.servers.is_empty(), |tool| tool.mcp.is_some());
        let (as_tool, as_method) = match via {
            Via::Asked { upstream } => {
                let routed = policy.tools.candidates(action).any(|tool| tool.upstream() == Some(upstream));
                let may = mcp::is_ask(action) && (routed || self.enforcement().shadow);
                return Some(
                    if may { ToolLookup::by(upstream, Offer::Fits) } else { ToolLookup::absent() }.into(),
                );
            }
            Via::Proxy(proxied) => return proxied.served(active, action).map(Lookup::from),
            Via::Propose | Via::Model { .. } => (true, true),
            Via::Mcp { as_tool, .. } => (*as_tool, !as_tool),
        };
        if !is_mcp {
            return (!as_tool).then(|| ToolLookup::absent().into());
        }
        if mcp::is_method(action) {
            let upstream = self.upstream_of(active, action).filter(|_| as_method && !mcp::is_ask(action));
            return Some(
                upstream
                    .map_or_else(ToolLookup::absent, |upstream| ToolLookup::by(upstream, Offer::Fits))
                    .into(),
            );
        }
        if !as_tool {
            return Some(ToolLookup::absent().into());
        }
        Some(Box::pin(self.look_up_tool(active, task, call, via.era())).await)
    }

    async fn look_up_tool(
        &self,
        active: &ActivePolicy,
        task: &Task,
        call: &Call,
        era: ProtocolEra,
    ) -> Lookup {
        let (policy, action) = (&active.policy, call.action.as_str());
        let is_routed = policy.tools.contains_key(action);
        let is_asked = |name: &str| {
            !is_routed || policy.tools.candidates(action).any(|tool| tool.upstream() == Some(name))
        };
        let (mut catalogs, mut unreachable) = (Vec::new(), Vec::new());
        for (name, server) in active.servers.iter().filter(|(name, _)| is_asked(name)) {
            // A call that is refused anyway is no reason to trouble the server.
            let last = server.last_catalog(era).filter(|_| !self.may_use(active, task, action));
            match if let Some(last) = last { Ok(last) } else { server.catalog(era).await } {
                Ok(catalog) => catalogs.push((name.as_str(), catalog)),
                Err(_) => {
                    // Its names stay its own, or another server could take its calls.
                    catalogs.extend(server.last_catalog(era).map(|last| (name.as_str(), last)));
                    unreachable.push(name.as_str());
                }
            }
        }
        let catalog =
            |upstream: &str| catalogs.iter().find(|(name, _)| *name == upstream).map(|(_, catalog)| catalog);
        let found = if is_routed {
            Found::of(policy, action, |upstream| catalog(upstream).map(|catalog| &catalog.tools))
        } else {
            catalogs.iter().find_map(|(name, catalog)| Found::on(policy, name, &catalog.tools, action))
        };
        match (found, unreachable.first()) {
            (Some(found), _) if !found.changed && unreachable.contains(&found.upstream) => {
                ToolLookup::by(found.upstream, Offer::Unreachable).into()
            }
            (Some(found), _) => {
                Lookup { served: found.judge(call), catalog: catalog(found.upstream).cloned() }
            }
            (None, Some(upstream)) => ToolLookup::by(upstream, Offer::Unreachable).into(),
            (None, None) => ToolLookup::absent().into(),
        }
    }

    /// The server that takes a method. In shadow mode, one that the policy does not list goes to the first.
    fn upstream_of<'a>(&self, active: &'a ActivePolicy, method: &str) -> Option<&'a str> {
        let first = || active.servers.keys().next().filter(|_| self.enforcement().shadow).map(String::as_str);
        active
            .policy
            .tools
            .get(method)
            .map_or_else(first, |tool| Some(&tool.mcp.as_ref()?.upstream))
            .filter(|_| mcp::is_grantable(method))
    }

    /// Whether some call of the action could pass `permission`, or that gate is off.
    pub(crate) fn may_use(&self, active: &ActivePolicy, task: &Task, action: &str) -> bool {
        let enforcement = self.enforcement();
        let granted = || {
            !enforcement.enforces(Gate::Permission)
                || active.policy.action(&task.opened.kind, action).is_some()
        };
        enforcement.shadow || (active.policy.tools.contains_key(action) && granted())
    }

    pub(super) async fn send_to_server(
        &self,
        active: &ActivePolicy,
        task: &Task,
        call: Call,
        lookup: &Lookup,
        via: Via,
    ) -> Result<McpResponse, SendError> {
        let upstream =
            lookup.served.upstream.as_deref().filter(|_| lookup.served.offer != Offer::Unreachable);
        let (upstream, server) = upstream
            .and_then(|name| active.servers.get_key_value(name))
            .ok_or(SendError::NeverSent("the tool could not be reached"))?;
        let mut caller = match via {
            Via::Mcp { caller, .. } => *caller,
            _ => McpCaller::plain(ProtocolEra::Modern, task.links()),
        };
        let may_ask = |method: &str| {
            let routed =
                || active.policy.tools.candidates(method).any(|tool| tool.upstream() == Some(upstream));
            self.enforcement().shadow || (self.may_use(active, task, method) && routed())
        };
        caller.capabilities.retain(|capability, _| {
            mcp::ASKS.iter().any(|(name, method)| name == capability && may_ask(method))
        });
        caller.answers.take_if(|_| !mcp::ASKS.iter().any(|(_, method)| may_ask(method)));
        caller.log_level.take_if(|_| !self.may_use(active, task, mcp::SET_LEVEL));

        let Call { action, args } = call;
        let Some(catalog) = &lookup.catalog else {
            let Value::Object(mut params) = args else {
                return Err(SendError::NeverSent("the params are no object"));
            };
            // These are the guard's to write.
            params.retain(|key, _| !["inputResponses", "requestState"].contains(&key.as_str()));
            return server.call(&action, params, None, &caller).await;
        };
        let entry = active.policy.tool_for(&action, Some(&lookup.served)).and_then(|tool| tool.mcp.as_ref());
        let name = entry.map_or(action.as_str(), |entry| entry.remote(&action));
        let params = Params::from_iter([("name".to_owned(), name.into()), ("arguments".to_owned(), args)]);
        server.call(mcp::CALL, params, catalog.tools.get(name).map(|tool| &**tool), &caller).await
    }

    /// The tools that the task grants, each as the agent is to see it. One that has changed is left
    /// out, as its new description is what nobody has accepted.
    pub(crate) async fn list_tools(
        &self,
        active: &ActivePolicy,
        task: &Task,
        era: ProtocolEra,
    ) -> Vec<Value> {
        let asked = active.servers.iter().map(async |(name, server)| {
            let catalog = server
                .catalog_within(era, Duration::from_millis(100))
                .await
                .ok()
                .or_else(|| server.last_catalog(era))?;
            Some((name.clone(), catalog.tools.clone()))
        });
        let listings: ToolLists = join_all(asked).await.into_iter().flatten().collect();
        let (policy, enforcement) = (&active.policy, self.enforcement());
        let mut names: Named<()> =
            policy.tools.keys().filter(|key| Glob::of(key).is_none()).map(|key| (key.clone(), ())).collect();
        names.extend(policy.tools.offered_names(&listings).into_iter().map(|name| (name, ())));
        if enforcement.shadow {
            let renamed: Vec<_> = names
                .keys()
                .filter_map(|name| Some(policy.tools.get(name)?.mcp.as_ref()?.remote(name).to_owned()))
                .collect();
            names.extend(
                listings
                    .values()
                    .flat_map(|it| it.keys())
                    .filter(|name| !renamed.contains(name))
                    .map(|name| (name.clone(), ())),
            );
        }
        let shown = names.keys().filter(|name| self.may_use(active, task, name)).filter_map(|name| {
            let found = match policy.tools.get(name) {
                Some(tool) if tool.mcp.is_none() => return Some(own_definition(active, task, name, tool)),
                _ if mcp::is_method(name) => return None,
                Some(_) => Found::of(policy, name, |upstream| listings.get(upstream))?,
                None => listings
                    .iter()
                    .find_map(|(upstream, listing)| Found::on(policy, upstream, listing, name))?,
            };
            let mut definition = found
                .offered
                .definition
                .as_object()
                .filter(|_| !found.changed || !enforcement.enforces(Gate::Schema))?
                .clone();
            definition.insert("name".to_owned(), name.as_str().into());
            if self.may_extract(active, task, name) {
                // A client would hold the extracted fields to it.
                definition.shift_remove("outputSchema");
            }
            Some(definition.into())
        });
        shown.collect()
    }

    /// Whether the agent may get only extracted fields of this action's results, and so no prose.
    pub(crate) fn may_extract(&self, active: &ActivePolicy, task: &Task, action: &str) -> bool {
        let action = active.policy.action(&task.opened.kind, action).filter(|_| !self.enforcement().shadow);
        action.is_some_and(|action| action.grants.iter().any(|grant| grant.extract.is_some()))
    }

    /// A tool as its server last listed it.
    pub(crate) fn last_listed(
        active: &ActivePolicy,
        action: &str,
        era: ProtocolEra,
    ) -> Option<Arc<taskgate_core::policy::ToolDefinition>> {
        active.policy.tools.candidates(action).filter_map(|tool| tool.mcp.as_ref()).find_map(|tool| {
            active.servers.get(&tool.upstream)?.last_catalog(era)?.tools.get(tool.remote(action)).cloned()
        })
    }

    /// What a method's server says of the capability that the method belongs to, if the task may use it.
    pub(crate) fn capability(
        &self,
        active: &ActivePolicy,
        task: &Task,
        name: &str,
        method: &str,
        era: ProtocolEra,
    ) -> Option<Value> {
        let server = active
            .servers
            .get(self.upstream_of(active, method).filter(|_| self.may_use(active, task, method))?)?;
        server.capability(name, era).map(Value::Object)
    }

    /// The names of the actions that a refusal offers: a glob gives way to the tools that it takes in.
    pub(crate) fn allowed(active: &ActivePolicy, task: &Task) -> Vec<String> {
        let (policy, kind) = (&active.policy, &task.opened.kind);
        let mut allowed: Named<()> = Named::default();
        for key in policy.allowed(kind) {
            let Some(glob) = Glob::of(key) else {
                allowed.insert(key.to_owned(), ());
                continue;
            };
            let listed = active.servers.iter().filter_map(|(name, server)| {
                Some((name.clone(), server.last_catalog(ProtocolEra::Legacy)?.tools.clone()))
            });
            let mut known = policy.tools.offered_names(&listed.collect());
            known.extend(policy.tools.keys().cloned());
            known.retain(|name| glob.matches(name));
            allowed.extend(
                known.is_empty().then(|| key.to_owned()).into_iter().chain(known).map(|name| (name, ())),
            );
        }
        allowed.into_keys().collect()
    }
}

/// A tool that no MCP server describes. With no schema, the grants say which arguments it takes.
fn own_definition(active: &ActivePolicy, task: &Task, name: &str, tool: &Tool) -> Value {
    let grants = active.policy.action(&task.opened.kind, name).map_or(&[][..], |action| &action.grants);
    let declared = tool.schema.as_ref().and_then(|schema| schema.source().as_object().cloned());
    let mut schema = declared.unwrap_or_else(|| {
        let named = grants.iter().flat_map(|grant| grant.args.named.keys().map(String::as_str));
        let slots = tool.request.iter().flat_map(|request| request.route.slots());
        let is_open = grants.is_empty() || grants.iter().any(|grant| grant.args.others == Others::Any);
        let properties: Value = named.chain(slots).map(|name| (name, json!({}))).collect();
        Params::from_iter([
            ("properties".to_owned(), properties),
            ("additionalProperties".to_owned(), is_open.into()),
        ])
    });
    schema.insert("type".to_owned(), "object".into());
    json!({ "name": name, "description": tool.description.as_deref().unwrap_or_default(), "inputSchema": schema })
}
