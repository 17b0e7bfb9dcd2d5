//! Which of its modes AF_XDP runs in.

use std::ffi::c_char;

use tickcast_subscriber::{XdpMode, XdpStatus};

/// The slowest on any interface, as a static string.
pub(crate) fn mode_name(statuses: &[XdpStatus]) -> *const c_char {
    match XdpMode::slowest(statuses) {
        None => std::ptr::null(),
        Some(XdpMode::Generic) => c"generic".as_ptr(),
        Some(XdpMode::Native) => c"native".as_ptr(),
        Some(XdpMode::ZeroCopy) => c"zero-copy".as_ptr(),
    }
}
