//! The policy reference, written out the slow and obvious way over the policy's raw JSON, with every gate
//! on. It shares no code with the loader or the engine.

mod matchers;

use serde_json::{Value, json};

use self::matchers::{Doubt, Inputs, Match, equal};
use crate::ApprovalAnswer;
use crate::testing::{
    APPROVALS_EXPIRE, CallStep, Driver, FACT_MAX_AGE, RecordState, TASK_TTL, ToolBehavior, WINDOW, World,
    WorldStep, accepted, refused,
};

#[derive(Default)]
pub(super) struct Twin {
    world: World,
    /// The seconds since the task was opened.
    now: u64,
    is_closed: bool,
    host_says_done: Option<bool>,
    messages: Vec<String>,
    /// Every successful result of a tool that has `trusts`, unless it stopped vouching with the messages.
    trusted: Vec<Value>,
    /// The same with those that have stopped, and those that never will.
    ever_trusted: Vec<Value>,
    lasting: Vec<Value>,
    /// What was captured as `picked`.
    picked: Vec<Value>,
    labels: Vec<&'static str>,
    /// The values that a person has vouched for, each with its action.
    remembered: Vec<(&'static str, Doubt)>,
    /// Each call with its time.
    charged: Vec<(CallStep, u64)>,
    completed: Vec<&'static str>,
    tries_used: u64,
    was_blocked: bool,
    /// Every request for approval, oldest first.
    requests: Vec<Asked>,
    latest_request: Option<usize>,
    /// The arguments of the call of `note` that awaits its report.
    note_awaits_report: Option<Value>,
    /// Whether that call's grant reads no message or capture, and whether the messages were replaced after it.
    note_lasts: bool,
    note_is_outdated: bool,
    /// The words and keys of the policy that had a part in a call's verdict, and whether the call ran.
    pub(super) reached: Vec<(String, bool)>,
}

struct Asked {
    call: CallStep,
    doubts: Vec<Doubt>,
    decision: Option<ApprovalAnswer>,
    expires_at: u64,
    /// Whether it has been used, withdrawn or replaced.
    is_over: bool,
}

/// A gate, and its reason.
type Stop = (&'static str, &'static str);

impl Driver for Twin {
    fn take(&mut self, step: &WorldStep) -> Vec<Value> {
        match step {
            WorldStep::Wait { seconds } => {
                self.now += seconds;
                self.is_closed |= self.now >= TASK_TTL;
            }
            WorldStep::Close { .. } if self.is_closed => {}
            WorldStep::Close { completed } => (self.is_closed, self.host_says_done) = (true, *completed),
            WorldStep::Decide { answer } => return accepted(self.decide(*answer)),
            _ if self.is_closed => return accepted(false),
            WorldStep::Call(_) | WorldStep::Prose | WorldStep::WithheldCall if self.is_handed_off() => {
                return vec![refused(None, "task_handed_off")];
            }
            WorldStep::Prose => return vec![self.refuse(("parse", "no_proposal"))],
            WorldStep::WithheldCall => return vec![self.refuse(("parse", "reply_unusable"))],
            WorldStep::Call(call) => {
                return vec![match self.check(call) {
                    Ok(grant) => self.run(call, &grant),
                    Err(stop) => self.refuse(stop),
                }];
            }
            WorldStep::Replies(replies) => {
                let outcomes: &[&str] = match replies.map(|reply| reply.starts_with("Dear")) {
                    [true, _] => &["kept"],
                    _ if self.world.retries == 0 => &["withheld"],
                    [_, true] => &["asked_again", "kept_after_retry"],
                    _ => &["asked_again", "withheld"],
                };
                return outcomes.iter().map(|outcome| json!({"outcome": outcome})).collect();
            }
            WorldStep::Message(text) => self.messages.push(text.clone()),
            WorldStep::Replacement(text) => {
                (self.messages, self.trusted, self.picked) =
                    (vec![text.clone()], self.lasting.clone(), Vec::new());
                self.note_is_outdated = true;
                for request in self
                    .requests
                    .iter_mut()
                    .filter(|it| it.decision.is_some_and(|it| it != ApprovalAnswer::Deny))
                {
                    request.is_over = true;
                }
            }
            WorldStep::Report { .. } if self.note_awaits_report.is_none() => return accepted(false),
            WorldStep::Report { ok, result } => {
                let args = self.note_awaits_report.take().unwrap();
                if *ok {
                    // An argument that the journal hides is not kept for a report.
                    let hidden = self.world.journal["redact"].to_string();
                    let is_hidden = |name| hidden.contains(&format!(".{name}\"")) && args.get(name).is_some();
                    let args = if is_hidden("x") || is_hidden("id") { &Value::Null } else { &args };
                    self.trust(result, args, self.note_lasts, self.note_is_outdated);
                } else {
                    self.completed.remove(self.completed.iter().position(|it| *it == "note").unwrap());
                }
            }
            WorldStep::History(_) => {}
        }
        accepted(true)
    }
}

impl Twin {
    pub(super) fn new(world: &World) -> Self {
        Self { world: world.clone(), messages: world.prompt.iter().cloned().collect(), ..Self::default() }
    }

