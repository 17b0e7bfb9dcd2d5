//! Turns the kernel's refusal of AF_XDP into its cause and its cure.

use std::fs;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::card::Card;
use super::users::XdpUser;
use crate::HostError;

/// The first that attaches a program by a link.
const OLDEST_KERNEL: (u32, u32) = (5, 9);
/// The first that lets a program without `CAP_PERFMON` find a packet's length.
const KERNEL_WITHOUT_PERFMON: (u32, u32) = (6, 6);

/// What was being done.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// With the memory that all of the interface's sockets lock.
    Socket {
        locked_bytes: usize,
    },
    Program,
    Attach,
    Bind,
}

/// What the cause of a refusal may lie in.
struct Facts {
    capabilities: CapabilitySet,
    kernel: Option<(u32, u32)>,
    lock_limit: Option<u64>,
    users: Vec<XdpUser>,
}

fn own_capabilities() -> CapabilitySet {
    capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective)
}

/// How much memory this process's user may lock, if that is limited.
pub(super) fn lock_limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current.filter(|_| !own_capabilities().contains(CapabilitySet::IPC_LOCK))
}

pub(super) fn refused(card: &Card, step: Step) -> impl Fn(Errno) -> HostError {
    move |cause| {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(|number| number.parse().ok());
        let facts = Facts {
            capabilities: own_capabilities(),
            kernel: numbers.next().flatten().zip(numbers.next().flatten()),
            lock_limit: lock_limit(),
            users: XdpUser::all(card.index),
        };
        HostError(format!("cannot use AF_XDP on {}: {}", card.name, facts.explain(&card.name, step, cause)))
    }
}

impl Facts {
    fn explain(&self, interface: &str, step: Step, cause: Errno) -> String {
        match (step, cause, self.kernel) {
            (Step::Attach | Step::Bind, Errno::BUSY | Errno::EXIST, _) => self.busy(interface),
            (_, _, Some((major, minor))) if (major, minor) < OLDEST_KERNEL => format!(
                "it needs Linux {}.{}, and this is {major}.{minor}; upgrade the kernel, or do without AF_XDP",
                OLDEST_KERNEL.0, OLDEST_KERNEL.1
            ),
            (_, Errno::PERM | Errno::ACCESS, _) => self.forbidden(),
            (Step::Socket { .. }, Errno::AFNOSUPPORT, _) | (Step::Program, Errno::NOSYS, _) => {
                "the kernel lacks it, or a sandbox hides it; use a kernel with CONFIG_XDP_SOCKETS, and under systemd \
                 add AF_XDP to RestrictAddressFamilies"
                    .into()
            }
            (Step::Socket { locked_bytes }, Errno::NOBUFS, _) => format!(
                "its buffers need {} KiB of locked memory, and all of this user's processes may lock {} together{}; \
                 raise that with `ulimit -l` or systemd's LimitMEMLOCK=, or grant CAP_IPC_LOCK",
                locked_bytes >> 10,
                self.lock_limit.map_or("too little".into(), |bytes| format!("{} KiB", bytes >> 10)),
                if self.lock_limit >= Some(locked_bytes as u64) { ", of which too much is in use" } else { "" }
            ),
            (Step::Socket { .. }, ..) => format!("its socket was refused: {cause}; check the host's free memory"),
            (Step::Program, ..) => format!("its program was refused: {cause}; check that the kernel has BPF for XDP"),
            (Step::Attach | Step::Bind, ..) => {
                format!("{cause}; check that it is up, and see `dmesg` for the driver's reason")
            }
        }
    }

    fn busy(&self, interface: &str) -> String {
        let users = self.users.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
        if self.users.is_empty() {
            format!(
                "it is busy, with another program's XDP program or AF_XDP socket, which `ip link show {interface}` or \
                 `ss --xdp -p` shows; stop that, or do without AF_XDP"
            )
        } else if self.users.iter().any(|user| user.receives) {
            format!(
                "it is busy, since {users} there, which takes every queue; to serve several subscribers, run one \
                 `tickcast gapfill --mirror --xdp` and give them --transport shm. A publisher needs another interface, \
                 or must do without AF_XDP"
            )
        } else {
            format!(
                "it is busy, since {users} there; a subscriber needs every queue, so on a publisher's host use \
                 --transport shm. A publisher needs a queue of its own, which `ethtool -L` can add"
            )
        }
    }

    fn forbidden(&self) -> String {
        let mut needed = vec![
            ("CAP_NET_RAW", CapabilitySet::NET_RAW),
            ("CAP_NET_ADMIN", CapabilitySet::NET_ADMIN),
            ("CAP_BPF", CapabilitySet::BPF),
        ];
        if self.kernel.is_some_and(|kernel| kernel < KERNEL_WITHOUT_PERFMON) {
            needed.push(("CAP_PERFMON", CapabilitySet::PERFMON));
        }
        let all: Vec<_> = needed.iter().map(|(name, _)| *name).collect();
        needed.retain(|(_, capability)| !self.capabilities.contains(*capability));
        if needed.is_empty() {
            return format!(
                "it is forbidden though this process has {}, which count for BPF only outside a user namespace and a \
                 seccomp filter; run it on the host, or in a container that is given them by root",
                all.join(", ")
            );
        }
        let program = std::env::current_exe().map_or("PROGRAM".into(), |path| path.display().to_string());
        format!(
            "this process lacks {}; run `sudo setcap {}+ep {program}`, or under systemd set AmbientCapabilities={}",
            needed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" and "),
            all.join(",").to_lowercase(),
            all.join(" ")
        )
    }
}

#[cfg(test)]
mod tests;
