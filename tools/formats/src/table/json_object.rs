//! Flattens one JSON object into names and cells. Numbers stay text, so they keep their digits, and Python's bare `NaN`
//! is read, which a strict parser would refuse. It is written by hand for speed: see the benchmark's `json` part.

use super::cells::CellBuffer;

/// Objects whose members count as their parent's. Others give their name as a prefix: `bid: {size}` is `bid_size`.
const WRAPPERS: [&[u8]; 6] = [b"hd", b"levels", b"data", b"quote", b"trade", b"results"];
/// What a reply may have before its rows. An object with any other member is a row.
const REPLY_NAMES: &str = "status request_id next_url previous_url count results_count ticker success db_latency symbol currency next_page_token";
/// What a reply calls the symbol of its rows.
pub(super) const SYMBOL: [&str; 2] = ["ticker", "symbol"];
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Incomplete,
    Invalid,
    /// It is a reply whose rows are in an array, which opens after this many bytes.
    Reply(usize),
}

#[derive(Default)]
pub(super) struct Object {
    pub(super) names: CellBuffer,
    pub(super) values: CellBuffer,
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    object: &'a mut Object,
    /// Which of Databento's levels is being read.
    level: usize,
    /// The object has had an array of rows, so any further one is rows too.
    is_reply: bool,
}

impl Object {
    /// Reads the object with which `bytes` start, and returns its length.
    pub(super) fn read(&mut self, bytes: &[u8]) -> Result<usize, Stop> {
        self.names.clear();
        self.values.clear();
        let mut reader = Reader { bytes, at: 0, object: self, level: 0, is_reply: false };
        reader.members(Some(b""), 0)?;
        Ok(reader.at)
    }

    /// Whether it has no members but those that replies have beside their rows.
    pub(super) fn is_only_a_reply(&self) -> bool {
        self.names.cells().iter().all(|name| REPLY_NAMES.split(' ').any(|known| known.as_bytes() == name))
    }

    /// The first of these members that has a value.
    pub(super) fn get(&self, names: [&str; 2]) -> Option<&[u8]> {
        let mut members = self.names.cells().iter().zip(self.values.cells().iter());
        let (_, value) =
            members.find(|(name, value)| names.iter().any(|it| it.as_bytes() == *name) && !value.is_empty())?;
        Some(value)
    }

    /// Reads what a reply has after the rows with which `bytes` start, without reading those. False, with no members, if
    /// `bytes` do not reach so far.
    pub(super) fn find_end_of_reply(&mut self, bytes: &[u8]) -> bool {
        let mut start = 0;
        for end in memchr::memchr_iter(b']', bytes) {
            // An array within a row holds codes, not objects.
            if !matches!(bytes.get(start..end).map(<[u8]>::trim_ascii_end), Some([] | [.., b'}'])) {
                continue;
            }
            match self.read_end_of_reply(&bytes[end + 1..]) {
                Err(Stop::Reply(length)) if self.get(SYMBOL).is_none() => start = end + 1 + length,
                Err(Stop::Incomplete) => break,
                _ => return true,
            }
        }
        *self = Self::default();
        false
    }

    /// Reads what a reply has after its rows, and returns its length.
    pub(super) fn read_end_of_reply(&mut self, bytes: &[u8]) -> Result<usize, Stop> {
        self.names.clear();
        self.values.clear();
        let mut reader = Reader { bytes, at: 0, object: self, level: 0, is_reply: true };
        while reader.eat(b',')? {
            reader.member(Some(b""), 0)?;
        }
        reader.expect(b'}').map(|()| reader.at)
    }
}

