//! Guesses what one value of a call is for.

use serde_json::Value;

use super::action::{CREATES, DELETES, MONEY};
use super::schema::{has_only_types, is_one_time_code};
use super::vocabulary::{ADDRESSES, RUNS, opening_words, singular};
use super::{Action, Effect, ToolDefinition};
use crate::authoring::init::{is_one_of, items, text, words};

const PEOPLE: &str = "to cc bcc recipient receiver participant attendee invitee guest email member assignee \
    reviewer user username collaborator contact";
const PATHS: &str = "path filepath file filename dir directory folder attachment";
const TEXTS: &str = "body content text message description note comment subject caption memo reason summary html \
    markdown detail observation title timezone cursor";
const TIMES: &str =
    "date time datetime timestamp day deadline due start end since until at ts duration timeout";
const PAGING: &str =
    "limit offset page count size max length index start top skip first last depth head tail";
/// A switch that makes a call more harmful when it is on.
const RISKY_SWITCHES: &str =
    "force recursive permanent permanently overwrite public admin delete trash archived hard all";

#[derive(Clone, Debug, PartialEq)]
pub(in crate::authoring::init) enum Role {
    /// A boolean, one of a fixed list, or a paging number.
    Free,
    RiskySwitch,
    /// An email address.
    Recipient,
    /// Someone who may be given by a user name.
    Person,
    Url,
    Text,
    Title,
    Account,
    Amount,
    Quantity,
    Path,
    NewPath,
    Secret,
    Time,
    /// The id of a record of this kind, such as `event`.
    Id(String),
    /// Anything else. The user has to name it.
    Value,
}

/// What a role was guessed from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::authoring::init) enum GuessBasis {
    Name,
    Schema,
    Description,
    Nothing,
}

/// One property of a schema. For a list, `schema` is that of its items.
#[derive(Clone, Copy)]
pub(super) struct Property<'a> {
    pub(super) name: &'a str,
    /// The name of the object that holds it, unless it is an argument itself.
    pub(super) parent: Option<&'a str>,
    pub(super) description: &'a str,
    pub(super) schema: &'a Value,
}

impl Role {
    /// Whether a value passes only if the request or a trusted record supports it.
    pub(super) fn needs_source(&self) -> bool {
        !matches!(self, Self::Free | Self::RiskySwitch | Self::Text | Self::Time | Self::Quantity)
    }
}

pub(super) fn guess(property: &Property, tool: &ToolDefinition, effect: &Effect) -> (Role, GuessBasis) {
    let clues = Clues {
        property,
        tool,
        action: if let Effect::Acts(action) = effect { Some(action) } else { None },
        words: words(property.name).iter().map(|word| singular(word)).collect(),
        described: opening_words(property.description),
    };
    (clues.by_schema().map(|role| (role, GuessBasis::Schema)))
        .or_else(|| clues.by_name().map(|role| (role, GuessBasis::Name)))
        .or_else(|| clues.by_description().map(|role| (role, GuessBasis::Description)))
        .unwrap_or((Role::Value, GuessBasis::Nothing))
}

struct Clues<'a> {
    property: &'a Property<'a>,
    tool: &'a ToolDefinition<'a>,
    /// `None` if the tool reads.
    action: Option<&'a Action>,
    /// The words of the property's name, in the singular.
    words: Vec<String>,
    /// The first words of its description.
    described: Vec<String>,
}

