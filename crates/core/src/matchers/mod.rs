//! Matchers are the rules that a policy puts on one value, such as `{ param: order }`.
//!
//! Each kind has a file of its own, which holds its syntax, the inputs that it needs, its evaluation,
//! its description and its cost. To add one, write that file and add its name to `register!` below.

mod bound;
mod context;
mod log;
mod scope;
mod sources;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use self::ask::ValueInDoubt;
pub use self::bound::Bound;
pub use self::context::{CallReaders, MatchContext};
pub use self::fields::{Fields, Mismatch, MismatchKind, Others};
pub use self::log::{Check, CheckOutcome, CheckSubject, CheckedMatcher};
pub use self::rule::{NamedRules, STD_PREFIX};
use self::scope::Definition;
pub use self::scope::{Declarations, Scope};
use self::sources::Sources;
use crate::json::heap_size;
pub use crate::no_match::NoMatch;
use crate::values::TextType;
use crate::work::Price;
use crate::yaml::Shape::{self, Either, Of, Words};
use crate::yaml::{FLAG, Position, Problem, Syntax, SyntaxEntry, TEXT, entry};

/// Declares the matchers' modules, and builds the loader's tables and the editor schema from them.
macro_rules! register {
    (words: [$($word:ident,)+], keys: [$($key:ident,)+],) => {
        $(mod $word;)+
        $(mod $key;)+
        const WORD_SHAPE: Shape = Words(&[$(stringify!($word)),+]);
        static WORDS: &[(&str, LoadWord)] = &[$((stringify!($word), $word::load)),+];
        static KEYS: &[(&[SyntaxEntry], LoadKey)] = &[$((&$key::KEYS, $key::load)),+];
        static SYNTAX: Syntax = Syntax::joined("matcher", &[$(&$key::KEYS,)+ &MODIFIERS]);
    };
}

register! {
    // These are written as a bare word, which is the name of the file.
    words: [
        any,
        prompt,
        ask,
    ],
    // These are written as a key of a mapping.
    keys: [
        constant,
        param,
        subject,
        fact,
        range,
        schema,
        under,
        path_part,
        path,
        glob,
        outside,
        named_path,
        patch,
        shell,
        sql,
        each,
        fields,
        seen,
        within,
        site,
        host,
        named_in,
        keywords,
        mentions,
        links,
        without,
        cel,
        any_of,
        all_of,
        rule,
    ],
}

type LoadWord = fn(&mut Scope, Option<TextType>) -> Arc<dyn Test>;
type LoadKey = fn(&mut Scope, &Definition) -> LoadResult;
type LoadResult = Result<Arc<dyn Test>, Problem>;

/// What an editor accepts wherever a matcher can stand.
pub static MATCHER: Shape = Either(&[WORD_SHAPE, Of(&SYNTAX)]);
/// These keys test nothing themselves. They change how the keys beside them work.
static MODIFIERS: [SyntaxEntry; 3] = [
    entry("as", Words(&["email", "url", "time", "date", "day", "iban", "text"]), "compares by meaning"),
    entry("optional", FLAG, "`true`: it may be absent or null"),
    entry("description", TEXT, "for people: it completes the sentence \"The value must …\""),
];

/// Starting any matcher on one value.
const CHECK_STEPS: u64 = 20;
/// The log of checks keeps no value that takes more memory than this.
const MAX_LOGGED_BYTES: usize = 16 << 10;

/// A loaded matcher.
#[derive(Clone)]
pub struct Matcher {
    test: Arc<dyn Test>,
    /// The key or the word with which the policy writes it, and the `as` that applies to it.
    key: &'static str,
    text_type: Option<TextType>,
    /// Whether the value may be absent or null.
    optional: bool,
    /// Where the policy, or a file that it includes, has this matcher.
    pub at: Position,
    /// The author's own words, in place of those that the matcher would give.
    description: Option<Arc<str>>,
}

/// What each kind of matcher implements.
trait Test: Send + Sync {
    /// Reading the value once has been paid for. Any other work must be paid from `context.work` first.
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult;

    /// Completes the sentence "The value must …", for the policy's author.
    fn describe(&self) -> String;

    fn reads(&self) -> Reads {
        Reads::Everything
    }

    /// Whether every value matches, so that this restricts nothing.
    fn takes_anything(&self) -> bool {
        false
    }

    /// The same as [`Self::describe`], if that is fit for a report to people who do not read the policy.
    fn plain_words(&self) -> Option<String> {
        None
    }

    fn rule_name(&self) -> Option<&str> {
        None
    }

    /// Whether this matcher stands for a list of values, which [`Self::list_values`] can give.
    fn has_values(&self) -> bool {
        false
    }

