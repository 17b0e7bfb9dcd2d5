//! How large books may grow. A value and not constants, so that tests can reach each limit.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// In one book.
    pub(crate) orders: usize,
    /// On one side of a book.
    pub(crate) levels: usize,
    /// Messages of one topic that wait for the end of their event.
    pub(crate) held: usize,
    pub(crate) books: usize,
    /// Orders, levels and held messages, in all books together.
    pub(crate) total: usize,
}

impl Limits {
    pub(crate) const STATED: Self =
        Self { orders: 20_000_000, levels: 5_000_000, held: 25_000_000, books: 10_000_000, total: 200_000_000 };
}

impl Default for Limits {
    fn default() -> Self {
        Self::STATED
    }
}
