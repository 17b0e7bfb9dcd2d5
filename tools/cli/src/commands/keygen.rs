//! `tickcast keygen`: the shared key, an authority, and its certificates. It only ever makes new files, readable by their
//! owner alone, and a run that fails leaves none of them.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytes;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use tickcast_trust::Tls;

use crate::exit::Outcome;
use crate::log::say;

const DAY: Duration = Duration::from_secs(86_400);
const DEFAULT_DAYS: u32 = 1825;

/// Makes the shared key and the TLS certificates that restrict who can use a feed
///
/// A first run makes DIR/feed.key, DIR/server, DIR/client and DIR/authority. Later runs add one thing each. Nothing is
/// ever overwritten.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tickcast keygen keys --host 10.0.0.5
  tickcast publish --synthetic --key-file keys/feed.key --tls-dir keys/server
  tickcast subscribe --key-file keys/feed.key --tls-dir keys/client
  tickcast keygen keys --client risk")]
pub(crate) struct Args {
    /// Where they are kept
    dir: PathBuf,
    /// A name or address by which clients reach the server; may be repeated [default: all of this host's]
    #[arg(long, value_name = "NAME|ADDRESS", value_delimiter = ',', value_parser = host, conflicts_with_all = ["client", "operator", "key"])]
    host: Vec<String>,
    /// How long a certificate is valid
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DAYS, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: u32,
    /// Issue another client certificate, in DIR/NAME
    #[arg(long, value_name = "NAME", value_parser = name, group = "further")]
    client: Option<String>,
    /// Issue a client certificate that may also reset and delete groups, in DIR/NAME
    #[arg(long, value_name = "NAME", value_parser = name, group = "further")]
    operator: Option<String>,
    /// Issue another server certificate, in DIR/NAME
    #[arg(long, value_name = "NAME", value_parser = name, group = "further")]
    server: Option<String>,
    /// Make another shared key, DIR/NAME.key
    #[arg(long, value_name = "NAME", value_parser = name, group = "further")]
    key: Option<String>,
}

/// Paths within the directory, and what each is to hold.
type Files = Vec<(String, String)>;

fn is_word(text: &str, longest: usize) -> bool {
    text.len() <= longest
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
}

fn name(text: &str) -> Result<String, &'static str> {
    let cure = "give up to 64 letters, digits, - _ and ., starting with a letter or digit";
    is_word(text, 64).then(|| text.into()).ok_or(cure)
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_host = is_word(text, 253) || text.parse::<std::net::IpAddr>().is_ok();
    is_host.then(|| text.into()).ok_or("give a host's name or IP address, with no port")
}

