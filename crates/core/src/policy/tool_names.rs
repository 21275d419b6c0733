//! A server may give a tool any name, even one that a policy would read as a glob or a method. Under a glob,
//! such a tool's action is its name with percent-encoding: `files/read` is `files%2Fread`.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const NOT_PLAIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.').remove(b':');

pub fn escape_name(name: &str) -> Cow<'_, str> {
    utf8_percent_encode(name, NOT_PLAIN).into()
}

/// Undoes [`escape_name`]. Any other spelling, such as `%65cho`, is left as it is, so that no tool has two.
pub fn unescape_name(action: &str) -> Cow<'_, str> {
    match percent_decode_str(action).decode_utf8() {
        Ok(Cow::Owned(name)) if escape_name(&name) == action => name.into(),
        _ => action.into(),
    }
}
