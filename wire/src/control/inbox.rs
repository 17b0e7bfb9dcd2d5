//! Cuts a byte stream into frames, in a buffer of fixed size.

use std::ops::Range;

use crate::{Frame, FrameError};

/// The receiving half of a connection: read into [`Inbox::room`], say how much came, then take the frames.
#[derive(Clone, Debug)]
pub struct Inbox {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    /// An inbox of `capacity` bytes, or of enough for the longest frame if that is more.
    pub fn new(capacity: usize) -> Self {
        Self { bytes: vec![0; capacity.max(Frame::MAX_BYTES)], start: 0, end: 0 }
    }

    /// Where the next bytes go. It is not empty once every whole frame has been taken.
    pub fn room(&mut self) -> &mut [u8] {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        &mut self.bytes[self.end..]
    }

    /// Notes that `count` bytes were put at the start of the room.
    pub fn filled(&mut self, count: usize) {
        self.end = (self.end + count).min(self.bytes.len());
    }

    /// Takes the next frame, if all of it is here. After an error the stream cannot be trusted: close it.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, FrameError> {
        match Frame::parse(&self.bytes[self.start..self.end]) {
            Ok(frame) => {
                self.start += frame.length();
                Ok(Some(frame))
            }
            Err(FrameError::Short) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Takes the sound frames that come next for as long as `belongs` says so, and hands them over with no copy by
    /// trading its buffer for `other`. Returns where they are in `other`, right after the frame that was last taken.
    #[inline]
    pub fn take_run(&mut self, other: &mut Vec<u8>, mut belongs: impl FnMut(&Frame<'_>) -> bool) -> Range<usize> {
        let mut run = self.start..self.start;
        while let Some(frame) = Frame::parse(&self.bytes[run.end..self.end]).ok().filter(&mut belongs) {
            run.end += frame.length();
        }
        let rest = &self.bytes[run.end..self.end];
        other.resize(self.bytes.len(), 0);
        other[..rest.len()].copy_from_slice(rest);
        (self.start, self.end) = (0, rest.len());
        std::mem::swap(other, &mut self.bytes);
        run
    }

    /// Whether it holds no bytes.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Forgets what it holds, for a new connection.
    pub fn clear(&mut self) {
        (self.start, self.end) = (0, 0);
    }
}
