//! A disk that is described and not read, as in a policy's test cases.

use indexmap::IndexMap;

use super::{FileSystem, Unreadable};

/// All the paths here are absolute. A folder exists if something is in it.
#[derive(Clone, Default)]
pub struct DeclaredFiles {
    pub files: Vec<String>,
    /// Each symbolic link, with what it points to.
    pub links: IndexMap<String, String>,
}

impl FileSystem for DeclaredFiles {
    fn link_target(&self, path: &str) -> Result<Option<String>, Unreadable> {
        Ok(self.links.get(path).cloned())
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>, Unreadable> {
        let start = format!("{}/", folder.trim_end_matches('/'));
        let below = self.files.iter().chain(self.links.keys()).filter_map(|path| path.strip_prefix(&start));
        let mut names: Vec<_> = below.filter_map(|rest| rest.split('/').next()).map(str::to_owned).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}
