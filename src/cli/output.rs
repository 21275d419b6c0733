//! Writes a command's output completely or not at all.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::store::DataFolder;

/// Collects the output in a temporary file until it is published. Dropping it leaves nothing behind.
pub(super) struct OutputFile {
    temp: NamedTempFile,
    destination: Destination,
}

enum Destination {
    Stdout,
    /// A device or a pipe, which must not be replaced.
    Stream(PathBuf),
    File(PathBuf),
}

impl OutputFile {
    /// A trace holds prompts and arguments, so only its owner can read it.
    pub(super) fn trace(path: Option<&Path>, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        protect_inputs(path, inputs, &["yaml", "yml"])?;
        Self::new(path, 0o600)
    }

    /// A page or a report is meant to be shared. It gets the permissions of the file that it replaces, or
    /// else the default ones.
    pub(super) fn document(path: Option<&Path>, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        protect_inputs(path, inputs, &["yaml", "yml", "jsonl"])?;
        Self::replacing(path)
    }

    /// Like [`Self::document`], for a caller that has already checked which files may be replaced.
    pub(super) fn replacing(path: Option<&Path>) -> anyhow::Result<Self> {
        let output = Self::new(path, 0o666)?;
        if let Destination::File(path) = &output.destination
            && let Ok(replaced) = path.metadata()
        {
            output.temp.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(output)
    }

    /// With no path, or `-`, the output goes to standard output. A path that cannot be written fails here.
    fn new(path: Option<&Path>, mode: u32) -> anyhow::Result<Self> {
        let destination = match path.filter(|path| *path != Path::new("-")) {
            None => Destination::Stdout,
            Some(path) if path.exists() && !path.is_file() => {
                ensure!(!path.is_dir(), "{}: this is a folder; name a file", path.display());
                Destination::Stream(path.to_owned())
            }
            // A symbolic link is kept, and its target is replaced.
            Some(path) => Destination::File(path.canonicalize().or_else(|_| std::path::absolute(path))?),
        };
        let temp = match &destination {
            Destination::File(path) => crate::files::temp_file_in(path.parent().unwrap_or(path), mode)
                .map_err(|error| anyhow!("{}: cannot be written: {}", path.display(), error.kind()))?,
            _ => NamedTempFile::new().context("a temporary file is needed")?,
        };
        Ok(Self { temp, destination })
    }

    pub(super) fn file(&mut self) -> &mut File {
        self.temp.as_file_mut()
    }

    /// Writes `text` and publishes it.
    pub(super) fn write(mut self, text: &str) -> anyhow::Result<()> {
        self.temp.write_all(text.as_bytes())?;
        self.publish()
    }

    pub(super) fn publish(mut self) -> anyhow::Result<()> {
        self.temp.rewind()?;
        match self.destination {
            Destination::Stdout => drop(io::copy(&mut self.temp, &mut io::stdout().lock())?),
            Destination::Stream(path) => drop(io::copy(&mut self.temp, &mut File::create(path)?)?),
            Destination::File(path) => {
                self.temp.as_file().sync_data()?;
                self.temp.persist(&path).with_context(|| path.display().to_string())?;
            }
        }
        Ok(())
    }
}

/// A typing mistake must not replace an input or a journal file. In `-o *.yaml`, the shell makes the first
/// input the output, so any existing file with one of these `extensions` is protected too.
fn protect_inputs(path: Option<&Path>, inputs: &[PathBuf], extensions: &[&str]) -> anyhow::Result<()> {
    let Some((path, Ok(existing))) = path.map(|path| (path, path.canonicalize())) else { return Ok(()) };
    let folder = existing.parent().filter(|_| DataFolder::owns(&existing));
    let mut inputs = inputs.iter().filter_map(|input| input.canonicalize().ok());
    let is_input = inputs.any(|input| input == existing || Some(&*input) == folder);
    let extension = existing.extension().unwrap_or_default();
    let looks_like_input = extensions.iter().any(|it| extension.eq_ignore_ascii_case(it));
    let is_protected = existing.is_file() && (is_input || looks_like_input);
    ensure!(!is_protected, "{}: the output would replace an input; name another file", path.display());
    Ok(())
}