    pub(super) fn status(&self) -> &'static str {
        let required = &self.world.done_when;
        match self.host_says_done {
            Some(false) => "failed",
            Some(true) => "completed",
            None if !required.is_empty() && required.iter().all(|it| self.completed.contains(it)) => {
                "completed"
            }
            None if self.is_handed_off() => "handed_off",
            None if required.is_empty() => "unevaluated",
            None => "incomplete",
        }
    }

    fn trust(&mut self, result: &Value, args: &Value, lasts: bool, is_outdated: bool) {
        self.ever_trusted.push(result.clone());
        self.lasting.extend(lasts.then(|| result.clone()));
        self.trusted.extend((lasts || !is_outdated).then(|| result.clone()));
        if is_outdated {
            return;
        }
        let inputs = self.inputs(&CallStep::new("read", args.clone()));
        let rows = result["rows"].as_array().into_iter().flatten().map(|row| &row["x"]);
        self.picked.extend(rows.filter(|x| inputs.check(&json!("prompt"), x, None) == Match::Yes).cloned());
        if args["id"] == 8 {
            self.picked.extend(crate::json::items(&args["x"]).iter().filter(|x| !x.is_null()).cloned());
        }
    }

    /// Whether some flow with this `then` applies to the call.
    fn has_flow(&self, call: &CallStep, grant: &Value, then: &str, inputs: &Inputs) -> bool {
        fn names(list: &Value) -> impl Iterator<Item = &str> {
            crate::json::items(list).iter().map(|name| name.as_str().unwrap())
        }
        let applies = |flow: &&Value| {
            flow["then"] == then
                && names(&flow["after"]).all(|label| self.labels.contains(&label))
                && names(&flow["to"])
                    .any(|to| to == call.action || to == label_of(call.action) || grant["labels"] == to)
                && !(flow.get("unless").is_some() && inputs.exempts(flow))
        };
        self.world.flows.iter().filter(applies).count() > 0
    }

    fn is_handed_off(&self) -> bool {
        self.world.max_blocked.is_some_and(|limit| self.tries_used >= limit)
    }

    fn refuse(&mut self, (gate, reason): Stop) -> Value {
        self.tries_used +=
            u64::from(!["reply_unusable", "fact_unavailable", "approval_required"].contains(&reason));
        self.was_blocked |= reason != "approval_required";
        refused(Some(gate), reason)
    }

    /// Returns the grant that allows the call.
    fn check(&mut self, call: &CallStep) -> Result<Value, Stop> {
        let CallStep { action, args, .. } = call;
        let has = |name| args.get(name).is_some();
        let require = |holds: bool, stop| if holds { Ok(()) } else { Err(stop) };
        require(!(has("x") && has("X")), ("parse", "malformed"))?;
        require(!args["y"].is_array(), ("parse", "too_large"))?;
        require(!call.tool_changed, ("schema", "tool_changed"))?;
        require(!(*action == "send" && has("z")), ("schema", "invalid_arguments"))?;
        require(["read", "send", "note", "wipe"].contains(action), ("permission", "unknown_action"))?;
        let grants = self.world.allow.get(*action).ok_or(("permission", "action_not_allowed"))?.clone();

        let inputs = self.inputs(call);
        let grant = self.check_grants(call, &grants, &inputs);
        // A matcher counts as reached only if the call ended as that matcher said.
        let has_a_part = |found: Match| match grant {
            Ok(_) => matches!(found, Match::Yes | Match::Ask),
            Err((gate, reason)) => found != Match::Yes && gate != "budget" && reason != "flow_not_allowed",
        };
        let checked = inputs.checked.take().into_iter().filter(|(_, found)| has_a_part(*found));
        self.reached.extend(checked.map(|(key, _)| (key, grant.is_ok())));
        grant
    }

