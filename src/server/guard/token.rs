//! Task ids and bearer tokens.

use jiff::Timestamp;

/// 192 random bits, as text.
pub(crate) fn secret() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(const_hex::encode(bytes))
}

/// Ids sort by the time of opening.
pub(super) fn task_id(now: Timestamp) -> Result<String, getrandom::Error> {
    Ok(format!("t_{:011x}{:012x}", now.as_millisecond(), getrandom::u64()? >> 16))
}

pub(super) fn is_task_id(text: &str) -> bool {
    text.strip_prefix("t_").is_some_and(|hex| hex.len() == 23 && hex.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// A token names its task, so that one lookup finds both.
pub(super) fn for_task(id: &str) -> Result<String, getrandom::Error> {
    Ok(format!("{id}.{}", secret()?))
}

pub(super) fn task_of(token: &str) -> Option<&str> {
    Some(token.split_once('.')?.0)
}