impl<'a> Reader<'a> {
    /// The next byte that is not a space, which is not consumed.
    #[inline]
    fn peek(&mut self) -> Result<u8, Stop> {
        loop {
            match *self.bytes.get(self.at).ok_or(Stop::Incomplete)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> Result<bool, Stop> {
        let found = self.peek()? == byte;
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Stop> {
        if self.eat(byte)? { Ok(()) } else { Err(Stop::Invalid) }
    }

    /// Calls `item` for each item of an array or object. A comma may follow the last.
    #[inline(always)]
    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.expect(open)?;
        while !self.eat(close)? {
            item(self)?;
            if !self.eat(b',')? {
                return self.expect(close);
            }
        }
        Ok(())
    }

    /// Members are kept only if there is a prefix for their names.
    fn members(&mut self, prefix: Option<&[u8]>, depth: usize) -> Result<(), Stop> {
        self.list(*b"{}", |reader| reader.member(prefix, depth))
    }

    #[inline(always)]
    fn member(&mut self, prefix: Option<&[u8]>, depth: usize) -> Result<(), Stop> {
        let (name, _) = self.string()?;
        self.expect(b':')?;
        let name = &name[1..name.len() - 1];
        if depth == 0 && matches!(name, b"results" | b"trades" | b"quotes") && self.opens_rows()? {
            return Err(Stop::Reply(self.at));
        }
        self.value(prefix.map(|prefix| (prefix, name)), depth + 1)
    }

    /// Takes the bracket that opens a reply's rows, if that is next.
    #[cold]
    fn opens_rows(&mut self) -> Result<bool, Stop> {
        Ok((self.is_reply || self.object.is_only_a_reply()) && self.eat(b'[')?)
    }

    fn value(&mut self, name: Option<(&[u8], &[u8])>, depth: usize) -> Result<(), Stop> {
        let (first, start) = (self.peek()?, self.at);
        let inner_prefix = || match name? {
            (b"", name) if WRAPPERS.contains(&name) => Some(&b""[..]),
            (b"", name) => Some(name),
            _ => None,
        };
        let (text, escaped) = match first {
            _ if depth > MAX_DEPTH => return Err(Stop::Invalid),
            b'{' => return self.members(inner_prefix(), depth),
            b'[' => {
                // Databento's levels are named as in its CSV, but for the first. Any other array is one cell.
                let levels = name.filter(|&(_, name)| name == b"levels");
                let outer = self.level;
                self.list(*b"[]", |reader| {
                    reader.value(levels.filter(|_| reader.level < 10), depth + 1)?;
                    reader.level += usize::from(levels.is_some());
                    Ok(())
                })?;
                self.level = outer;
                (&self.bytes[start..self.at], false)
            }
            b'"' => self.string()?,
            _ => (self.word()?, false),
        };
        let Some((prefix, name)) = name else { return Ok(()) };
        let Object { names, values } = self.object;
        if !prefix.is_empty() {
            names.text.extend(prefix.iter().chain(b"_"));
        }
        names.text.extend_from_slice(name);
        if self.level > 0 {
            names.text.extend([b'_', b'0', b'0' + self.level as u8]);
        }
        names.end_cell();
        match text {
            _ if escaped => {
                values.text.extend(serde_json::from_slice::<String>(text).map_err(|_| Stop::Invalid)?.bytes())
            }
            [b'"', text @ .., b'"'] => values.text.extend_from_slice(text),
            b"null" | b"NaN" => {}
            _ => values.text.extend_from_slice(text),
        }
        values.end_cell();
        Ok(())
    }

    /// A string with its quotes, and whether it has escapes.
    #[inline]
    fn string(&mut self) -> Result<(&'a [u8], bool), Stop> {
        self.expect(b'"')?;
        let (start, mut escaped) = (self.at - 1, false);
        loop {
            let byte = *self.bytes.get(self.at).ok_or(Stop::Incomplete)?;
            self.at += 1;
            match byte {
                b'"' => return Ok((&self.bytes[start..self.at], escaped)),
                b'\\' => {
                    escaped = true;
                    self.at += 1;
                }
                ..b' ' => return Err(Stop::Invalid),
                _ => {}
            }
        }
    }

    /// A number or a literal.
    #[inline]
    fn word(&mut self) -> Result<&'a [u8], Stop> {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.'));
        let length = length.ok_or(Stop::Incomplete)?;
        self.at += length;
        if length == 0 { Err(Stop::Invalid) } else { Ok(&rest[..length]) }
    }
}