    fn list_values<'v>(&'v self, _context: &'v MatchContext, _values: &mut Vec<&'v Value>) -> MatchResult {
        Err(NoMatch::Broken)
    }

    /// Whether this matcher stands for values or texts, which [`Self::list_sources`] can give.
    fn has_sources(&self) -> bool {
        self.has_values()
    }

    /// Adds all that it can. An error says why there may be more.
    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        self.list_values(context, &mut sources.values)
    }

    /// Whether the value may be absent or null, unless `optional` beside this matcher says otherwise.
    fn is_optional(&self) -> bool {
        false
    }
}

/// How much of a value a matcher reads itself. It cannot decide if that much is unknown.
enum Reads {
    Nothing,
    /// It only takes a list or an object apart, and leaves the parts to other matchers.
    Structure,
    Everything,
}

pub type MatchResult = Result<(), NoMatch>;

impl Matcher {
    fn new(test: Arc<dyn Test>, key: &'static str, text_type: Option<TextType>, at: Position) -> Self {
        Self { test, key, text_type, optional: false, at, description: None }
    }

    pub(crate) fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let (earlier_doubts, earlier_causes) = (context.doubt_count(), context.cause_count());
        let result = context.logged(
            || self.check_value(value, context),
            |result, parts| Check::new(self.log_subject(value, parts, context), self.at, *result),
        );
        // A part that would have asked is of no interest once the whole has matched or failed.
        if result != Err(NoMatch::Ask) {
            context.drop_doubts_after(earlier_doubts);
        }
        if result.is_ok() && context.cause_count() > earlier_causes {
            context.drop_causes_after(earlier_causes);
        }
        result
    }

    /// Checks a value that may be missing.
    pub(crate) fn check_if_present(&self, value: Option<&Value>, context: &MatchContext) -> MatchResult {
        value.map_or_else(|| require(self.optional), |value| self.check(value, context))
    }

    /// Checks a grant's `if`, which looks at no value.
    pub(crate) fn check_condition(&self, context: &MatchContext) -> MatchResult {
        context.logged(
            || self.check(&Value::Bool(true), context),
            |result, _| Check::new(CheckSubject::Condition, self.at, *result),
        )
    }

    fn log_subject(&self, value: &Value, parts: &[Check], context: &MatchContext) -> CheckSubject {
        let is_kept = !context.has_unknown_part(value) && heap_size(value) <= MAX_LOGGED_BYTES;
        CheckSubject::Matcher(CheckedMatcher {
            key: self.key,
            rule: self.test.rule_name().map(str::to_owned),
            text_type: self.text_type,
            optional: self.optional,
            must: (parts.is_empty() || self.description.is_some()).then(|| self.describe()),
            value: is_kept.then(|| value.clone()),
        })
    }

    fn check_value(&self, value: &Value, context: &MatchContext) -> MatchResult {
        context.work.spend(CHECK_STEPS)?;
        if self.optional && value.is_null() {
            return Ok(());
        }
        let is_readable = match self.test.reads() {
            Reads::Nothing => true,
            Reads::Structure => !context.is_unknown(value),
            Reads::Everything => !context.has_unknown_part(value),
        };
        if !is_readable {
            return Err(NoMatch::UNDECIDED);
        }
        if matches!(self.test.reads(), Reads::Everything) {
            context.work.spend_on_value(value, Price::READ)?;
        }
        // An unknown value might be null, and then an optional matcher would have taken it.
        let might_be_null = || self.optional && context.is_unknown(value);
        self.test.check(value, context).map_err(|why| if might_be_null() { NoMatch::UNDECIDED } else { why })
    }

    /// Completes the sentence "The value must …" for someone who does not program, if it has such words.
    pub fn plain_words(&self) -> Option<String> {
        self.description.as_deref().map(str::to_owned).or_else(|| self.test.plain_words())
    }

    /// Whether its form alone shows that every value matches. A report must not present it as a limit.
    pub fn takes_anything(&self) -> bool {
        self.test.takes_anything()
    }

    /// Completes the sentence "The value must …".
    pub fn describe(&self) -> String {
        self.description.as_deref().map_or_else(|| self.test.describe(), str::to_owned)
    }
}

fn require(holds: bool) -> MatchResult {
    if holds { Ok(()) } else { Err(NoMatch::Differs) }
}

/// Combines checks that must all hold. A value that certainly differs counts most, and `ask` counts least.
fn require_all(results: impl Iterator<Item = MatchResult>) -> MatchResult {
    let mut combined = Ok(());
    for result in results {
        match (combined, result) {
            (_, Err(NoMatch::Differs | NoMatch::TOO_LARGE)) => return result,
            (Ok(()) | Err(NoMatch::Ask), Err(_)) => combined = result,
            _ => {}
        }
    }
    combined
}

/// Checks that the value is text of the type that `as` names, if it names one.
fn require_type(value: &Value, text_type: Option<TextType>, context: &MatchContext) -> MatchResult {
    let Some(text_type) = text_type else { return Ok(()) };
    let text = value.as_str().ok_or(NoMatch::Differs)?;
    context.work.spend_on_text(text, text_type.price())?;
    require(text_type.canonical(text).is_some())
}
