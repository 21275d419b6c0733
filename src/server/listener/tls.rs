//! A listener's certificate and private key, which can be replaced while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use arc_swap::ArcSwap;
use rustls::pki_types::pem::PemObject;
use rustls::{Error, ServerConfig};
use tokio_rustls::TlsAcceptor;

const MAX_PEM_BYTES: u64 = 4 << 20;

pub(crate) struct TlsCertificate {
    chain_path: PathBuf,
    key_path: PathBuf,
    /// The prefix of the two flags that name the files, such as `--tls`.
    flag: &'static str,
    config: ArcSwap<ServerConfig>,
}

impl TlsCertificate {
    pub(crate) fn load(chain_path: PathBuf, key_path: PathBuf, flag: &'static str) -> anyhow::Result<Self> {
        let config = ArcSwap::from_pointee(read_config(&chain_path, &key_path, flag)?);
        Ok(Self { chain_path, key_path, flag, config })
    }

    /// Reads the files again, for new connections. If they cannot be used, nothing changes.
    pub(crate) fn reload(&self) {
        match read_config(&self.chain_path, &self.key_path, self.flag) {
            Ok(config) => {
                self.config.store(Arc::new(config));
                tracing::info!("certificate reloaded ({}-cert)", self.flag);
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

fn read_config(chain_path: &Path, key_path: &Path, flag: &str) -> anyhow::Result<ServerConfig> {
    let chain = read_pem(chain_path, &format!("{flag}-cert"), "certificate")?;
    let key = read_pem(key_path, &format!("{flag}-key"), "private key without a passphrase")?.swap_remove(0);
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let chain_file = format!("{} ({flag}-cert)", chain_path.display());
    let key_file = format!("{} ({flag}-key)", key_path.display());
    let mut config = match builder.with_single_cert(chain, key) {
        Ok(config) => config,
        Err(Error::InconsistentKeys(_)) => {
            bail!("{key_file} is not the key of the first certificate in {chain_file}")
        }
        Err(error) => bail!("{chain_file} and {key_file} cannot be used: {error}"),
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Reads every item of one kind from a PEM file, and fails if there is none. Errors never quote the file.
pub(crate) fn read_pem<T: PemObject>(path: &Path, flag: &str, kind: &str) -> anyhow::Result<Vec<T>> {
    let file = format!("{} ({flag})", path.display());
    let text =
        crate::files::read_text(path, MAX_PEM_BYTES).context(format!("{file} cannot be read as PEM"))?;
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(items) if items.is_empty() => bail!("{file} holds no PEM {kind}"),
        Ok(items) => Ok(items),
        Err(_) => bail!("{file} holds no whole PEM {kind}: it is damaged or cut short"),
    }
}
