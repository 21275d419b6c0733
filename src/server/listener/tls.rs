//! A listener's certificate and key, which can be replaced while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use arc_swap::ArcSwap;
use rustls::pki_types::pem::PemObject;
use rustls::{Error, ServerConfig};
use tokio_rustls::TlsAcceptor;

const MAX_FILE: u64 = 4 << 20;

pub(crate) struct Identity {
    files: Files,
    config: ArcSwap<ServerConfig>,
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
    /// What the two flags start with, such as `--tls`.
    flag: &'static str,
}

impl Identity {
    pub(crate) fn load(certificate: PathBuf, key: PathBuf, flag: &'static str) -> anyhow::Result<Self> {
        let files = Files { certificate, key, flag };
        Ok(Self { config: ArcSwap::from_pointee(files.config()?), files })
    }

    /// New connections get the files as they are now. Bad ones change nothing.
    pub(crate) fn reload(&self) {
        match self.files.config() {
            Ok(config) => {
                self.config.store(Arc::new(config));
                tracing::info!("certificate reloaded ({}-cert)", self.files.flag);
            }
            Err(error) => {
                tracing::error!("the certificate was not reloaded, and the old one stays in use: {error:#}")
            }
        }
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.config.load_full().into()
    }
}

impl Files {
    fn config(&self) -> anyhow::Result<ServerConfig> {
        let (certificate_flag, key_flag) = (format!("{}-cert", self.flag), format!("{}-key", self.flag));
        let chain = read_pem(&self.certificate, &certificate_flag, "certificate")?;
        let key = read_pem(&self.key, &key_flag, "private key without a passphrase")?.swap_remove(0);
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth();
        let certificate = format!("{} ({certificate_flag})", self.certificate.display());
        let key_file = format!("{} ({key_flag})", self.key.display());
        let mut config = match builder.with_single_cert(chain, key) {
            Ok(config) => config,
            Err(Error::InconsistentKeys(_)) => {
                bail!("{key_file} is not the key of the first certificate in {certificate}")
            }
            Err(error) => bail!("{certificate} and {key_file} cannot be used: {error}"),
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }
}

/// Every item of one kind in a PEM file, and at least one. No error repeats the file's text.
pub(crate) fn read_pem<T: PemObject>(path: &Path, flag: &str, what: &str) -> anyhow::Result<Vec<T>> {
    let file = format!("{} ({flag})", path.display());
    let text =
        crate::files::read_text(path, MAX_FILE).with_context(|| format!("{file} cannot be read as PEM"))?;
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => bail!("{file} holds no PEM {what}"),
        Ok(found) => Ok(found),
        Err(_) => bail!("{file} holds no whole PEM {what}: it is damaged or cut short"),
    }
}
