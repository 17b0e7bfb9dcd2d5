//! The C library as a peer of `tickcast bench`. This only joins the harness to `side.c`, which `build` puts beside it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};
use tickcast_bench::harness::{Receiver, Record, Role, Seen, Sender, Transport, Worker};

const EVENTS_A_POLL: usize = 1024;

#[repr(C, align(8))]
struct RecordBytes([u8; Record::BYTES]);

/// The functions of `side.c`. A pointer to a string is made only from a `CString`.
struct Side {
    set: extern "C" fn(*const c_char, *const c_char),
    open: extern "C" fn(bool),
    send: extern "C" fn(&Record),
    flush: extern "C" fn(),
    close: extern "C" fn(),
    receive: extern "C" fn(&mut RecordBytes) -> bool,
}

impl Side {
    fn load(handles: bool) -> Result<Self> {
        /// Safety: `F` is the function's type.
        unsafe fn find<F>(library: *mut c_void, name: &CStr) -> Result<F> {
            // SAFETY: the library is open, and the name ends in NUL.
            let address = unsafe { libc::dlsym(library, name.as_ptr()) };
            ensure!(!address.is_null(), "c-side.so lacks {name:?}; run bindings/c/bench/build");
            // SAFETY: the caller's promise.
            Ok(unsafe { std::mem::transmute_copy(&address) })
        }
        let path = CString::new(std::env::current_exe()?.with_file_name("c-side.so").as_os_str().as_bytes())?;
        // SAFETY: the library is `side.c`, whose functions have these types, and it is never closed.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            ensure!(!library.is_null(), "cannot load {path:?}; run bindings/c/bench/build");
            Ok(Self {
                set: find(library, c"side_set")?,
                open: find(library, c"side_open")?,
                send: find(library, if handles { c"side_send_to" } else { c"side_send" })?,
                flush: find(library, c"side_flush")?,
                close: find(library, c"side_close")?,
                receive: find(library, c"side_receive")?,
            })
        }
    }

    fn set(&self, name: &CStr, value: impl ToString) -> Result<()> {
        (self.set)(name.as_ptr(), CString::new(value.to_string())?.as_ptr());
        Ok(())
    }
}

impl Sender for Side {
    fn send(&mut self, record: &Record) -> Result<bool> {
        (self.send)(record);
        Ok(true)
    }

    fn flush(&mut self) -> Result<()> {
        (self.flush)();
        Ok(())
    }
}

impl Receiver for Side {
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        let mut record = RecordBytes([0; Record::BYTES]);
        for _ in 0..EVENTS_A_POLL {
            if !(self.receive)(&mut record) {
                break;
            }
            Record::read_all(&record.0, &mut take);
        }
        Ok(())
    }
}

fn work(worker: &Worker) -> Result<()> {
    let (job, workload) = (&worker.job, &worker.job.workload);
    let mut side = Side::load(job.system == "tickcast-c-handles")?;
    let is_plain = workload.patterns == 1 && workload.channels == 1 && workload.transport == Transport::Multicast;
    ensure!(is_plain, "it runs one pattern on one channel, by multicast");
    worker.pin()?;
    side.set(c"multicast", job.group)?;
    side.set(c"interface", job.interface)?;
    side.set(c"gapfill", job.server)?;
    side.set(c"udp_offload", workload.offload)?;
    if job.role == Role::Publisher {
        side.set(c"echo", workload.echo)?;
        (side.open)(true);
        let outcome = worker.send(&mut side);
        (side.close)();
        outcome
    } else {
        side.set(c"pattern", "EQ/US/")?;
        side.set(c"order", if workload.topic_order { "topic" } else { "channel" })?;
        worker.await_publisher()?;
        (side.open)(false);
        worker.receive(&mut side)
    }
}

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "systems" => {
            println!(r#"[["tickcast-c", "multicast"], ["tickcast-c-handles", "multicast"]]"#)
        }
        [command, job] if command == "worker" => work(&Worker::start(job)?)?,
        _ => bail!("this program is run by `tickcast bench latency --peer PATH`"),
    }
    Ok(())
}
