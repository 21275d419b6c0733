//! Output that appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

use crate::store::DataFolder;

/// Gathers in a temporary file. Dropping it leaves nothing behind.
pub(super) struct Output {
    draft: NamedTempFile,
    to: Destination,
}

enum Destination {
    Stdout,
    /// A device or a pipe, which must not be replaced.
    Stream(PathBuf),
    File(PathBuf),
}

impl Output {
    /// A trace holds prompts and arguments, so only its owner can read it.
    pub(super) fn trace(path: Option<&Path>, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        spare(path, inputs, &["yaml", "yml"])?;
        Self::new(path, 0o600)
    }

    /// A page or a report is for others: the umask sets its permissions, or the file that it replaces.
    pub(super) fn document(path: Option<&Path>, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        spare(path, inputs, &["yaml", "yml", "jsonl"])?;
        Self::shared(path)
    }

    /// As [`Self::document`], for a caller that has itself decided what may be replaced.
    pub(super) fn shared(path: Option<&Path>) -> anyhow::Result<Self> {
        let output = Self::new(path, 0o666)?;
        if let Destination::File(path) = &output.to
            && let Ok(replaced) = path.metadata()
        {
            output.draft.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(output)
    }

    /// With no path, or `-`, it goes to standard output. A path that cannot be written fails now.
    fn new(path: Option<&Path>, mode: u32) -> anyhow::Result<Self> {
        let to = match path.filter(|path| *path != Path::new("-")) {
            None => Destination::Stdout,
            Some(path) if path.exists() && !path.is_file() => {
                ensure!(!path.is_dir(), "{}: this is a folder; name a file", path.display());
                Destination::Stream(path.to_owned())
            }
            // A link stays, and what it points to is replaced.
            Some(path) => Destination::File(path.canonicalize().or_else(|_| std::path::absolute(path))?),
        };
        let draft = match &to {
            Destination::File(path) => tempfile::Builder::new()
                .permissions(Permissions::from_mode(mode))
                .tempfile_in(path.parent().unwrap_or(path))
                .map_err(|error| {
                    anyhow::anyhow!("{}: cannot be written: {}", path.display(), error.kind())
                })?,
            _ => NamedTempFile::new().context("a temporary file is needed")?,
        };
        Ok(Self { draft, to })
    }

    pub(super) fn draft(&mut self) -> &mut File {
        self.draft.as_file_mut()
    }

    /// Publishes a finished text.
    pub(super) fn write(mut self, text: &str) -> anyhow::Result<()> {
        self.draft.write_all(text.as_bytes())?;
        self.publish()
    }

    pub(super) fn publish(mut self) -> anyhow::Result<()> {
        self.draft.rewind()?;
        match self.to {
            Destination::Stdout => drop(io::copy(&mut self.draft, &mut io::stdout().lock())?),
            Destination::Stream(path) => drop(io::copy(&mut self.draft, &mut File::create(path)?)?),
            Destination::File(path) => {
                self.draft.as_file().sync_data()?;
                self.draft.persist(&path).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}

/// A slip on the command line must not replace an input or a file of a journal. A glob after the flag
/// gives it the first policy or trace, so a file with one of these `extensions` is spared too.
fn spare(path: Option<&Path>, inputs: &[PathBuf], extensions: &[&str]) -> anyhow::Result<()> {
    let Some((path, Ok(existing))) = path.map(|path| (path, path.canonicalize())) else { return Ok(()) };
    let is_input = inputs
        .iter()
        .filter_map(|input| input.canonicalize().ok())
        .any(|input| input == existing || Some(&*input) == existing.parent() && DataFolder::owns(&existing));
    let extension = existing.extension().unwrap_or_default();
    ensure!(
        !existing.is_file() || !is_input && !extensions.iter().any(|it| extension.eq_ignore_ascii_case(it)),
        "{}: the output would replace an input; name another file",
        path.display()
    );
    Ok(())
}
