//! The functions of CEL's strings extension whose work does not follow from the size of each operand alone.
//!
//! The `cel` crate supplies the others. Its `indexOf` and `lastIndexOf` take quadratic time, and its `replace`,
//! `split` and `join` cannot pay for a result before they build it.

use cel::common::types::{CelInt, CelList, CelString};
use cel::common::value::CowVal;
use memchr::memmem;

use super::CelValue;
use super::runtime::{Failure, Function, Outcome, TEXT_PRICE, function, number, text};
use crate::work::{Price, WorkBudget};

/// Adding one piece to a text.
const PIECE_PRICE: Price = Price::new(50, 4, 0);

pub(super) fn functions() -> [(&'static str, Function); 5] {
    [
        ("indexOf", function(index_of)),
        ("lastIndexOf", function(last_index_of)),
        ("replace", function(replace)),
        ("split", function(split)),
        ("join", function(join)),
    ]
}

fn index_of<'b, 'v>(value: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let (whole, part) = (read(Some(&value), work)?, read(rest.first(), work)?);
    let start = byte_offset(whole, rest.get(1))?.unwrap_or(0);
    let found = whole.get(start..).and_then(|searched| searched.find(part));
    position(whole, found.map(|offset| start + offset))
}

/// The last operand is the last position at which the part may start.
fn last_index_of<'b, 'v>(
    value: CowVal<'b, 'v>,
    rest: &[CowVal<'b, 'v>],
    work: &WorkBudget,
) -> Outcome<'b, 'v> {
    let (whole, part) = (read(Some(&value), work)?, read(rest.first(), work)?);
    let end = byte_offset(whole, rest.get(1))?.unwrap_or(whole.len()) + part.len();
    position(whole, memmem::rfind(whole.as_bytes().get(..end).unwrap_or(whole.as_bytes()), part.as_bytes()))
}

fn replace<'b, 'v>(value: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let (whole, old) = (read(Some(&value), work)?, read(rest.first(), work)?);
    let (new, limit) = (read(rest.get(1), work)?, limit(rest.get(2))?);
    whole.matches(old).take(limit).try_for_each(|_| work.spend_on_text(new, PIECE_PRICE))?;
    Ok(CowVal::owned(CelString::from(whole.replacen(old, new, limit))))
}

fn split<'b, 'v>(value: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let (whole, separator, limit) =
        (read(Some(&value), work)?, read(rest.first(), work)?, limit(rest.get(1))?);
    let parts: &mut dyn Iterator<Item = &str> = if separator.is_empty() {
        // Each character is a part, and the last part that the limit allows takes the rest.
        &mut whole.char_indices().zip(1..=limit).filter_map(|((start, character), count)| {
            whole.get(start..if count == limit { whole.len() } else { start + character.len_utf8() })
        })
    } else {
        &mut whole.splitn(limit, separator)
    };
    let parts = parts.map(|part| -> Result<CelValue<'v>, Failure> {
        work.spend_on_text(part, Price::new(200, 2, 0))?;
        Ok(Box::new(CelString::from(part.to_owned())))
    });
    Ok(CowVal::owned(CelList::from(parts.collect::<Result<Vec<_>, _>>()?)))
}

fn join<'b, 'v>(list: CowVal<'b, 'v>, rest: &[CowVal<'b, 'v>], work: &WorkBudget) -> Outcome<'b, 'v> {
    let separator = rest.first().map_or(Ok(""), |it| text(&**it))?;
    let parts = list.downcast_ref::<CelList>().ok_or(Failure)?.inner().iter().map(|item| {
        let part = text(item.as_ref())?;
        work.spend_on_text(part, PIECE_PRICE)?;
        work.spend_on_text(separator, PIECE_PRICE)?;
        Ok(part)
    });
    Ok(CowVal::owned(CelString::from(parts.collect::<Result<Vec<_>, Failure>>()?.join(separator))))
}

/// Returns an operand that must be a text, and pays for going through it.
fn read<'t>(operand: Option<&'t CowVal>, work: &WorkBudget) -> Result<&'t str, Failure> {
    let text = text(&**operand.ok_or(Failure)?)?;
    work.spend_on_text(text, TEXT_PRICE)?;
    Ok(text)
}

/// Reads an optional operand that limits a count. A negative one sets no limit.
fn limit(operand: Option<&CowVal>) -> Result<usize, Failure> {
    Ok(if operand.is_some() { usize::try_from(number(operand)?).unwrap_or(usize::MAX) } else { usize::MAX })
}

/// Reads an optional operand that is a position in `text`, which CEL counts in code points.
fn byte_offset(text: &str, operand: Option<&CowVal>) -> Result<Option<usize>, Failure> {
    if operand.is_none() {
        return Ok(None);
    }
    let position = usize::try_from(number(operand)?).map_err(|_| Failure)?;
    text.char_indices().map(|(offset, _)| offset).chain([text.len()]).nth(position).map(Some).ok_or(Failure)
}

/// Returns the position of a byte in code points, or -1 for none.
fn position<'b, 'v>(text: &str, byte_offset: Option<usize>) -> Outcome<'b, 'v> {
    let position = match byte_offset {
        Some(offset) => text.get(..offset).ok_or(Failure)?.chars().count() as i64,
        None => -1,
    };
    Ok(CowVal::owned(CelInt::from(position)))
}