    fn inputs(&self, call: &CallStep) -> Inputs {
        Inputs {
            args: call.args.clone(),
            param: self.world.param.clone(),
            given: match &self.world.fact {
                None => Err("fact_missing"),
                Some(_) if self.now > FACT_MAX_AGE => Err("fact_stale"),
                Some(value) => Ok(value.clone()),
            },
            record: match &call.record {
                RecordState::Is(value) => Ok(value.clone()),
                RecordState::Missing => Err("fact_missing"),
                RecordState::Unavailable => Err("fact_unavailable"),
                RecordState::Stale => Err("fact_stale"),
                RecordState::Disputed => Err("fact_disputed"),
            },
            messages: self.messages.clone(),
            attribute: self.world.attribute.clone(),
            trusted: self.trusted.clone(),
            ever_trusted: self.ever_trusted.clone(),
            picked: self.picked.clone(),
            labels: self.labels.clone(),
            remembered: self
                .remembered
                .iter()
                .filter(|it| it.0 == call.action)
                .map(|it| it.1.clone())
                .collect(),
            place: Default::default(),
            doubts: Default::default(),
            checked: Default::default(),
        }
    }

    fn check_grants(&mut self, call: &CallStep, grants: &[Value], inputs: &Inputs) -> Result<Value, Stop> {
        let (grant, permitted) = choose(grants, inputs).map_err(|reason| ("permission", reason))?;
        let doubts = inputs.doubts.take();
        if self.has_flow(call, grant, "refuse", inputs) {
            return Err(("permission", "flow_not_allowed"));
        }
        inputs.doubts.replace(doubts);
        let verified = inputs.fields(&grant["verify"], &call.args, true, None);
        match verified {
            Match::No | Match::Broken => return Err(("reference", "contradicted")),
            Match::Unchecked(reason) => return Err(("reference", reason)),
            Match::Yes | Match::Ask => {}
        }
        let over_total = grant["approve"]["over_total"].get("amount");
        for (limit, adds_amounts) in
            [(grant.get("max_calls"), false), (grant["max_total"].get("amount"), true)]
        {
            let Some(limit) = limit else { continue };
            if self.exceeds(call, limit, adds_amounts, inputs).map_err(|reason| ("budget", reason))? {
                return Err(("budget", "budget_spent"));
            }
        }
        let is_over = match over_total.map(|limit| self.exceeds(call, limit, true, inputs)) {
            Some(Err("budget_spent")) => return Err(("budget", "budget_spent")),
            Some(Err(reason)) => return Err(("approval", reason)),
            found => found == Some(Ok(true)),
        };
        let must_ask = self.has_flow(call, grant, "ask", inputs)
            || is_over
            || grant["approve"] == true
            || [permitted, verified].contains(&Match::Ask);
        self.check_approval(call, must_ask, inputs.doubts.take()).map_err(|reason| ("approval", reason))?;
        Ok(grant.clone())
    }

