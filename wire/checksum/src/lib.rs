//! CRC32C, quickest at the size of a datagram. This crate is internal to tickcast: any release may change it.
//!
//! `crc-fast`, which other processors use, is tuned for long inputs, and took twice as long over a frame on Zen 3. This
//! is a crate of its own so that `tickcast-wire` can forbid `unsafe`.

/// The Castagnoli CRC of iSCSI.
#[allow(unsafe_code)]
pub fn crc32c(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("pclmulqdq") {
        // SAFETY: the processor has both features, and the function asks for nothing else.
        return unsafe { x86::crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

/// The same checksum, of bytes that come in pieces.
///
/// ```
/// let mut checksum = tickcast_checksum::Crc32c::default();
/// checksum.add(b"1234");
/// checksum.add(b"56789");
/// assert_eq!(checksum.value(), tickcast_checksum::crc32c(b"123456789"));
/// ```
pub struct Crc32c(crc_fast::Digest);

impl Default for Crc32c {
    fn default() -> Self {
        Self(crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi))
    }
}

impl Crc32c {
    /// Takes the next piece.
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The checksum of all pieces so far.
    pub fn value(&self) -> u32 {
        self.0.finalize() as u32
    }
}

/// The instruction takes three cycles and can start in every one, so three parts of the input are summed side by side.
/// A CRC is linear: the parts' sums add up, once each has been multiplied by x to the number of bits that follow it.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        _mm_clmulepi64_si128, _mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64, _mm_cvtsi64_si128, _mm_cvtsi128_si64,
    };

    /// Bits are reflected: x^0 is the highest.
    const POLYNOMIAL: u32 = 0x82f6_3b78;
    /// Shorter parts save less than it costs to join them.
    const LEAST_PART_WORDS: usize = 5;
    const MOST_PART_WORDS: usize = 64;

    /// At `words`, x^(64 × `words` − 33). The multiplication and the instruction that reduces it supply the 33.
    static FACTORS: [u32; 2 * MOST_PART_WORDS + 1] = {
        let (mut factors, mut power, mut bits) = ([0; _], 1 << 31, 33);
        while bits / 64 < factors.len() {
            if bits % 64 == 0 {
                factors[bits / 64] = power;
            }
            (power, bits) = (power >> 1 ^ if power & 1 == 1 { POLYNOMIAL } else { 0 }, bits + 1);
        }
        factors
    };

    #[target_feature(enable = "sse4.2,pclmulqdq")]
    pub(super) fn crc32c(bytes: &[u8]) -> u32 {
        let add = |sum, word: &[u8; 8]| _mm_crc32_u64(sum, u64::from_le_bytes(*word));
        let shift = |sum: u64, words: usize| {
            let factor = _mm_cvtsi64_si128(FACTORS[words].into());
            _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(sum as i64), factor)) as u64
        };
        // The odd bytes go first, so that the words of a frame, whose checksum leaves out four, are aligned.
        let (odd, mut words) = bytes.as_rchunks::<8>();
        let (fours, ones) = odd.as_chunks::<4>();
        let sum = fours.iter().fold(u32::MAX, |sum, four| _mm_crc32_u32(sum, u32::from_le_bytes(*four)));
        let mut sum = u64::from(ones.iter().fold(sum, |sum, &byte| _mm_crc32_u8(sum, byte)));
        while words.len() >= 3 * LEAST_PART_WORDS {
            let part = (words.len() / 3).min(MOST_PART_WORDS);
            let parts = words[..part].iter().zip(&words[part..]).zip(&words[2 * part..]);
            let (a, b, c) = parts.fold((sum, 0, 0), |(a, b, c), ((x, y), z)| (add(a, x), add(b, y), add(c, z)));
            (sum, words) = (_mm_crc32_u64(0, shift(a, 2 * part) ^ shift(b, part)) ^ c, &words[3 * part..]);
        }
        !(words.iter().fold(sum, add) as u32)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_a_library_at_every_length_of_a_frame() {
        assert_eq!(super::crc32c(b"123456789"), 0xe306_9283);
        let bytes: Vec<_> = (1..=9100_u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 23) as u8).collect();
        for length in 0..9000 {
            let bytes = &bytes[length % 67..][..length];
            assert_eq!(super::crc32c(bytes), crc_fast::crc32_iscsi(bytes), "{length} bytes");
        }
    }
}
