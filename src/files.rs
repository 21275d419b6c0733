//! Reads the text files that users write.

use std::io::{self, Read};
use std::path::Path;

/// Reads a text file of at most `limit` bytes: UTF-8, or what its byte order mark says.
pub(crate) fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("the file is larger than {}", bytesize::ByteSize(limit))));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::other("the file is not UTF-8 text; save it as UTF-8")),
    }
}
