//! Checks the value of a `{name*}` placeholder, which fills several segments of a path.

use unicode_normalization::UnicodeNormalization;

use super::decode;

/// Checks that no server reads the value as other segments than those between its slashes.
pub(super) fn check(name: &str, value: &str) -> Result<(), String> {
    // Some servers decode a path twice, or turn full-width dots and slashes into plain ones.
    let other_reading = |segment: &str| decode(segment).nfkc().collect::<String>();
    if value.split('/').all(|segment| is_plain(segment) && is_plain(&other_reading(segment))) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is a path, and none of its segments may be empty, be only dots, or hold a backslash, \
        a control character or an encoded slash"
    ))
}

fn is_plain(segment: &str) -> bool {
    // Java servers drop what follows a `;`, and Windows drops the dots and spaces at the end of a name.
    let name = segment.split(';').next().unwrap_or_default();
    !name.chars().all(|c| c == '.' || c.is_whitespace())
        && !segment.contains(|c: char| c == '/' || c == '\\' || c.is_control())
}
