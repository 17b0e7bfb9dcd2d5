//! The options of a publisher, of its archive and of its gap-fill server.

use std::path::PathBuf;
use std::time::Duration;

use tickcast_station::{ArchiveOptions, Builder, Limits, Linger};

use crate::spec::{Spec, Value};
use crate::table::options;
use crate::units::{self, count, size_within};

options! {
    /// How a publisher logs and sends.
    PublisherArgs under None;

    /// Keep the session, the archive and groups' offsets here [default: nothing outlives the process]
    dir: Option<PathBuf> = Spec::text("DIR").named("directory"), Value::path;
    /// Each channel's ring, from 64KiB [default: 64MiB, or less if /dev/shm is small]
    ring_size: Option<u64> = Spec::text("SIZE").named("ring_bytes"), units::ring_size;
    /// Leave repairs and the archive to `tickcast gapfill`
    no_gapfill: bool = Spec::switch().named("serve_gapfill");
    /// How long to stay for repairs after the last event [default: until subscribers have all, or have stalled]
    linger: Option<Linger> = Spec::duration("DURATION|forever"), units::linger;
    /// Pin to this CPU, spin while idle, and answer repairs from the same loop
    core: Option<usize> = Spec::text("N"), units::cpu;
    /// Do not repeat the previous frame in a datagram's spare room
    no_echo: bool = Spec::switch();
    /// Do not use segmentation offload
    no_udp_offload: bool = Spec::switch();
    /// Send by AF_XDP, in place of the kernel's UDP; subscribers on this host then need --transport shm
    xdp: bool = Spec::switch();
    /// Send no multicast; subscribers use --transport shm or tcp
    no_multicast: bool = Spec::switch().named("send_multicast");
}

impl PublisherArgs {
    /// Passes on all but `linger`, which is for the end of the stream.
    pub fn configure<T>(&self, mut builder: Builder<T>) -> Builder<T> {
        builder = self.dir.iter().fold(builder, Builder::directory);
        builder = self.ring_size.into_iter().fold(builder, Builder::ring_bytes);
        builder = self.core.into_iter().fold(builder, Builder::pin_to_core);
        builder
            .gapfill(!self.no_gapfill)
            .echo(!self.no_echo)
            .udp_offload(!self.no_udp_offload)
            .xdp(self.xdp)
            .multicast(!self.no_multicast)
    }
}

options! {
    /// How much the archive keeps, and how soon it is durable. A command that takes these must have a `dir` too.
    ArchiveArgs under Some("Archive");

    /// Remove the oldest segments while the archive is larger than this [default: keep everything]
    retain_size: Option<u64> = Spec::text("SIZE").named("retain_bytes").needs("dir"), retained_size;
    /// Remove segments that were last written longer ago than this [default: keep everything]
    retain_age: Option<Duration> = Spec::duration("DURATION").needs("dir"), units::duration;
    /// How often the archive is synced: about what a power loss can take [default: 1s]
    sync_interval: Option<Duration> = Spec::duration("DURATION").needs("dir"), units::duration;
    /// The size at which a segment file ends, from 64KiB to 4GiB [default: 128MiB]
    segment_size: Option<u64> = Spec::text("SIZE").named("segment_bytes").needs("dir"), segment_size;
    /// How many last values, one for each topic and kind, a channel keeps in memory for snapshots [default: 8000000]
    snapshot_values: Option<usize> = Spec::text("N"), |text: &str| count(text, ArchiveOptions::SNAPSHOT_VALUES);
}

/// A small bare number is more likely a forgotten unit than a wish to delete everything.
fn retained_size(text: &str) -> Result<u64, String> {
    size_within(text, ArchiveOptions::MIN_SEGMENT_BYTES..=u64::MAX, "give at least 64KiB")
}

fn segment_size(text: &str) -> Result<u64, String> {
    size_within(text, ArchiveOptions::MIN_SEGMENT_BYTES..=ArchiveOptions::MAX_SEGMENT_BYTES, "give 64KiB to 4GiB")
}

impl ArchiveArgs {
    /// The library's defaults, with these in their place.
    pub fn options(&self) -> ArchiveOptions {
        let mut options = ArchiveOptions::default();
        options.retain_bytes = self.retain_size;
        options.retain_age = self.retain_age;
        options.sync_interval = self.sync_interval.unwrap_or(options.sync_interval);
        options.segment_bytes = self.segment_size.unwrap_or(options.segment_bytes);
        options.snapshot_values = self.snapshot_values.unwrap_or(options.snapshot_values);
        options
    }
}

options! {
    /// How much of a gap-fill server its clients may take.
    LimitArgs under Some("Gap-fill's clients");

    /// The most connections at once; a subscriber uses two to four [default: 8192, or what ulimit -n allows]
    max_connections: Option<usize> = Spec::text("N"), connections;
    /// The most from one IP address [default: three quarters of --max-connections]
    max_connections_per_address: Option<usize> = Spec::text("N"), connections;
    /// What is buffered for a connection that does not read, from 32KiB; half is its largest share [default: 512KiB]
    connection_buffer: Option<u64> = Spec::text("SIZE").named("connection_buffer_bytes"), connection_buffer;
}

fn connections(text: &str) -> Result<usize, String> {
    count(text, 1..=Limits::MAX_CONNECTIONS)
}

fn connection_buffer(text: &str) -> Result<u64, String> {
    size_within(text, Limits::MIN_BUFFER_BYTES as u64..=Limits::MAX_BUFFER_BYTES as u64, "give 32KiB to 512KiB")
}

impl LimitArgs {
    /// The library's defaults, with these in their place.
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.connections = self.max_connections.unwrap_or(limits.connections);
        limits.connections_per_address = self.max_connections_per_address;
        limits.buffer_bytes = self.connection_buffer.map_or(limits.buffer_bytes, |bytes| bytes as usize);
        limits
    }
}
