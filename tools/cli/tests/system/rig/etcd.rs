//! A real etcd cluster on the test's own loopback. Its members are killed when this is dropped.

use std::fs::{self, File};
use std::process::{Child, Command};

use super::{eventually, host};

pub(crate) struct Cluster {
    members: Vec<Child>,
    /// More arguments for every member.
    options: String,
}

impl Cluster {
    /// With etcd's default timing, and ready for requests.
    pub(crate) fn start(size: usize) -> Self {
        // A lone member has nobody to wait for, and so starts sooner.
        Self::start_with(size, if size == 1 { "--heartbeat-interval 10 --election-timeout 100" } else { "" })
    }

    pub(crate) fn start_with(size: usize, options: &str) -> Self {
        // In memory, so that a busy disk causes no election.
        host::mount_tmpfs("etcd", "1g");
        let peers: Vec<_> = (0..size).map(|member| format!("m{member}={}", peer_url(member))).collect();
        let options = format!("--initial-cluster {} {options}", peers.join(","));
        let cluster = Self { members: (0..size).map(|member| spawn(member, &options)).collect(), options };
        (0..size).for_each(await_ready);
        cluster
    }

    /// The client port of a member.
    pub(crate) fn port(member: usize) -> u16 {
        2379 + 10 * member as u16
    }

    pub(crate) fn url(member: usize) -> String {
        format!("http://127.0.0.1:{}", Self::port(member))
    }

    /// The value for `--etcd`.
    pub(crate) fn urls(&self) -> String {
        (0..self.members.len()).map(Self::url).collect::<Vec<_>>().join(",")
    }

    /// Runs `etcdctl` on the cluster, and gives its output.
    #[track_caller]
    pub(crate) fn control(&self, arguments: &str) -> String {
        host::tool(&format!("etcdctl --endpoints {} {arguments}", self.urls()))
    }

    /// The member that leads etcd itself. All must be running.
    pub(crate) fn leader(&self) -> usize {
        let status = self.control("endpoint status");
        status.lines().position(|line| line.split(", ").nth(4) == Some("true")).expect(&status)
    }

    /// Whether every member answers through a majority.
    pub(crate) fn is_healthy(&self) -> bool {
        let output = Command::new("etcdctl").args(["--endpoints", &self.urls(), "endpoint", "health"]).output();
        output.unwrap().status.success()
    }

    pub(crate) fn kill(&mut self, member: usize) {
        self.members[member].kill().unwrap();
        assert_eq!(self.members[member].wait().unwrap().code(), None, "etcd had exited");
    }

    /// Starts a killed member again, with its data.
    pub(crate) fn restart(&mut self, member: usize) {
        self.members[member] = spawn(member, &self.options);
        await_ready(member);
    }

    /// SIGSTOP makes a member hang, and SIGCONT lets it go on.
    pub(crate) fn signal(&self, member: usize, signal: i32) {
        host::signal(&self.members[member], signal);
    }
}

fn peer_url(member: usize) -> String {
    format!("http://127.0.0.1:{}", Cluster::port(member) + 1)
}

fn spawn(member: usize, options: &str) -> Child {
    let scheme = if options.contains("--cert-file") { "https" } else { "http" };
    let (client, peer) = (Cluster::url(member).replace("http", scheme), peer_url(member));
    let arguments = format!(
        "--name m{member} --data-dir etcd/m{member} --listen-client-urls {client} --advertise-client-urls {client} \
         --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} {options}"
    );
    let mut command = Command::new("etcd");
    command.args(arguments.split_whitespace()).stderr(File::create(format!("etcd-{member}.log")).unwrap());
    host::die_with_parent(&mut command);
    command.spawn().unwrap_or_else(|cause| panic!("this test needs etcd: {cause}"))
}

fn await_ready(member: usize) {
    let log = format!("etcd-{member}.log");
    eventually("etcd serves", || {
        let log = fs::read_to_string(&log).unwrap();
        ["client requests on", "serving client traffic"].iter().any(|words| log.contains(words))
    });
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for member in &mut self.members {
            let _ = member.kill();
            let _ = member.wait();
        }
    }
}