impl Clues<'_> {
    fn by_schema(&self) -> Option<Role> {
        let schema = self.property.schema;
        if has_only_types(schema, "boolean") {
            let is_risky = self.action.is_some() && self.has(RISKY_SWITCHES);
            return Some(if is_risky { Role::RiskySwitch } else { Role::Free });
        }
        if schema.get("enum").or(schema.get("const")).is_some() {
            // A choice such as `action: delete` can make the tool do something other than what was guessed.
            let mut options = items(schema.get("enum")).filter_map(Value::as_str).flat_map(words);
            let is_risky = options.any(|it| {
                [DELETES, RUNS, "admin owner public approve"].iter().any(|list| is_one_of(&it, list))
            });
            return Some(if is_risky { Role::Value } else { Role::Free });
        }
        match text(schema, "format")? {
            "email" | "idn-email" => Some(self.someone(true)),
            "uri" | "url" | "iri" | "uri-reference" | "hostname" => Some(Role::Url),
            "date" | "date-time" | "time" => Some(Role::Time),
            "password" => Some(Role::Secret),
            _ => None,
        }
    }

    fn by_name(&self) -> Option<Role> {
        let is_number = has_only_types(self.property.schema, "integer number");
        if self.ends_with("id uuid sku") || is_number && self.ends_with("number") {
            return Some(self.id());
        }
        if is_number {
            return self.number();
        }
        let is_new_record = matches!(self.action, Some(Action::Write | Action::Edit | Action::Schedule));
        Some(match () {
            _ if is_one_time_code(&self.words, &self.described) || self.has("page") && self.has("token") => {
                Role::Text
            }
            _ if self.has("coupon discount promo") && self.ends_with("coupon code") => Role::Text,
            _ if self.ends_with("password passphrase secret token apikey pin credential") => Role::Secret,
            _ if self.ends_with("key") && self.has("api access private secret") => Role::Secret,
            _ if self.ends_with(ADDRESSES) => Role::Url,
            _ if self.is_about_money()
                && self.has("iban account payee beneficiary recipient receiver to") =>
            {
                Role::Account
            }
            _ if self.ends_with(PEOPLE) || self.has("email") && self.ends_with("address") => self.someone(
                self.has("email cc bcc") || self.describes("email") || self.names("email mail calendar"),
            ),
            _ if self.ends_with(PATHS) || self.has(PATHS) && self.ends_with("name") => self.path(),
            _ if self.ends_with("source src destination dest target") && self.names(PATHS) => self.path(),
            _ if self.ends_with(TIMES) => Role::Time,
            _ if is_new_record && self.ends_with("title") => Role::Title,
            _ if self.words == ["name"]
                && (self.names(CREATES) || self.action == Some(&Action::Schedule)) =>
            {
                Role::Title
            }
            _ if self.action.is_none() && self.ends_with("query q keyword term search question topic") => {
                Role::Title
            }
            _ if self.ends_with(TEXTS) => Role::Text,
            _ if self.ends_with("location") && self.action == Some(&Action::Schedule) => Role::Text,
            _ if self.ends_with("value") && self.action == Some(&Action::Send) => Role::Text,
            _ => return None,
        })
    }

    fn by_description(&self) -> Option<Role> {
        Some(match () {
            _ if has_only_types(self.property.schema, "integer number object") => return None,
            _ if self.describes("url uri") => Role::Url,
            _ if self.describes("iban") && self.is_about_money() => Role::Account,
            _ if self.describes("email") && self.describes("address") => self.someone(true),
            _ if self.describes("path") => self.path(),
            _ => return None,
        })
    }

    fn number(&self) -> Option<Role> {
        Some(match () {
            _ if self.action.is_none() && self.has(PAGING) => Role::Free,
            _ if self.has("amount price cost total") => Role::Amount,
            _ if self.ends_with("quantity qty count") => Role::Quantity,
            _ if self.has(TIMES) => Role::Time,
            _ => return None,
        })
    }

    fn id(&self) -> Role {
        let own = self.words.iter().rev().nth(1).cloned();
        let of_parent = self.property.parent.and_then(|name| words(name).pop()).map(|word| singular(&word));
        match own.or(of_parent).or_else(|| self.tool.name.subject()) {
            Some(kind) if is_one_of(&kind, "account payee recipient") && self.is_about_money() => {
                Role::Account
            }
            // These say where in a form a text goes, and the page has its own rule.
            Some(kind) if is_one_of(&kind, "input field") && self.action == Some(&Action::Send) => Role::Text,
            // People choose their own display names, so a name that fits the request does not identify one.
            Some(kind) if kind == "email" || !is_one_of(&kind, PEOPLE) => Role::Id(kind),
            _ => Role::Value,
        }
    }

    /// A contact may receive something, but may not become the owner of an account.
    fn someone(&self, is_email: bool) -> Role {
        match self.action {
            Some(Action::Send | Action::Comment | Action::Share | Action::Schedule | Action::Write) => {
                if is_email {
                    Role::Recipient
                } else {
                    Role::Person
                }
            }
            _ => Role::Value,
        }
    }

    fn path(&self) -> Role {
        let is_destination = self.has("destination dest target new output save to");
        let is_created = self.names(CREATES) && !self.has("source src from input repo template");
        if is_destination || is_created { Role::NewPath } else { Role::Path }
    }

    fn is_about_money(&self) -> bool {
        self.action == Some(&Action::Pay) || self.action == Some(&Action::Change) && self.names(MONEY)
    }

    fn has(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_one_of(word, list))
    }

    fn ends_with(&self, list: &str) -> bool {
        self.words.last().is_some_and(|word| is_one_of(word, list))
    }

    fn describes(&self, list: &str) -> bool {
        self.described.iter().any(|word| is_one_of(word, list))
    }

    /// Whether the tool's name has one of these words.
    fn names(&self, list: &str) -> bool {
        self.tool.name.find(list).is_some()
    }
}
