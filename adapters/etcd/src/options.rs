//! The settings, checked before anything is sent, and the HTTP agent that they make.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs::File, sync::Arc, time::Duration};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::CertifiedKey;
use tickcast_wire::Feed;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, http::Uri};

const MAX_MEMBERS: usize = 9;
const MAX_PREFIX_BYTES: usize = 250;
const MAX_PEM_BYTES: u64 = 4 << 20;

/// Where etcd is, and which of its keys are this feed's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EtcdOptions {
    /// The client URLs of 1 to 9 members of one cluster, like `http://198.18.0.9:2379`.
    pub endpoints: Vec<String>,
    /// What every key of the feed starts with. By default `/tickcast/` and the feed's first multicast group.
    pub prefix: String,
    /// How long a silent holder keeps its place: whole seconds, from 2 to 600; 3 by default.
    pub lease: Duration,
    /// A PEM file of the authorities that vouch for `https` members. By default the system's.
    pub ca_file: Option<PathBuf>,
    /// PEM files of this client's certificate and of its private key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
    /// A user of etcd, and the file with its password, which is read again for each new token.
    pub user: Option<(String, PathBuf)>,
}

impl EtcdOptions {
    /// The defaults for a feed.
    pub fn new(endpoints: impl IntoIterator<Item = impl Into<String>>, feed: &Feed) -> Self {
        let group = feed.channels.iter().flat_map(|channel| &channel.multicast).next();
        Self {
            endpoints: endpoints.into_iter().map(Into::into).collect(),
            // Without the scope of an IPv6 group, which differs from host to host.
            prefix: group.map_or("/tickcast".into(), |group| format!("/tickcast/{}:{}", group.ip(), group.port())),
            lease: Duration::from_secs(3),
            ca_file: None,
            identity_files: None,
            user: None,
        }
    }

    /// Gives each member's URL, with no path.
    pub(crate) fn check(&self) -> Result<Vec<String>, String> {
        let prefix = self.prefix.trim_end_matches('/');
        if !(1..=MAX_MEMBERS).contains(&self.endpoints.len()) {
            return Err(format!("name 1 to {MAX_MEMBERS} members of etcd, not {}", self.endpoints.len()));
        } else if !(1..=MAX_PREFIX_BYTES).contains(&prefix.len()) || prefix.contains(char::is_control) {
            return Err(format!("an etcd prefix is 1 to {MAX_PREFIX_BYTES} bytes of text, like /tickcast/equities"));
        } else if !(2..=600).contains(&self.lease.as_secs()) || self.lease.subsec_nanos() > 0 {
            return Err(format!("an etcd lease is whole seconds from 2s to 600s, not {:?}", self.lease));
        }
        let has_files = self.ca_file.is_some() || self.identity_files.is_some();
        self.endpoints.iter().map(|text| member(text.trim(), has_files)).collect()
    }

    pub(crate) fn agent(&self) -> Result<Agent, String> {
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but is a far lighter build than the other")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = match &self.ca_file {
            Some(path) => RootCerts::from(for_ureq(&certificates(path)?)),
            None => RootCerts::PlatformVerifier,
        };
        let mut identity = None;
        if let Some((chain_path, key_path)) = &self.identity_files {
            let (chain, pem) = (certificates(chain_path)?, read(key_path)?);
            let no_key = || format!("{} holds no unencrypted private key in PEM", key_path.display());
            let key = PrivateKey::from_pem(&pem).map_err(|_| no_key())?;
            identity = Some(ClientCert::new_with_certs(&for_ureq(&chain), key));
            // The key is checked now, rather than at each connection.
            CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(&pem).map_err(|_| no_key())?, &provider)
                .map_err(|cause| {
                    format!("{} is not the key of {}: {cause}", key_path.display(), chain_path.display())
                })?;
        }
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
        let config = Agent::config_builder().tls_config(tls.client_cert(identity).build());
        // Requests go only to the members that were named.
        let config = config.proxy(None).max_redirects(0).http_status_as_error(false);
        Ok(config.max_idle_connections(3 * MAX_MEMBERS).build().new_agent())
    }
}

fn member(text: &str, has_files: bool) -> Result<String, String> {
    if text.contains('@') {
        return Err("an etcd URL takes no user or password; give --etcd-user and --etcd-password-file".into());
    }
    let refusal = || format!("{text:?} is not an etcd URL like http://198.18.0.9:2379");
    let url: Uri = text.parse().map_err(|_| refusal())?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err(refusal());
    };
    let has_bad_port = url.port_u16().is_none() && authority.as_str() != authority.host();
    if authority.host().is_empty() || has_bad_port || url.path() != "/" || url.query().is_some() {
        return Err(refusal());
    } else if has_files && scheme == "http" {
        return Err(format!("certificates were given for etcd, but {text} would not use them; write https://"));
    }
    Ok(format!("{scheme}://{authority}"))
}

/// A password or PEM. A byte order mark would become part of the one, and hide the first item of the other.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| encoding_rs_io::DecodeReaderBytes::new(file).take(MAX_PEM_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| format!("{} holds no certificate in PEM", path.display()))
}

fn for_ureq(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

#[cfg(test)]
mod tests;
