//! A real S3 server on the test's own loopback, behind a relay that can stop an upload half way.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use super::{Process, eventually, host, tcp};

pub(crate) const ADDRESS: &str = "127.0.0.1:9000";
const SERVER: &str = "127.0.0.1:8333";
pub(crate) const KEY: &str = "test-key-id";
pub(crate) const SECRET: &str = "test-secret";

/// A `tickcast` that knows only of the S3 at [`ADDRESS`].
pub(crate) fn client(secret: &str, arguments: &str) -> Process {
    let endpoint = format!("http://{ADDRESS}");
    let variables = [("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", secret), ("AWS_ENDPOINT_URL", &endpoint)];
    Process::start_with_only(&variables, arguments)
}

/// SeaweedFS, with the bucket `feeds`. It is killed when this is dropped.
pub(crate) struct Seaweed(Child);

impl Seaweed {
    /// With the data of any earlier one.
    pub(crate) fn start() -> Self {
        fs::create_dir_all("seaweed/data").unwrap();
        let options = "server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false \
                       -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0 -s3 -s3.port.iceberg=0";
        let log = File::options().create(true).append(true).open("seaweed/log").unwrap();
        let mut command = Command::new("weed");
        command.args(options.split_whitespace()).current_dir("seaweed").stdout(log.try_clone().unwrap()).stderr(log);
        command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
        host::die_with_parent(&mut command);
        let server = Self(command.spawn().expect("this test needs SeaweedFS's weed"));
        eventually("the S3 server listens", || TcpStream::connect(SERVER).is_ok());
        // A bucket is a folder of the filer, which needs no signature.
        let answer = tcp::exchange(8888, b"POST /buckets/feeds/ HTTP/1.0\r\nContent-Length: 0\r\n\r\n");
        assert!(!answer.is_empty(), "the filer did not answer");
        server
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
        if thread::panicking() {
            let log = fs::read_to_string("seaweed/log").unwrap_or_default();
            log.lines().rev().take(20).for_each(|line| eprintln!("weed: {line}"));
        }
    }
}

/// Carries [`ADDRESS`] to the server, but no more bytes towards it than it is allowed.
#[derive(Clone)]
pub(crate) struct Relay(Arc<AtomicU64>);

impl Relay {
    pub(crate) fn allowing(bytes: u64) -> Self {
        let relay = Self(Arc::new(bytes.into()));
        let shared = relay.clone();
        tcp::relay(ADDRESS, SERVER, move |client, server| _ = shared.carry(client, server));
        relay
    }

    pub(crate) fn allow(&self, bytes: u64) {
        self.0.store(bytes, SeqCst);
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.0.load(SeqCst) == 0
    }

    fn carry(&self, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        let relay = self.clone();
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = client.read(&mut buffer) {
                let _ = relay.0.fetch_update(SeqCst, SeqCst, |left| Some(left.saturating_sub(count as u64)));
                while relay.is_holding() {
                    thread::sleep(std::time::Duration::from_millis(10));
                }
                if server.write_all(&buffer[..count]).is_err() {
                    break;
                }
            }
            [server, client].map(|end| end.shutdown(Shutdown::Both))
        });
        Ok(())
    }
}
