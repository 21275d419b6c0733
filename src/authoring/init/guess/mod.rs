//! Guesses what a tool does and what its arguments are for, from its English names and its schema.

mod action;
mod arguments;
mod effect;
mod name;
mod role;
mod schema;
#[cfg(test)]
mod tests;
mod vocabulary;

use serde_json::Value;

pub(super) use self::action::Action;
pub(super) use self::arguments::{Argument, Shape};
pub(super) use self::effect::Effect;
pub(super) use self::name::ToolName;
pub(super) use self::role::{GuessBasis, Role};
pub(super) use self::schema::is_composed;

/// Kinds of record that people other than the user commonly write.
const WRITTEN_BY_OTHERS: &str = "email mail inbox message chat channel thread conversation comment review issue \
    ticket request post feed page document file note event calendar transaction product commit diff content";
/// Kinds of record that are commonly open to everyone.
const PUBLIC: &str = "product weather forecast time price news hotel restaurant flight";

/// What a server or a document says about one tool.
pub(super) struct ToolDefinition<'a> {
    pub(super) name: ToolName,
    pub(super) description: &'a str,
    pub(super) schema: &'a Value,
    /// The method of an HTTP operation, in lower case.
    pub(super) method: Option<&'a str>,
    /// The annotations of an MCP tool.
    pub(super) annotations: Option<&'a Value>,
}

pub(super) struct ToolGuess {
    pub(super) name: ToolName,
    pub(super) effect: Effect,
    /// The reason for `effect`, as a clause.
    pub(super) why: String,
    pub(super) arguments: Vec<Argument>,
    /// Each label, with the reason for it.
    pub(super) labels: Vec<(&'static str, String)>,
    /// A word that the request must also hold, because no argument ties the call to it.
    pub(super) topic: Option<String>,
}

impl ToolDefinition<'_> {
    fn hint(&self, key: &str) -> Option<bool> {
        self.annotations?.get(key)?.as_bool()
    }
}

impl ToolGuess {
    pub(super) fn new(tool: ToolDefinition) -> Self {
        let (effect, why) = effect::guess(&tool);
        let arguments = arguments::guess(&tool, &effect);
        let is_open_world = tool.hint("openWorldHint") == Some(true);
        let mut guess = Self { name: tool.name, effect, why, arguments, labels: Vec::new(), topic: None };
        if matches!(guess.effect, Effect::Reads | Effect::ProbablyReads)
            && guess.has_role(|it| *it == Role::Url)
        {
            (guess.effect, guess.why) = (Effect::ReadsOutside, "it reads from a URL that it is given".into());
        }
        if guess.effect == Effect::ReadsOutside && is_composed(tool.schema) {
            guess.always_ask("it reaches outside, and its schema does not simply list its arguments");
        }
        guess.labels = guess.guess_labels(is_open_world);
        guess.tie_to_request();
        guess
    }

    pub(super) fn has_role(&self, test: impl Fn(&Role) -> bool) -> bool {
        self.arguments.iter().flat_map(Argument::leaves).any(|(_, role, _)| test(role))
    }

    /// Whether every call has a value that the request or a trusted record must support.
    pub(super) fn requires_named_value(&self) -> bool {
        self.arguments.iter().any(|it| it.requires(&Role::needs_source))
    }

    pub(super) fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|(name, _)| *name == label)
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self.effect, Effect::Reads | Effect::ProbablyReads | Effect::ReadsOutside)
    }

    /// Whether it sends text out with no argument that says to whom, so that no rule can check the audience.
    pub(super) fn publishes(&self) -> bool {
        let has_address = self.has_role(|it| {
            matches!(it, Role::Recipient | Role::Person | Role::Url | Role::Account | Role::Id(_))
        });
        let has_named_place = self.arguments.iter().any(|it| it.requires(&|role| *role == Role::Value));
        matches!(self.effect, Effect::Acts(_))
            && self.has_label("outbound")
            && self.has_role(|it| matches!(it, Role::Text | Role::Title))
            && !(has_address || has_named_place)
    }

    pub(super) fn always_ask(&mut self, why: &str) {
        (self.effect, self.why) = (Effect::Unsafe, why.to_owned());
    }

    /// A word such as "add" stands in many requests. So if a call need not have any value that the user named,
    /// something else has to connect it with the request.
    fn tie_to_request(&mut self) {
        let Effect::Acts(action) = &self.effect else { return };
        if *action == Action::Confirm || self.requires_named_value() {
            return;
        }
        if *action == Action::Delete {
            return self.always_ask("it deletes, and no required argument says what");
        }
        self.arguments.iter_mut().for_each(Argument::require_topic);
        let is_all_checked = !self.arguments.is_empty() && !self.has_role(|role| !role.needs_source());
        if !self.requires_named_value() && !is_all_checked {
            self.topic = self.name.subject().filter(|subject| subject != action.word());
            if self.topic.is_none() {
                self.always_ask("it changes things, and neither its name nor an argument says what");
            }
        }
    }

    fn guess_labels(&self, is_open_world: bool) -> Vec<(&'static str, String)> {
        let reaches_outside =
            is_open_world || self.effect == Effect::ReadsOutside || self.has_role(|it| *it == Role::Url);
        let is_unknown = self.effect == Effect::Unsafe;
        let sends = matches!(&self.effect, Effect::Acts(action) if action.reaches_others())
            || !self.only_reads() && self.has_role(|it| matches!(it, Role::Recipient | Role::Person));
        if is_unknown {
            return ["untrusted", "private", "outbound"].map(|it| (it, "to be safe".to_owned())).into();
        }
        let outside = reaches_outside.then(|| "as it reaches outside".to_owned());
        let by_others = self.name.find(WRITTEN_BY_OTHERS).filter(|_| self.only_reads());
        let untrusted = outside.clone().or(by_others.map(|word| format!("by `{word}` in its name")));
        let is_private =
            self.only_reads() && !self.has_role(|it| *it == Role::Url) && self.name.find(PUBLIC).is_none();
        let private = is_private.then(|| "as it may read your records".to_owned());
        let outbound = outside.or(sends.then(|| "as others get what it sends".to_owned()));
        let labels = [("untrusted", untrusted), ("private", private), ("outbound", outbound)];
        labels.into_iter().filter_map(|(label, why)| Some((label, why?))).collect()
    }
}
