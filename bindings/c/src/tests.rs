//! What cannot be tested from C. `tests/api.c` has the rest.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::path::Path;

use crate::boundary::{TICKCAST_PANIC, tickcast_last_error};
use crate::source::{Stream, tickcast_commit, tickcast_next, tickcast_source, tickcast_source_close};

fn last_error() -> String {
    // SAFETY: it is never NULL, ends in NUL, and is copied before this thread's next call.
    unsafe { CStr::from_ptr(tickcast_last_error()) }.to_string_lossy().into()
}

/// A panic that left an `extern "C"` function would abort the test.
#[test]
fn a_panic_becomes_a_code_and_the_handle_can_only_be_closed() {
    let mut source = Box::new(tickcast_source::new(Stream::Panicking));
    assert_eq!(tickcast_next(Some(&mut source), 0, Some(&mut MaybeUninit::uninit())), TICKCAST_PANIC);
    assert!(last_error().contains("a replay was expected"), "{}", last_error());
    assert_eq!(tickcast_commit(Some(&mut source), 0), TICKCAST_PANIC);
    assert!(last_error().contains("an earlier call"), "{}", last_error());
    tickcast_source_close(Some(source));
}

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate().unwrap();
    let (mut generated, path) = (Vec::new(), root.join("include/tickcast.h"));
    bindings.write(&mut generated);
    if std::env::var_os("TICKCAST_WRITE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == generated, "run TICKCAST_WRITE_HEADER=1 cargo test -p tickcast-c");
}
