//! What the pure core is given: its settings, and somewhere for its frames to go.

use tickcast_wire::{Channel, Session, Timestamp};

/// Where the framer's frames go.
pub trait Outlet {
    /// The time to stamp frames with.
    fn wall_clock(&mut self) -> Timestamp;
    /// Logs one frame.
    fn log(&mut self, channel: Channel, frame: &[u8]);
    /// Sends datagrams, each but the last of [`Settings::datagram_bytes`].
    fn send(&mut self, channel: Channel, datagrams: &[u8]);
    /// Tells the log's readers that a heartbeat was sent.
    fn pulse(&mut self, channel: Channel);
}

/// How frames are made.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The session of every frame.
    pub session: Session,
    /// The longest datagram, a multiple of 8.
    pub datagram_bytes: usize,
    /// Whether spare room in a datagram repeats the previous frame.
    pub echo: bool,
    /// Whether frames are marked as history.
    pub history: bool,
}
