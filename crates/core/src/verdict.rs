//! The terms of a decision: gates, reasons, verdicts, and which gates are enforced.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::named;

named! {
    /// The checks, in the order in which their refusals are reported.
    enum Gate {
        Parse = "parse",
        Schema = "schema",
        Permission = "permission",
        Reference = "reference",
        Budget = "budget",
        Approval = "approval",
        /// This gate checks a model's replies, and takes no part in the decision on a call.
        Format = "format",
    }
}

named! {
    enum Reason {
        NoProposal = "no_proposal",
        Malformed = "malformed",
        TooLarge = "too_large",
        /// A model's call was never checked, because the reply that held it could not be used.
        ReplyUnusable = "reply_unusable",
        InvalidArguments = "invalid_arguments",
        ToolChanged = "tool_changed",
        UnknownAction = "unknown_action",
        ActionNotAllowed = "action_not_allowed",
        ArgumentNotAllowed = "argument_not_allowed",
        FlowNotAllowed = "flow_not_allowed",
        Contradicted = "contradicted",
        FactMissing = "fact_missing",
        FactStale = "fact_stale",
        FactDisputed = "fact_disputed",
        FactUnavailable = "fact_unavailable",
        BudgetSpent = "budget_spent",
        ApprovalRequired = "approval_required",
        ApprovalDenied = "approval_denied",
        ContractBroken = "contract_broken",
        TaskHandedOff = "task_handed_off",
    }
}

impl Gate {
    /// Returns the gates that can be turned off.
    pub fn optional() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|gate| *gate != Self::Parse)
    }
}

impl Reason {
    /// Whether a refusal for this reason uses up one of the task's attempts.
    pub fn uses_an_attempt(self) -> bool {
        !matches!(
            self,
            Self::ReplyUnusable | Self::FactUnavailable | Self::ApprovalRequired | Self::TaskHandedOff
        )
    }
}

/// Why a call was blocked. The agent reads the message, so it repeats no argument's value and no fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// This is `None` if the task has been handed off, since no gate refuses the call then.
    pub gate: Option<Gate>,
    pub reason: Reason,
    pub message: String,
    /// The arguments that a rule refused. They are not stored or sent, since replay finds them again.
    #[serde(skip)]
    pub arguments: Vec<String>,
}

/// What one gate found, whether or not that gate is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Refuse(Reason),
    /// The gate lacked an input, because the call did not parse or a fact was not read.
    #[default]
    Undecided,
}

impl Verdict {
    /// A gate that a stored record does not mention is taken to have passed.
    fn pass() -> Self {
        Self::Pass
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Refuse(reason) => reason.name(),
            Self::Undecided => "undecided",
        }
    }

    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Refuse(reason) => Some(reason),
            Self::Pass | Self::Undecided => None,
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Verdict {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match <&str>::deserialize(deserializer)? {
            "pass" => Ok(Self::Pass),
            "undecided" => Ok(Self::Undecided),
            other => other.parse().map(Self::Refuse).map_err(|_| serde::de::Error::custom("unknown verdict")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdicts {
    pub parse: Verdict,
    pub schema: Verdict,
    pub permission: Verdict,
    pub reference: Verdict,
    pub budget: Verdict,
    #[serde(default = "Verdict::pass")]
    pub approval: Verdict,
}

impl Verdicts {
    pub fn of(&self, gate: Gate) -> Verdict {
        match gate {
            Gate::Parse => self.parse,
            Gate::Schema => self.schema,
            Gate::Permission => self.permission,
            Gate::Reference => self.reference,
            Gate::Budget => self.budget,
            Gate::Approval => self.approval,
            Gate::Format => Verdict::Pass,
        }
    }

    /// Returns the gates that refused, in order, whether or not they were enforced.
    pub fn refusals(&self) -> impl Iterator<Item = (Gate, Reason)> {
        Gate::ALL.iter().filter_map(|&gate| Some((gate, self.of(gate).reason()?)))
    }

    pub fn all_pass(&self) -> bool {
        Gate::ALL.iter().all(|&gate| self.of(gate) == Verdict::Pass)
    }
}

/// Which verdicts are acted on. Every gate is still evaluated, even one that is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Enforcement {
    pub off: GateSet,
    /// In shadow mode the agent must notice nothing, so there is no extraction and no handoff.
    pub shadow: bool,
}

impl Enforcement {
    pub fn without(gates: impl IntoIterator<Item = Gate>) -> Self {
        Self { off: gates.into_iter().collect(), shadow: false }
    }

    pub fn shadow() -> Self {
        Self { off: Gate::optional().collect(), shadow: true }
    }

    /// Returns the runs of an ablation: one with all gates on, and then one with each gate off.
    pub fn ablation() -> Vec<Self> {
        [Self::default()].into_iter().chain(Gate::optional().map(|gate| Self::without([gate]))).collect()
    }

    pub fn enforces(self, gate: Gate) -> bool {
        gate == Gate::Parse || !self.off.contains(gate)
    }
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self { shadow: true, .. } => f.write_str("shadow mode"),
            Self { off, .. } if off.is_empty() => f.write_str("all on"),
            Self { off, .. } => write!(f, "{off} off"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Gate>", into = "Vec<Gate>")]
pub struct GateSet(u8);

impl GateSet {
    pub fn contains(self, gate: Gate) -> bool {
        self.0 & (1 << gate as u8) != 0
    }

    /// Leaves out `format`, which does not apply to calls.
    pub(crate) fn for_calls(self) -> Self {
        Self(self.0 & !(1 << Gate::Format as u8))
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Gate> {
        Gate::ALL.iter().copied().filter(move |&gate| self.contains(gate))
    }
}

impl FromIterator<Gate> for GateSet {
    fn from_iter<I: IntoIterator<Item = Gate>>(gates: I) -> Self {
        Self(gates.into_iter().fold(0, |bits, gate| bits | 1 << gate as u8))
    }
}

impl From<Vec<Gate>> for GateSet {
    fn from(gates: Vec<Gate>) -> Self {
        gates.into_iter().collect()
    }
}

impl From<GateSet> for Vec<Gate> {
    fn from(set: GateSet) -> Self {
        set.iter().collect()
    }
}

impl fmt::Display for GateSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.iter().map(Gate::name).collect::<Vec<_>>().join(", "))
    }
}
