//! What one process is to do. It travels as JSON, in an argument.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Which side a process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Role {
    Publisher,
    Subscriber,
    /// The member of a failover group that is killed.
    Active,
    /// The member that takes over.
    Standby,
    /// A third process, which competes with the two sides.
    Neighbour,
}

/// When messages are sent, and which are timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    /// So many a second, and each is timed.
    Timed(u64),
    /// So many a second, and about one in a thousand is timed, so that the clock does not limit the rate.
    Sampled(u64),
    /// As fast as they are delivered, and sampled likewise.
    Unpaced,
    /// Short runs, each with one datagram dropped. Only the message in that one is timed.
    Repair {
        /// Whether nothing follows the dropped datagram.
        tail: bool,
    },
    /// The same batches however late the sender is, so that runs can be compared byte for byte. Half-way there is a
    /// spike, and only the batch behind it is timed.
    Fanout {
        /// Messages a second.
        rate: u64,
        /// How many full datagrams the spike makes.
        spike: u32,
        /// How many subscribers there are.
        subscribers: u32,
    },
}

/// How live messages travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Transport {
    Multicast,
    Shm,
    Tcp,
}

/// The settings that all systems in a run share. Each uses those that apply to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    /// How long each run is measured.
    pub duration: Duration,
    /// A stop of the sender, half-way through.
    pub pause: Duration,
    /// How far an unpaced sender may get ahead of its subscriber, in messages. 0 means any distance.
    pub window: u64,
    /// How many topics the quotes are spread over.
    pub topics: u32,
    /// How many patterns the subscriber has. Between them they match every topic.
    pub patterns: u32,
    /// Whether the subscriber follows only the first topic, in place of those patterns.
    pub one_topic: bool,
    /// How many channels tickcast spreads the topics over. Every subscriber checks the order within each.
    pub channels: u32,
    /// Whether an unpaced sender flushes after each batch, or only when it has to wait.
    pub flush_batches: bool,
    /// How live messages travel.
    pub transport: Transport,
    /// Whether spare room in a datagram repeats the frame before.
    pub echo: bool,
    /// Whether segmentation and receive offload are used.
    pub offload: bool,
    /// Whether only each topic's order is kept.
    pub topic_order: bool,
}

impl Workload {
    /// The most topics, and the most patterns.
    pub const MAX_TOPICS: u32 = 400_000;
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            duration: Duration::from_millis(500),
            pause: Duration::ZERO,
            window: 32_768,
            topics: 1000,
            patterns: 1,
            one_topic: false,
            channels: 1,
            flush_batches: true,
            transport: Transport::Multicast,
            echo: true,
            offload: true,
            topic_order: false,
        }
    }
}

/// One process's part in one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The system's name, as in the report.
    pub system: String,
    /// Its side.
    pub role: Role,
    /// When messages are sent.
    pub pace: Pace,
    /// What is sent, and how.
    pub workload: Workload,
    /// The group. Its last byte is odd, for Aeron, which takes the next address too.
    pub group: SocketAddrV4,
    /// Where the publisher's side may listen for TCP.
    pub server: SocketAddrV4,
    /// The address of this side's interface.
    pub interface: Ipv4Addr,
    /// Directories that the run may make, in memory and on disk. They are removed afterwards.
    pub scratch: [PathBuf; 2],
    /// Whether both sides have one CPU between them, so that neither should spin.
    pub shares_cpu: bool,
    pub(crate) cpu: usize,
    /// A datagram to this address has the firewall drop what comes next to the group.
    pub(crate) trigger: SocketAddrV4,
    pub(crate) control_descriptor: i32,
}

impl Job {
    /// The messages that go first, to warm caches and sockets, and are not measured.
    pub(crate) fn warm_up(&self) -> u64 {
        match self.pace {
            Pace::Timed(rate) | Pace::Sampled(rate) => rate.div_ceil(20),
            Pace::Unpaced => 50_000,
            Pace::Repair { .. } | Pace::Fanout { .. } => 0,
        }
    }
}
