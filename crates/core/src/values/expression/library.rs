//! The functions that an expression may call, and who implements each.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::CelDouble;
use cel::common::value::CowVal;
use cel::{Context, Env};

use super::re2::Pattern;
use super::runtime::{self, Failure, Function, Outcome, TEXT_PRICE, function, text};
use super::{strings, time};
use crate::text::suggest;
use crate::work::WorkBudget;
use crate::yaml::{Position, Problem};

/// Every way to call a function or a macro. A last operand in square brackets may be left out.
const USAGES: &str = "size(x) x.size() text.contains(part) text.startsWith(part) text.endsWith(part) \
    text.matches(pattern) matches(text,pattern) int(x) uint(x) double(x) string(x) bytes(x) bool(x) dyn(x) \
    type(x) has(field) list.all(item,test) list.exists(item,test) list.exists_one(item,test) \
    list.filter(item,test) list.map(item,result) timestamp(x) duration(x) time.getFullYear([zone]) \
    time.getMonth([zone]) time.getDate([zone]) time.getDayOfMonth([zone]) time.getDayOfWeek([zone]) \
    time.getDayOfYear([zone]) time.getHours([zone]) time.getMinutes([zone]) time.getSeconds([zone]) \
    time.getMilliseconds([zone]) text.charAt(index) text.indexOf(part,[start]) text.lastIndexOf(part,[start]) \
    text.lowerAscii() text.upperAscii() text.replace(old,new,[limit]) text.split(separator,[limit]) \
    list.join([separator]) text.substring(start,[end]) text.trim() text.reverse() text.format(list) \
    strings.quote(text)";

/// The only function whose name has a dot. The parser takes it for a method of a variable named `strings`.
pub(super) const QUOTE: &str = "strings.quote";

/// Rounding a number with more than 19 digits can take arithmetic on hundreds of digits.
const LONG_NUMBER_STEPS: u64 = 10_000;

/// Whether the call is written `strings.NAME(…)`.
fn is_in_strings_namespace(call: &CallExpr) -> bool {
    matches!(call.target.as_deref().map(|target| &target.expr), Some(Expr::Ident(name)) if name == "strings")
}

/// Refuses a call that can never work, and says what to write instead.
pub(super) fn check_call(call: &CallExpr, last_literal: Option<&str>, at: Position) -> Result<(), Problem> {
    let name_of = |usage: &'static str| usage.rsplit(['.', '(']).nth(1).unwrap_or(usage);
    let fits = |usage: &&str| {
        let most = if usage.ends_with("()") { 0 } else { usage.split(',').count() };
        let least = most - usize::from(usage.contains('['));
        usage.contains('.') == call.target.is_some()
            && (least..=most).contains(&call.args.len())
            && (!usage.starts_with(QUOTE) || is_in_strings_namespace(call))
    };
    let name = &call.func_name;
    let usages: Vec<_> = USAGES.split(' ').filter(|usage| name_of(usage) == name).collect();
    let Some(usage) = usages.first() else {
        let known: indexmap::IndexSet<_> = USAGES.split(' ').map(name_of).collect();
        return Err(at.problem(format!("no function named `{name}`")).help(suggest(name, known)));
    };
    if !usages.iter().any(fits) {
        return Err(at.problem(format!("`{name}` is called wrongly")).help(format!("write `{usage}`")));
    }
    match last_literal.and_then(|literal| Some((literal, time::expected_instead_of(name, literal)?))) {
        Some((literal, expected)) => {
            Err(at.problem(format!("`{name}` cannot read {literal:?}")).help(format!("write {expected}")))
        }
        None => Ok(()),
    }
}

/// The functions that are implemented here and not by the `cel` crate. Each pays for its own work.
fn own_functions() -> impl Iterator<Item = (&'static str, Function)> {
    time::functions().chain(strings::functions()).chain([("double", function(double))])
}

/// If the function is implemented here, returns the name under which the interpreter knows it. It then takes
/// its receiver as its first operand.
pub(super) fn own_name(name: &str) -> Option<String> {
    own_functions().any(|(own, _)| own == name).then(|| format!("@{name}"))
}

/// Returns all the functions of one expression. `patterns` are its literal patterns.
pub(super) fn functions(patterns: Vec<Pattern>) -> Context<'static, 'static> {
    // Declaring fails only for a name that is taken, and a call to a missing function is an error.
    static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| {
        let mut env = Env::stdlib();
        let _ = env.add_extension(cel::extensions::strings);
        let _ = env.add_extension(time::declare);
        Arc::new(env)
    });
    let mut context = Context::with_env(Arc::clone(&STANDARD));
    for (name, function) in runtime::functions(patterns) {
        let _ = context.add_function(name, function);
    }
    for (name, function) in own_functions() {
        let _ = context.add_function(&format!("@{name}"), function);
    }
    context
}

/// The crate's `double` reads a number that is out of range as infinity, where CEL has an error.
fn double<'b, 'v>(value: CowVal<'b, 'v>, _: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let number = if let Ok(text) = text(&*value) {
        work.spend(if text.len() > 19 { LONG_NUMBER_STEPS } else { 0 })?;
        work.spend_on_text(text, TEXT_PRICE)?;
        let has_digits = text.contains(|c: char| c.is_ascii_digit());
        text.parse::<f64>().ok().filter(|number| number.is_finite() || !has_digits)
    } else {
        runtime::as_double(&*value)
    };
    number.map(|number| CowVal::owned(CelDouble::from(number))).ok_or(Failure)
}
