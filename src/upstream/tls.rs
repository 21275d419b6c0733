//! TLS for connections to an upstream.

use std::io;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

#[derive(Clone)]
pub(super) struct TlsClient {
    connector: TlsConnector,
    server: ServerName<'static>,
}

impl TlsClient {
    /// Without `authorities`, the system's are trusted. `identity` is a client certificate's chain and key.
    pub(super) fn new(
        host: &str,
        authorities: Option<&[CertificateDer<'static>]>,
        identity: Option<&(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
    ) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            authorities.map_or_else(|| rustls_native_certs::load_native_certs().certs, <[_]>::to_vec),
        );
        if roots.is_empty() {
            return Err("no usable CA certificate was found, in `ca_file` or else on the system".into());
        }
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = builder.with_root_certificates(roots);
        let config = match identity {
            Some((chain, key)) => {
                builder.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(|error| {
                    format!("`client_cert` and `client_key` cannot be used together: {error}")
                })?
            }
            None => builder.with_no_client_auth(),
        };
        let server = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .map_err(|_| "its host is not a TLS server name")?;
        Ok(Self { connector: Arc::new(config).into(), server })
    }

    pub(super) async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> io::Result<TlsStream<S>> {
        self.connector.connect(self.server.clone(), stream).await
    }
}
