//! File helpers that several commands share.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Every entry at or under `path` that is not hidden, in order of name. Symbolic links are followed.
pub(crate) fn walk(path: &Path) -> impl Iterator<Item = Result<walkdir::DirEntry, walkdir::Error>> {
    let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()))
}

/// Hidden files include `.git`, and the `._` files that macOS puts in an archive.
pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Creates a temporary file that can later be renamed into place in `folder`. The umask applies to `mode`.
pub(crate) fn temp_file_in(folder: &Path, mode: u32) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(mode)).tempfile_in(folder)
}

/// Reads a text file of at most `limit` bytes. It is UTF-8, unless a byte order mark says otherwise.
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
