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
