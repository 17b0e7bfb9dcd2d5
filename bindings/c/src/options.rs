//! Options behind a handle and set by name, so that a new one breaks no compiled program.

use std::ffi::c_char;

use ::tickcast_options::{Language, NamedOptions};

use crate::boundary::{given, guard, text, tickcast_status};

/// Options for a subscriber, a replay or a publisher, which copies what it needs. NULL stands for the defaults.
pub struct tickcast_options(NamedOptions);

/// cbindgen:ignore
static DEFAULTS: NamedOptions = NamedOptions::new(Language::C, None);

impl tickcast_options {
    pub(crate) fn or_default(options: Option<&Self>) -> &NamedOptions {
        options.map_or(&DEFAULTS, |options| &options.0)
    }
}

/// Makes the default options. It never returns NULL.
#[must_use]
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_options_new() -> Box<tickcast_options> {
    Box::new(tickcast_options(DEFAULTS.clone()))
}

/// Sets an option, or adds to one that is a list; docs/reference/options.md has them all. The value is checked when the options are used.
#[must_use]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickcast_options_set(
    options: Option<&mut tickcast_options>,
    name: *const c_char,
    value: *const c_char,
) -> tickcast_status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (name, value) = unsafe { (text(name, "name")?, text(value, "value")?) };
        Ok(given(options, "options")?.0.set(name, value)?)
    })
}

/// Frees options. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn tickcast_options_free(options: Option<Box<tickcast_options>>) {
    drop(options);
}
