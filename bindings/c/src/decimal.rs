//! Exact decimals, to and from text.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tickcast_bindings::Error;
use tickcast_wire::Decimal;

use crate::boundary::{self, given, guard, store, tickcast_status};

/// A price or a size, exact to nine places. It is a struct so that the compiler refuses a `double` in its place.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tickcast_decimal {
    /// The value times 10^9, or `TICKCAST_ABSENT`.
    pub billionths: i64,
}

/// Room for any decimal's text and its NUL.
pub const TICKCAST_DECIMAL_TEXT_BYTES: usize = 22;

impl tickcast_decimal {
    #[inline]
    pub(crate) fn of(value: Option<Decimal>) -> Self {
        Self { billionths: value.map_or(i64::MIN, Decimal::billionths) }
    }

    #[inline]
    pub(crate) fn get(self) -> Option<Decimal> {
        Decimal::from_billionths(self.billionths)
    }
}

/// Makes `digits` times 10^-`places`: 18152 and 2 give 181.52. What would need rounding, or does not fit, is refused.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_decimal_new(
    digits: i64,
    places: u32,
    value: Option<&mut MaybeUninit<tickcast_decimal>>,
) -> tickcast_status {
    guard(|| {
        let exact = Decimal::new(digits, places.try_into().unwrap_or(u8::MAX))?;
        store(value, "value", tickcast_decimal::of(Some(exact)))
    })
}

/// Reads text like "181.52" or "-1e-5", whatever the locale. What would need rounding, or does not fit, is refused.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_decimal_parse(
    text: *const c_char,
    length: usize,
    value: Option<&mut MaybeUninit<tickcast_decimal>>,
) -> tickcast_status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let exact = Decimal::from_ascii(unsafe { boundary::bytes(text.cast(), length, "text") }?)?;
        store(value, "value", tickcast_decimal::of(Some(exact)))
    })
}

/// Writes the shortest exact text and a NUL; for an absent value, only the NUL. It never cuts a number short, and never
/// fails with `TICKCAST_DECIMAL_TEXT_BYTES` of room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_decimal_format(
    value: tickcast_decimal,
    text: *mut c_char,
    capacity: usize,
) -> tickcast_status {
    guard(|| {
        let ascii = value.get().map(Decimal::to_ascii);
        let (digits, text) = (ascii.as_deref().unwrap_or_default(), given(std::ptr::NonNull::new(text), "text")?);
        let fitting = if digits.len() < capacity { digits } else { &[] };
        if capacity > 0 {
            // SAFETY: the caller gives `capacity` bytes, which is more than `fitting` has.
            unsafe {
                text.as_ptr().copy_from_nonoverlapping(fitting.as_ptr().cast(), fitting.len());
                text.add(fitting.len()).write(0);
            }
        }
        if digits.len() >= capacity {
            return Err(Error::invalid(format_args!("the text needs {} bytes, and has {capacity}", digits.len() + 1)));
        }
        Ok(())
    })
}
