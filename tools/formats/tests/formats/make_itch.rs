//! Writes ITCH 5.0 messages. Every stock's locate code is its number, and its symbol is `S` and that number.

pub(crate) fn message(kind: u8, stock: u16, ns: u64, fields: &[&[u8]]) -> Vec<u8> {
    [&[kind][..], &stock.to_be_bytes(), &[0, 0], &ns.to_be_bytes()[2..], &fields.concat()].concat()
}

pub(crate) fn symbol(stock: u16) -> Vec<u8> {
    format!("S{stock:<7}").into_bytes()
}

pub(crate) fn start_of_day() -> Vec<u8> {
    message(b'S', 0, 0, &[b"O"])
}

pub(crate) fn add(stock: u16, ns: u64, order: u64, side: u8, shares: u32, price: u32) -> Vec<u8> {
    let fields: [&[u8]; 5] =
        [&order.to_be_bytes(), &[side], &shares.to_be_bytes(), &symbol(stock), &price.to_be_bytes()];
    message(b'A', stock, ns, &fields)
}

pub(crate) fn execute(stock: u16, ns: u64, order: u64, shares: u32, id: u64) -> Vec<u8> {
    message(b'E', stock, ns, &[&order.to_be_bytes(), &shares.to_be_bytes(), &id.to_be_bytes()])
}

pub(crate) fn cancel(stock: u16, ns: u64, order: u64, shares: u32) -> Vec<u8> {
    message(b'X', stock, ns, &[&order.to_be_bytes(), &shares.to_be_bytes()])
}

pub(crate) fn delete(stock: u16, ns: u64, order: u64) -> Vec<u8> {
    message(b'D', stock, ns, &[&order.to_be_bytes()])
}

pub(crate) fn replace(stock: u16, ns: u64, old: u64, new: u64, shares: u32, price: u32) -> Vec<u8> {
    message(b'U', stock, ns, &[&old.to_be_bytes(), &new.to_be_bytes(), &shares.to_be_bytes(), &price.to_be_bytes()])
}

/// A message after its length, as in a file or a MoldUDP64 packet.
pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}
