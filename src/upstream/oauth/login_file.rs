//! The file that holds a person's login to one MCP server. Only its owner can read it, and many processes may share it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::Digest;
use tokio::task::spawn_blocking;
use url::Url;

use super::grants::{TokenClient, Tokens};
use crate::files::{read_text, temp_file_in};

const VERSION: u64 = 1;
const MAX_FILE: u64 = 4 << 20;
/// This is longer than another process can take to renew the tokens.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Login {
    version: u64,
    #[serde(flatten)]
    pub(super) source: TokenClient,
    #[serde(flatten)]
    pub(super) tokens: Tokens,
}

#[derive(Clone)]
pub(crate) struct LoginFile {
    pub(crate) path: PathBuf,
}

/// The sole right to write a login file, among all processes, until this is dropped.
pub(super) struct LoginLock {
    file: LoginFile,
    _locked: File,
}

impl Login {
    pub(super) fn new(source: TokenClient, tokens: Tokens) -> Self {
        Self { version: VERSION, source, tokens }
    }

    /// A parser's own message could repeat a token, so none is passed on.
    fn parse(text: &str) -> anyhow::Result<Self> {
        let value: Value = serde_json::from_str(text).unwrap_or_default();
        let version = value.get("version").and_then(Value::as_u64);
        ensure!(version.is_none_or(|it| it == VERSION), "another version of taskgate wrote this login");
        Self::deserialize(value).ok().context("this is not a login")
    }
}

impl LoginFile {
    /// The file is named after the server's whole URL, so a token is never sent to another. Returns `None` if there is
    /// no folder for logins.
    pub(crate) fn of(server: &Url, account: Option<&str>) -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let state =
            || variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        // This is outside every data folder, because people copy and share those.
        let folder = variable("TASKGATE_LOGINS").or_else(|| Some(state()?.join("taskgate-logins")))?;
        Some(Self::in_folder(&folder, server, account))
    }

    fn in_folder(folder: &Path, server: &Url, account: Option<&str>) -> Self {
        let name = Digest::of(format!("{server} {}", account.unwrap_or_default()));
        Self { path: folder.join(format!("{}.json", const_hex::encode(name.start()))) }
    }

    /// Returns `None` if nobody has logged in.
    pub(super) async fn read(&self) -> anyhow::Result<Option<Login>> {
        let path = self.path.clone();
        let login = match spawn_blocking(move || read_text(&path, MAX_FILE)).await? {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(anyhow::Error::from).and_then(|text| Login::parse(&text)),
        };
        login.map(Some).with_context(|| self.path.display().to_string())
    }

    /// This fails if the folder cannot be written, so it comes before any token is used up.
    pub(super) async fn lock(&self) -> anyhow::Result<LoginLock> {
        let file = self.clone();
        let lock = spawn_blocking(move || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(file.folder())?;
            let path = file.path.with_extension("lock");
            let locked = File::options().create(true).append(true).mode(0o600).open(path)?;
            let started = Instant::now();
            loop {
                match locked.try_lock() {
                    Ok(()) => return Ok(LoginLock { file, _locked: locked }),
                    Err(TryLockError::WouldBlock) if started.elapsed() < MAX_LOCK_WAIT => {}
                    Err(error) => bail!(error),
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        lock.await?.with_context(|| format!("{} cannot be locked for writing", self.path.display()))
    }

    /// The lock keeps a renewal that is under way from writing the file again.
    pub(crate) async fn remove(self) -> anyhow::Result<()> {
        let _lock = self.lock().await?;
        fs::remove_file(&self.path).with_context(|| self.path.display().to_string())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl LoginLock {
    /// Replaces the file in one step, so a reader needs no lock.
    pub(super) async fn write(self, login: &Login) -> anyhow::Result<()> {
        let (text, path) = (serde_json::to_string_pretty(login)?, self.file.path.clone());
        let written = spawn_blocking(move || {
            let lock = self;
            let mut temp = temp_file_in(lock.file.folder(), 0o600)?;
            writeln!(temp, "{text}")?;
            temp.as_file().sync_all()?;
            temp.persist(&lock.file.path)?;
            File::open(lock.file.folder())?.sync_all()
        });
        written.await?.with_context(|| format!("{} cannot be written", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_login_of_version_1_is_found_read_and_written_the_same() {
        let (fixtures, copy) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logins"),
            tempfile::tempdir().unwrap(),
        );
        let server = Url::parse("https://notes.example/mcp").unwrap();
        let [stored, written] =
            [&fixtures, copy.path()].map(|folder| LoginFile::in_folder(folder, &server, None));
        let login = stored.read().await.unwrap().unwrap();
        assert_eq!(login.tokens.refresh_token.as_deref(), Some("example-refresh-token"));
        written.lock().await.unwrap().write(&login).await.unwrap();
        assert_eq!(fs::read_to_string(written.path).unwrap(), fs::read_to_string(stored.path).unwrap());
        assert!(LoginFile::in_folder(&fixtures, &server, Some("other")).read().await.unwrap().is_none());
    }

    #[test]
    fn a_file_that_cannot_be_used_is_not_quoted() {
        for (text, why) in [
            (r#"{"version": 2, "access_token": "secret"}"#, "another version of taskgate wrote this login"),
            (r#"{"version": 1, "renew_at": "secret"}"#, "this is not a login"),
            ("secret", "this is not a login"),
        ] {
            assert_eq!(format!("{:#}", Login::parse(text).err().unwrap()), why);
        }
    }
}
