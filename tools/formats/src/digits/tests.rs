use super::*;

#[test]
fn every_short_text_reads_as_it_does_byte_by_byte() {
    const ALPHABET: &[u8; 5] = b"079.:";
    for length in 1..=8 {
        for code in (0..5usize.pow(length as u32)).step_by(if length > 6 { 13 } else { 1 }) {
            let text: [u8; 8] = std::array::from_fn(|at| ALPHABET[code / 5usize.pow(at as u32) % 5]);
            let cell = str::from_utf8(&text[..length]).unwrap();
            assert_eq!(short_decimal(text, length, b'.'), cell.parse().ok(), "{cell}");
            assert_eq!(integer(cell.as_bytes()), cell.parse().ok(), "{cell}");
        }
    }
}

#[test]
fn a_clock_with_any_byte_changed_reads_as_it_does_byte_by_byte() {
    for (at, byte) in (0..8).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
        let mut text = *b"19:58:07";
        text[at] = byte;
        let numbers: Option<Vec<_>> = (text.split(|&byte| byte == b':'))
            .map(|part| integer(part).filter(|_| part.len() == 2).map(|number| number as i64))
            .collect();
        assert_eq!(clock(text).map(Vec::from), numbers, "{text:?}");
    }
}
