//! The matchers that ask where a value came from: `prompt`, `seen`, `within`, `without` and `cel`.

use serde_json::Value;

use super::capture::{Gap, Pool};
use super::matcher::{Miss, require, same};
use super::meaning::TextType;
use super::prose::{NormalizedText, stands_in};
use super::{Case, Verdict};
use crate::json::scalar_text;
use crate::policy::{Expression, Matcher, Test, Variable};

const UNDECIDED: Miss = Miss::Unchecked(Verdict::Undecided);

impl<'a> Case<'a> {
    pub(super) fn in_prompt(&self, value: &Value, meaning: Option<TextType>) -> Result<(), Miss> {
        require(self.task.prompts().any(|prompt| stands_in(value, prompt, meaning)))
    }

    pub(super) fn was_seen(
        &self,
        name: &str,
        key: Option<&str>,
        value: &Value,
        meaning: Option<TextType>,
    ) -> Result<(), Miss> {
        let key = key.map(|argument| self.key(argument)).transpose()?;
        self.in_pool(name, |pool| match meaning {
            None if !value.is_object() && !value.is_array() => pool.has(key, value),
            _ => pool.values(key).any(|seen| same(value, seen, meaning)),
        })
    }

    pub(super) fn is_within(&self, name: &str, value: &Value, meaning: Option<TextType>) -> Result<(), Miss> {
        self.in_pool(name, |pool| {
            pool.values(None).filter_map(Value::as_str).any(|text| stands_in(value, text, meaning))
        })
    }

    fn in_pool(&self, name: &str, finds: impl FnOnce(&Pool) -> bool) -> Result<(), Miss> {
        match self.task.seen.get(name) {
            Some(pool) if finds(pool) => Ok(()),
            Some(Pool { gap: Some(Gap::Unrecorded), .. }) => Err(UNDECIDED),
            _ => Err(Miss::Differs),
        }
    }

    fn key(&self, argument: &str) -> Result<&'a Value, Miss> {
        let key = self.args.get(argument).ok_or(Miss::Differs)?;
        if self.hidden.is_some_and(|hidden| hidden.is_in(key)) { Err(UNDECIDED) } else { Ok(key) }
    }

    /// All of a name's values, for a check that turns on what is not among them.
    fn complete(&self, name: &str) -> Result<Option<&'a Pool>, Miss> {
        let pool = self.task.seen.get(name);
        match pool.and_then(|pool| pool.gap) {
            Some(Gap::Lost) => Err(Miss::Broken),
            Some(Gap::Unrecorded) => Err(UNDECIDED),
            None => Ok(pool),
        }
    }

    pub(super) fn is_without(&self, named: &'a Matcher, value: &Value) -> Result<(), Miss> {
        let text = NormalizedText::of(value.as_str().ok_or(Miss::Differs)?);
        let mut secrets = Vec::new();
        let named = self.named_by(named, &mut secrets);
        while let Some(secret) = secrets.pop() {
            match secret {
                Value::Array(items) => secrets.extend(items),
                Value::Object(fields) => secrets.extend(fields.values()),
                _ => require(
                    scalar_text(secret).is_none_or(|secret| !text.holds(&NormalizedText::of(&secret))),
                )?,
            }
        }
        named
    }

    fn named_by(&self, matcher: &'a Matcher, values: &mut Vec<&'a Value>) -> Result<(), Miss> {
        match &matcher.test {
            Test::In(constants, _) => values.extend(constants),
            Test::Param(name) => values.push(self.param(name).ok_or(Miss::Broken)?),
            Test::Fact(name) => values.push(self.fact(name, matcher.meaning)?),
            Test::Seen { name, key } => {
                let key = key.as_deref().map(|argument| self.key(argument)).transpose()?;
                values.extend(self.complete(name)?.into_iter().flat_map(|pool| pool.values(key)));
            }
            Test::AnyOf(matchers) => {
                matchers.iter().try_for_each(|matcher| self.named_by(matcher, values))?
            }
            _ => return Err(Miss::Broken),
        }
        Ok(())
    }

    pub(super) fn satisfies(&self, expression: &Expression, value: &Value) -> Result<(), Miss> {
        if self.hidden.is_some() && expression.reads(Variable::Args) {
            return Err(UNDECIDED);
        }
        let mut seen = Vec::new();
        for name in expression.captures() {
            seen.push((
                name.as_str(),
                self.complete(name)?.into_iter().flat_map(|pool| pool.values(None)).collect(),
            ));
        }
        require(expression.holds(value, self.args, &self.task.opened.params, &seen).ok_or(Miss::Broken)?)
    }
}