fn own_hosts() -> Result<Vec<String>> {
    let interfaces =
        tickcast_host::Interface::addresses().context("cannot list this host's addresses; name them with --host")?;
    let name = fs::read_to_string("/proc/sys/kernel/hostname").ok().and_then(|name| host(name.trim()).ok());
    let mut hosts: Vec<_> = ["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(name).collect();
    hosts.extend(interfaces.iter().map(|(_, address)| address.to_string()));
    hosts.sort_unstable();
    hosts.dedup();
    Ok(hosts)
}

impl Args {
    pub(crate) fn run(self) -> Result<Outcome> {
        let (dir, days) = (&self.dir, self.days);
        let hosts = if self.host.is_empty() { own_hosts()? } else { self.host };
        let for_whom = |whom: &str| format!("for {whom}, valid for {days} days (--tls-dir)");
        let server = format!("a server at {}", hosts.join(", "));
        let certificate = match (self.client, self.operator, self.server) {
            (Some(name), ..) => Some((name, Vec::new(), "a client")),
            (_, Some(name), _) => Some((name, vec![Tls::OPERATOR_NAME.into()], "an operator")),
            (.., name) => name.map(|name| (name, hosts.clone(), &*server)),
        };
        let made = if let Some(name) = self.key {
            write(dir, &[shared_key(&name)?])?;
            vec![(format!("{name}.key"), "a shared key (--key-file)".into())]
        } else if let Some((name, hosts, whom)) = certificate {
            write(dir, &Authority::read(dir)?.issue(&name, &hosts, days)?)?;
            vec![(name, for_whom(whom))]
        } else {
            first_set_up(dir, &hosts, days)?;
            vec![
                ("feed.key".into(), "the shared key, for the publisher and every subscriber (--key-file)".into()),
                ("server".into(), for_whom(&server)),
                ("client".into(), for_whom("a client")),
                ("authority".into(), "issues further certificates; copy it to no other host".into()),
            ]
        };
        made.iter().for_each(|(name, purpose)| say(format_args!("made {}: {purpose}", dir.join(name).display())));
        Ok(Outcome::Done)
    }
}

fn first_set_up(dir: &Path, hosts: &[String], days: u32) -> Result<()> {
    let key = KeyPair::generate()?;
    let authority = Authority { certificate: Authority::params(&key).self_signed(&key)?.pem(), key };
    let own = vec![
        shared_key("feed")?,
        ("authority/ca.crt".into(), authority.certificate.clone()),
        ("authority/ca.key".into(), authority.key.serialize_pem()),
    ];
    write(dir, &[own, authority.issue("server", hosts, days)?, authority.issue("client", &[], days)?].concat())
}

fn shared_key(name: &str) -> Result<(String, String)> {
    let mut secret = [0; 32];
    File::open("/dev/urandom").and_then(|mut it| it.read_exact(&mut secret)).context("cannot read /dev/urandom")?;
    Ok((format!("{name}.key"), secret.map(|byte| format!("{byte:02x}")).concat() + "\n"))
}

struct Authority {
    certificate: String,
    key: KeyPair,
}

impl Authority {
    /// Its name comes from its key, so it differs from any other's, and a later run need not parse its certificate.
    fn params(key: &KeyPair) -> CertificateParams {
        let id: String = key.public_key_raw().iter().rev().take(8).map(|byte| format!("{byte:02x}")).collect();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("tickcast authority {id}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    fn read(dir: &Path) -> Result<Self> {
        let read =
            |name| std::io::read_to_string(DecodeReaderBytes::new(fs::File::open(dir.join("authority").join(name))?));
        // The parser's own error may quote the key.
        let read_key = || KeyPair::from_pem(&read("ca.key")?).ok().context("ca.key is not a private key");
        let load = || anyhow::Ok(Self { certificate: read("ca.crt")?, key: read_key()? });
        let cure = "name the directory of a first `tickcast keygen`";
        load().map_err(|cause| anyhow::anyhow!("cannot use the authority in {dir:?}: {cause}; {cure}"))
    }

    /// With hosts it issues a server's certificate. That also works as a client's, because a mirror is both.
    fn issue(&self, name: &str, hosts: &[String], days: u32) -> Result<Files> {
        let (mut params, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, name);
        let serves = hosts.iter().any(|host| host != Tls::OPERATOR_NAME);
        params.extended_key_usages = if serves { vec![ServerAuth, ClientAuth] } else { vec![ClientAuth] };
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        // From yesterday, for a host whose clock is behind.
        let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed()?;
        (params.not_before, params.not_after) = (now - DAY, now + DAY * days);
        let certificate = params.signed_by(&key, &Issuer::new(Self::params(&self.key), &self.key))?;
        let files =
            [("ca.crt", self.certificate.clone()), ("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem())];
        Ok(files.map(|(file, text)| (format!("{name}/{file}"), text)).into())
    }
}

fn write(dir: &Path, files: &[(String, String)]) -> Result<()> {
    let mut tops = files.iter().filter_map(|(name, _)| name.split('/').next()).map(|top| dir.join(top));
    if let Some(taken) = tops.find(|top| top.symlink_metadata().is_ok()) {
        bail!(
            "{taken:?} exists, and is never overwritten; choose another directory, or add to this one under a new name \
             with --client, --operator, --server or --key"
        );
    }
    let mut made = Vec::new();
    let written = files.iter().try_for_each(|(name, text)| {
        let path = dir.join(name);
        let mut create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(dir))?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            made.push(path.clone());
            file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
        };
        create().with_context(|| format!("cannot write {path:?}"))
    });
    for path in made.iter().filter(|_| written.is_err()) {
        let _ = fs::remove_file(path);
        let _ = path.parent().filter(|&parent| parent != dir).map(fs::remove_dir);
    }
    written
}
