//! A key and a certificate that last for one run. The publisher makes them before its subscriber starts.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;
use tickcast_host::random;
use tickcast_station::Feed;

use crate::harness::{Job, Role};

/// The certificate is its own authority, and serves both sides.
pub(super) fn protect(feed: &mut Feed, job: &Job) -> Result<()> {
    let folder = &job.scratch[0];
    feed.key_files = vec![folder.join("feed.key")];
    feed.tls_dir = Some(folder.clone());
    if job.role == Role::Publisher {
        let made = rcgen::generate_simple_self_signed([job.server.ip().to_string()])?;
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let shared = format!("{:064x}", random());
        fs::create_dir_all(folder)?;
        let files = [("ca.crt", &certificate), ("tls.crt", &certificate), ("tls.key", &key), ("feed.key", &shared)];
        for (name, text) in files {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(folder.join(name))?;
            file.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}
