//! Reads a case's `disk`: the files and symbolic links that its calls see.

use std::sync::Arc;

use taskgate_core::yaml::{Node, Problem};
use taskgate_core::{DeclaredFiles, Disk};

use super::syntax;

pub(super) fn read(node: &Node) -> Result<Arc<Disk>, Problem> {
    let section = syntax::DISK.read(node)?;
    let absolute = |node: &Node| match node.text()? {
        path if path.starts_with('/') => Ok(path.to_owned()),
        _ => Err(node.at.problem("expected an absolute path")),
    };
    let folder = absolute(section.require("folder")?)?;
    let in_folder = |path: &str| match path.starts_with('/') {
        true => path.to_owned(),
        false => format!("{}/{path}", folder.trim_end_matches('/')),
    };
    let files = section.list("files")?.iter().map(|node| node.text().map(in_folder));
    let links =
        section.map("links")?.iter().map(|(key, node)| Ok((in_folder(&key.name), node.text()?.to_owned())));
    let files = DeclaredFiles {
        files: files.collect::<Result<_, _>>()?,
        links: links.collect::<Result<_, Problem>>()?,
    };
    Ok(Arc::new(Disk::new(Arc::new(files), Some(folder), section.read("home", absolute)?)))
}
