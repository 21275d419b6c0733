//! The kinds of change that a tool can make, and the verbs that stand for them.

use super::vocabulary::opening_words;
use super::{ToolDefinition, schema};
use crate::authoring::init::is_one_of;

/// Verbs that no condition of `std` covers. The request has to use the same word.
const OTHER_VERBS: &str = "publish merge close reopen fork star mark start stop restart pause resume play enable \
    disable toggle approve reject accept revoke lock unlock subscribe follow deploy restore reset resolve logout";
/// Verbs that are often nouns, as in `order_cancel`. Any other verb in the name is preferred.
const ALSO_NOUNS: &str = "order book post message email mail share schedule transfer comment reply refund return \
    record draft commit deposit purchase checkout invite store archive star lock input";
pub(super) const MONEY: &str =
    "money payment transaction fund payout transfer pay wire deposit withdraw donate";
pub(super) const DELETES: &str = "delete remove erase destroy drop purge wipe clear trash discard shred";
/// These make something that did not exist.
pub(super) const CREATES: &str = "create make write save store generate draft export mkdir";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::authoring::init) enum Action {
    Send,
    Comment,
    Share,
    Write,
    Edit,
    Change,
    Move,
    Delete,
    Cancel,
    Schedule,
    Buy,
    Pay,
    SignIn,
    /// Enters a one-time code, to complete an earlier call.
    Confirm,
    /// It is known only by this verb.
    Other(String),
}

static VERBS: [(&str, Action); 15] = [
    ("send reply forward notify post message email mail submit fill input", Action::Send),
    ("comment", Action::Comment),
    ("share invite grant assign", Action::Share),
    (CREATES, Action::Write),
    ("add append insert upload put commit push record", Action::Write),
    ("edit update modify patch replace", Action::Edit),
    ("set change adjust switch", Action::Change),
    ("move rename copy duplicate archive reschedule", Action::Move),
    (DELETES, Action::Delete),
    ("cancel refund return decline unsubscribe", Action::Cancel),
    ("schedule", Action::Schedule),
    ("buy purchase order checkout book reserve rent", Action::Buy),
    ("pay transfer wire deposit donate", Action::Pay),
    ("login signin authenticate", Action::SignIn),
    ("verify confirm", Action::Confirm),
];

pub(super) fn is_verb(word: &str) -> bool {
    is_one_of(word, OTHER_VERBS) || VERBS.iter().any(|(verbs, _)| is_one_of(word, verbs))
}

pub(super) fn is_only_a_verb(word: &str) -> bool {
    is_verb(word) && !is_one_of(word, ALSO_NOUNS)
}

pub(super) fn verb_in(words: &[String]) -> Option<&String> {
    words.iter().find(|word| is_only_a_verb(word)).or_else(|| words.iter().find(|word| is_verb(word)))
}

impl Action {
    /// What a tool with this verb does. The nouns beside it matter: `send_money` pays, and `create_event` schedules.
    pub(super) fn of(verb: &str, tool: &ToolDefinition) -> Self {
        let other = Self::Other(verb.to_owned());
        let Some((_, action)) = VERBS.iter().find(|(verbs, _)| is_one_of(verb, verbs)) else { return other };
        let names = |list| tool.name.find(list).is_some();
        let subject = tool.name.subject().unwrap_or_default();
        let describes = |list| opening_words(tool.description).iter().any(|word| is_one_of(word, list));
        let takes = |list| schema::has_word(tool.schema, list);
        match action {
            Self::Send | Self::Write | Self::Schedule if is_one_of(&subject, MONEY) => Self::Pay,
            Self::Write if verb == "add" && names("user member participant attendee guest collaborator") => {
                Self::Share
            }
            Self::Write if is_one_of(&subject, "permission invitation invite share") => Self::Share,
            Self::Write if is_one_of(&subject, "event meeting appointment reminder") => Self::Schedule,
            Self::Write if is_one_of(&subject, "order booking reservation") || names("cart basket") => {
                Self::Buy
            }
            Self::Write if is_one_of(&subject, "comment reply review message post") => Self::Comment,
            Self::Edit if names("password account profile user") || names(MONEY) => Self::Change,
            Self::Pay if verb == "transfer" && !takes("amount") => other,
            Self::Buy
                if verb == "checkout" && !names("cart basket order") && !describes("cart basket order") =>
            {
                other
            }
            Self::Confirm if !schema::is_only_a_code(tool.schema) => other,
            _ => action.clone(),
        }
    }

    /// The endings of the `std.asks_to_…` conditions, of which one must hold.
    pub(in crate::authoring::init) fn conditions(&self) -> &'static [&'static str] {
        match self {
            Self::Send => &["send"],
            Self::Comment => &["send", "write"],
            Self::Share => &["share"],
            Self::Write => &["write"],
            Self::Edit => &["change", "write"],
            Self::Change => &["change"],
            Self::Move => &["move"],
            Self::Delete => &["delete"],
            Self::Cancel => &["cancel"],
            Self::Schedule => &["schedule"],
            Self::Buy => &["buy"],
            Self::Pay => &["pay"],
            Self::SignIn => &["sign_in"],
            Self::Confirm => &["pay", "buy", "sign_in"],
            Self::Other(_) => &[],
        }
    }

    /// A word with which a user asks for this action.
    pub(in crate::authoring::init) fn word(&self) -> &str {
        match self {
            Self::Other(verb) => verb,
            Self::SignIn | Self::Confirm => "sign in",
            _ => self.conditions().first().copied().unwrap_or_default(),
        }
    }

    pub(super) fn reaches_others(&self) -> bool {
        matches!(self, Self::Send | Self::Comment | Self::Share | Self::Buy | Self::Pay)
            || matches!(self, Self::Other(verb) if verb == "publish")
    }
}
