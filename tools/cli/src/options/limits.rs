//! How much of a gap-fill server its clients may take.

use tickcast_gapfill::Limits;

use super::units::size;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Gap-fill's clients")]
pub(crate) struct LimitArgs {
    /// The most connections at once; a subscriber uses two to four [default: 8192, or what ulimit -n allows]
    #[arg(long, value_name = "N", value_parser = connections)]
    max_connections: Option<usize>,
    /// The most from one IP address [default: three quarters of --max-connections]
    #[arg(long, value_name = "N", value_parser = connections)]
    max_connections_per_address: Option<usize>,
    /// What is held for a connection that does not read, from 32KiB; half is its largest share [default: 512KiB]
    #[arg(long, value_name = "SIZE", value_parser = buffer)]
    connection_buffer: Option<usize>,
}

fn connections(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| (1..=Limits::MAX_CONNECTIONS).contains(count)).ok_or("give 1 to 8192")
}

fn buffer(text: &str) -> Result<usize, String> {
    let (bytes, range) = (usize::try_from(size(text)?), Limits::MIN_BUFFER_BYTES..=Limits::MAX_BUFFER_BYTES);
    bytes.ok().filter(|bytes| range.contains(bytes)).ok_or("give 32KiB to 512KiB".into())
}

impl LimitArgs {
    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.connections = self.max_connections.unwrap_or(limits.connections);
        limits.connections_per_address = self.max_connections_per_address;
        limits.buffer_bytes = self.connection_buffer.unwrap_or(limits.buffer_bytes);
        limits
    }
}
