//! Finds the files that a patch in Codex's format changes.

/// A line that names a file starts with one of these, perhaps after spaces.
const FILE_HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
const OTHER_HEADERS: [&str; 3] = ["*** Begin Patch", "*** End Patch", "*** End of File"];

/// Returns `None` if the text is no such patch, names no file, or has a header that is not known.
pub fn patched_paths(patch: &str) -> Option<Vec<&str>> {
    let mut paths = Vec::new();
    for line in patch.trim_start().strip_prefix("*** Begin Patch")?.lines() {
        let header = line.trim();
        match FILE_HEADERS.iter().find_map(|start| header.strip_prefix(start)) {
            // With more spaces around it, the path might be either of two.
            Some(rest) => {
                paths.push(rest.strip_prefix(' ').filter(|it| it.trim() == *it && !it.starts_with('~'))?)
            }
            None if line.starts_with("***") && !OTHER_HEADERS.contains(&header) => return None,
            None => {}
        }
    }
    Some(paths).filter(|paths| !paths.is_empty())
}
