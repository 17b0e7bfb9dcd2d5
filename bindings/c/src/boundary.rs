//! Where C meets Rust: pointers are checked, errors become codes, and panics stop.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use tickcast_bindings::{Error, ErrorKind};
use tickcast_options::log::{self, Level};

/// The result of a call. Every code below zero has a message in `tickcast_last_error`, and more such codes may be added.
pub type tickcast_status = i32;
/// Done.
pub const TICKCAST_OK: tickcast_status = 0;
/// No event came in time.
pub const TICKCAST_TIMEOUT: tickcast_status = 1;
/// The stream is over.
pub const TICKCAST_FINISHED: tickcast_status = 2;
/// There is no such book or order.
pub const TICKCAST_NOT_FOUND: tickcast_status = 3;
/// Messages are, or may be, missing here. The event says which, and the next call goes on with the stream.
pub const TICKCAST_LOSS: tickcast_status = -1;
/// An argument or an option is wrong. Nothing was changed.
pub const TICKCAST_INVALID: tickcast_status = -2;
/// The start has expired, is in the future, or is of another session.
pub const TICKCAST_UNAVAILABLE: tickcast_status = -3;
/// The host, the network or a server failed.
pub const TICKCAST_FAILED: tickcast_status = -4;
/// A bug in tickcast. The handle can only be closed.
pub const TICKCAST_PANIC: tickcast_status = -5;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The cause and cure of this thread's last code below zero, in UTF-8. It is never NULL, and lasts until the next such
/// code.
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, like "1.2.3".
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// This host's wall clock, in nanoseconds since 1970.
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_now_ns() -> u64 {
    tickcast_wire::Timestamp::now().0
}

/// Takes a warning, on any thread. It must not call tickcast, nor throw.
pub type tickcast_warning_handler = Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char)>;

/// Held during a call to the handler, so that calls never overlap and a replaced handler is not called again.
static HANDLER: Mutex<(tickcast_warning_handler, usize)> = Mutex::new((None, 0));

/// Sends warnings, such as why nothing arrives, to `handler`, one at a time. With NULL they go to stderr, as at first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_on_warning(handler: tickcast_warning_handler, context: *mut c_void) {
    *HANDLER.lock().unwrap_or_else(PoisonError::into_inner) = (handler, context.expose_provenance());
}

fn warn(text: String) {
    match *HANDLER.lock().unwrap_or_else(PoisonError::into_inner) {
        (Some(handler), context) => {
            let (context, text) = (std::ptr::with_exposed_provenance_mut(context), c_string(&text));
            // SAFETY: the caller gave this handler for this context, and the text outlives the call.
            unsafe { handler(context, text.as_ptr()) }
        }
        _ => drop(writeln!(std::io::stderr(), "tickcast: warning: {text}")),
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

#[cold]
pub(crate) fn report(status: tickcast_status, message: &str) -> tickcast_status {
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(message)));
    status
}

/// Runs the work of a call, whose success is `TICKCAST_OK`.
#[inline(always)]
pub(crate) fn guard(work: impl FnOnce() -> Result<(), Error>) -> tickcast_status {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => TICKCAST_OK,
        Ok(Err(Error { kind: ErrorKind::Invalid, message })) => report(TICKCAST_INVALID, &message),
        Ok(Err(Error { kind: ErrorKind::Unavailable, message })) => report(TICKCAST_UNAVAILABLE, &message),
        Ok(Err(Error { kind: ErrorKind::Failed, message })) => report(TICKCAST_FAILED, &message),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            report(TICKCAST_PANIC, &format!("a bug in tickcast, so close the handle: {}", text.unwrap_or("a panic")))
        }
    }
}

/// What C holds a pointer to. A panic may leave it half changed, so after one it refuses all work.
pub(crate) trait Handle: Sized {
    const NAME: &str;

    fn has_panicked(&mut self) -> &mut bool;

    /// Stores a new handle, or else NULL.
    fn open(out: Option<&mut MaybeUninit<*mut Self>>, open: impl FnOnce() -> Result<Self, Error>) -> tickcast_status {
        guard(|| {
            let out = given(out, Self::NAME)?.write(std::ptr::null_mut());
            log::send_to(Level::WARN, |_, text| warn(log::escape_controls(&text)));
            open().map(|handle| *out = Box::into_raw(Box::new(handle)))
        })
    }

    #[inline(always)]
    fn with(handle: Option<&mut Self>, work: impl FnOnce(&mut Self) -> Result<(), Error>) -> tickcast_status {
        let Some(handle) = handle else { return guard(|| given(None, Self::NAME)) };
        if *handle.has_panicked() {
            return report(TICKCAST_PANIC, "an earlier call met a bug in tickcast, so close the handle");
        }
        let status = guard(|| work(handle));
        *handle.has_panicked() = status == TICKCAST_PANIC;
        status
    }
}

/// Stores a result where the caller has asked for it.
pub(crate) fn store<T>(place: Option<&mut MaybeUninit<T>>, name: &str, value: T) -> Result<(), Error> {
    given(place, name).map(|place| *place = MaybeUninit::new(value))
}

#[inline(always)]
pub(crate) fn given<T>(pointer: Option<T>, name: &str) -> Result<T, Error> {
    pointer.ok_or_else(|| Error::invalid(format_args!("{name} is NULL")))
}

/// Far above any topic, payload or number, and low enough that a length such as `(size_t)-1` is never followed.
const MAX_LENGTH: usize = 1 << 16;

/// Safety: `start` is NULL, or has `length` bytes that last for `'a`.
#[inline(always)]
pub(crate) unsafe fn bytes<'a>(start: *const u8, length: usize, name: &str) -> Result<&'a [u8], Error> {
    match length {
        0 => Ok(&[]),
        _ if start.is_null() => given(None, name),
        // SAFETY: it is not NULL, and the caller promises the rest.
        1..=MAX_LENGTH => Ok(unsafe { std::slice::from_raw_parts(start, length) }),
        _ => Err(Error::invalid(format_args!("{name} is too long, at {length} bytes"))),
    }
}

#[inline(always)]
pub(crate) fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str, Error> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format_args!("{name} is not UTF-8")))
}

/// Safety: `start` is NULL, or a string that ends in NUL and lasts for `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str, Error> {
    // SAFETY: it is not NULL, and the caller promises the rest.
    utf8(given((!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }), name)?.to_bytes(), name)
}