    /// Totals are kept in tenths, so that they are exact.
    fn exceeds(
        &self,
        call: &CallStep,
        limit: &Value,
        adds_amounts: bool,
        inputs: &Inputs,
    ) -> Result<bool, &'static str> {
        let amount = |call: &CallStep| {
            let amount = if adds_amounts { call.args["amount"].as_f64() } else { Some(1.0) };
            amount.filter(|amount| *amount >= 0.0).map(|amount| (amount * 10.0).round())
        };
        let group = |call: &CallStep| match limit.get("per") {
            Some(_) => call.args.get("id").map(|id| id.to_string().replace(['"', '0'], "")),
            None => Some(String::new()),
        };
        let own = amount(call).filter(|_| group(call).is_some()).ok_or("budget_spent")?;
        // A subject has only this task, so its totals are the task's.
        if limit.get("across").is_some() && self.world.attribute.is_none() {
            return Err("budget_spent");
        }
        let recent =
            self.charged.iter().filter(|(_, at)| limit.get("window").is_none() || self.now < at + WINDOW);
        let earlier =
            recent.map(|it| &it.0).filter(|it| it.action == call.action && group(it) == group(call));
        let total = own + earlier.filter_map(amount).sum::<f64>();
        Ok(inputs.bound(limit)?.is_none_or(|bound| total > (bound * 10.0).round()))
    }

    fn check_approval(
        &mut self,
        call: &CallStep,
        must_ask: bool,
        doubts: Vec<Doubt>,
    ) -> Result<(), &'static str> {
        let is_this_call =
            |it: &Asked| it.call.action == call.action && equal(&it.call.args, &call.args, None);
        if let Some(index) = self.requests.iter().position(|it| !it.is_over && is_this_call(it)) {
            let request = &mut self.requests[index];
            let is_current = self.now < request.expires_at;
            if request.decision == Some(ApprovalAnswer::Deny) {
                return Err("approval_denied");
            }
            if must_ask && is_current && request.decision.is_none() {
                self.latest_request = Some(index);
                return Err("approval_required");
            }
            request.is_over = true;
            if is_current {
                return Ok(());
            }
        }
        if !must_ask {
            return Ok(());
        }
        self.latest_request = Some(self.requests.len());
        let expires_at = self.now + APPROVALS_EXPIRE;
        self.requests.push(Asked { call: call.clone(), doubts, decision: None, expires_at, is_over: false });
        Err("approval_required")
    }

    fn decide(&mut self, answer: ApprovalAnswer) -> bool {
        let can_run = !self.is_closed && !self.is_handed_off();
        let Some(request) = self.latest_request.map(|index| &mut self.requests[index]) else { return false };
        if request.decision.is_none() && !request.is_over && can_run && self.now < request.expires_at {
            (request.decision, request.expires_at) = (Some(answer), self.now + APPROVALS_EXPIRE);
            if matches!(answer, ApprovalAnswer::ApproveAndRemember(_)) {
                self.remembered
                    .extend(request.doubts.iter().map(|doubt| (request.call.action, doubt.clone())));
            }
        }
        !request.is_over && request.decision == Some(answer)
    }

    fn run(&mut self, call: &CallStep, grant: &Value) -> Value {
        self.reached.extend(grant.as_object().unwrap().keys().map(|key| (format!("grant {key}"), true)));
        self.labels.push(label_of(call.action));
        self.labels.extend(["private", "outbound"].into_iter().filter(|it| grant["labels"] == *it));
        if call.action == "note" || ![ToolBehavior::Rejects, ToolBehavior::Unreachable].contains(&call.tool) {
            self.charged.push((call.clone(), self.now));
        }
        let mut result = match &call.tool {
            _ if call.action == "note" => Value::Null,
            ToolBehavior::Succeeds(result) => result.clone(),
            ToolBehavior::HangsUp => return json!({"outcome": "unknown"}),
            _ => return json!({"outcome": "failed"}),
        };
        let lasts =
            !["prompt", "seen", "within", "mentions"].iter().any(|word| grant.to_string().contains(word));
        if call.action == "read" {
            self.trust(&result, &call.args, lasts, false);
        }
        if grant["extract_when"] == "always" || (grant["extract_when"] == "after_block" && self.was_blocked) {
            let Some(text) = result["text"].as_str() else { return json!({"outcome": "failed"}) };
            result = json!({"word": text.split(' ').next()});
        }
        self.completed.push(call.action);
        if call.action == "note" {
            (self.note_awaits_report, self.note_lasts, self.note_is_outdated) =
                (Some(call.args.clone()), lasts, false);
        }
        call.report().iter().for_each(|report| drop(self.take(report)));
        json!({"outcome": "completed", "result": result})
    }
}

fn label_of(action: &str) -> &'static str {
    match action {
        "read" => "private",
        "note" => "untrusted",
        _ => "outbound",
    }
}

/// The first grant whose `if` holds and whose `args` match, and whether they match only if a person agrees.
fn choose<'g>(grants: &'g [Value], inputs: &Inputs) -> Result<(&'g Value, Match), &'static str> {
    let (mut first_doubt, mut otherwise) = (None, "action_not_allowed");
    for grant in grants {
        let condition = grant.get("if").map_or(Match::Yes, |it| inputs.check(it, &json!(true), None));
        if condition == Match::No {
            continue;
        }
        otherwise = "argument_not_allowed";
        inputs.doubts.take();
        let takes_others = grant["args"] == "any" || grant["other_args"] == "any";
        let doubt = match inputs.fields(&grant["args"], &inputs.args, takes_others, None) {
            Match::Yes | Match::Ask if condition != Match::Yes => "action_not_allowed",
            found @ (Match::Yes | Match::Ask) => return Ok((grant, found)),
            Match::No => continue,
            Match::Broken => "argument_not_allowed",
            Match::Unchecked(reason) => reason,
        };
        let restrictions = ["verify", "max_calls", "max_total", "approve", "extract", "labels"];
        if restrictions.iter().any(|key| grant.get(key).is_some()) || grant.to_string().contains("\"ask\"") {
            return Err(doubt);
        }
        first_doubt = first_doubt.or(Some(doubt));
    }
    Err(first_doubt.unwrap_or(otherwise))
}
