//! A plain prefix of topics, which is compared in whole words.

#[derive(Clone, Debug)]
pub(super) struct Prefix {
    text: Box<[u8]>,
    /// Its first eight bytes, and a mask of those that it has.
    head: u64,
    head_mask: u64,
}

impl From<&[u8]> for Prefix {
    fn from(text: &[u8]) -> Self {
        let word = |byte: fn(&u8) -> u8| u64::from_le_bytes(std::array::from_fn(|at| text.get(at).map_or(0, byte)));
        Self { text: text.into(), head: word(|byte| *byte), head_mask: word(|_| u8::MAX) }
    }
}

impl Prefix {
    /// Whether a topic starts with it, and is longer.
    #[inline(always)]
    pub(super) fn is_continued_by(&self, topic: &[u8]) -> bool {
        let length = self.text.len();
        topic.len() > length
            && match topic.first_chunk() {
                Some(head) if u64::from_le_bytes(*head) & self.head_mask != self.head => false,
                Some(_) if length <= 8 => true,
                Some(_) if length <= 16 => topic[..length].last_chunk::<8>() == self.text.last_chunk(),
                _ => topic.starts_with(&self.text),
            }
    }
}

#[cfg(test)]
mod tests;
