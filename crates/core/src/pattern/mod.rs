//! A policy's regular expression, which takes values out of a tool's text and pays for the search.

pub mod cost;

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use self::cost::{SearchKind, steps_per_byte_of};
use crate::work::{Price, WorkBudget, WorkResult};

/// Working out where a group lies in a match takes the slower of the crate's engines.
const GROUP_STEPS_PER_BYTE: u64 = 60;

pub struct Pattern {
    regex: Regex,
    steps_per_byte: u64,
    /// This is less if the pattern has `\b`, which is quick only in ASCII text.
    steps_per_ascii_byte: u64,
    /// The bytes that a match can hold.
    alphabet: Box<[bool; 256]>,
    longest_match: usize,
}

impl Pattern {
    pub fn new(regex: Regex) -> Self {
        let parsed = regex_syntax::parse(regex.as_str()).ok();
        let mut alphabet = Box::new([false; 256]);
        parsed.iter().for_each(|parsed| add_bytes(parsed, &mut alphabet));
        let [steps_per_byte, steps_per_ascii_byte] = [SearchKind::Find, SearchKind::FindInAscii]
            .map(|search| steps_per_byte_of(search, regex.as_str()).unwrap_or(u64::MAX));
        let longest_match = parsed.and_then(|it| it.properties().maximum_len()).unwrap_or(usize::MAX);
        Self { regex, steps_per_byte, steps_per_ascii_byte, alphabet, longest_match }
    }

    /// Gives each match in turn, or its first group if the pattern has one. Nothing is searched until it is asked for.
    pub fn matches<'t>(
        &self,
        text: &'t str,
        work: &WorkBudget,
    ) -> WorkResult<impl Iterator<Item = WorkResult<Option<&'t str>>>> {
        let steps = if text.is_ascii() { self.steps_per_ascii_byte } else { self.steps_per_byte };
        work.spend_on_text(text, Price::new(100, steps, 0))?;
        let has_group = self.regex.captures_len() > 1;
        Ok(self.regex.find_iter(text).enumerate().map(move |(count, found)| {
            // One pass over the text is paid for already.
            let rereadings = u64::from(count > 0) + u64::from(has_group);
            let ahead = if rereadings > 0 { self.read_ahead(text, found.end()) } else { 0 };
            work.spend_each(ahead, steps.saturating_mul(rereadings))?;
            work.spend_on_text(found.as_str(), Price::new(500, steps, 0))?;
            if !has_group {
                return Ok(Some(found.as_str()));
            }
            work.spend_each(found.len(), steps.max(GROUP_STEPS_PER_BYTE))?;
            Ok(self.regex.captures_at(text, found.start()).and_then(|groups| Some(groups.get(1)?.as_str())))
        }))
    }

    /// How far a search may have read past the `end` of its match, hoping for a longer one. The next search reads
    /// those bytes again. It cannot have got past a byte that no match holds.
    fn read_ahead(&self, text: &str, end: usize) -> usize {
        let rest = text.as_bytes().get(end..).unwrap_or_default().iter().take(self.longest_match);
        rest.take_while(|byte| self.alphabet.get(usize::from(**byte)) == Some(&true)).count()
    }
}

fn add_bytes(pattern: &Hir, alphabet: &mut [bool; 256]) {
    let mut add = |first: u32, last: u32| {
        // Any byte that is not ASCII may belong to a character that is not.
        let (first, last) = (first.min(0x80) as usize, if last < 0x80 { last as usize } else { 0xff });
        alphabet.iter_mut().take(last + 1).skip(first).for_each(|is_in| *is_in = true);
    };
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.iter().for_each(|byte| add((*byte).into(), (*byte).into())),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().for_each(|it| add(it.start().into(), it.end().into()))
        }
        HirKind::Class(Class::Bytes(class)) => {
            class.iter().for_each(|it| add(it.start().into(), it.end().into()))
        }
        other => other.subs().iter().for_each(|part| add_bytes(part, alphabet)),
    }
}
