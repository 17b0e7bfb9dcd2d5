//! Aeron as it is fastest with one CPU a side: its C driver, its client and the application all on one thread.
//!
//! It is called through its C interface, so that no wrapper's cost is counted against it. Every pointer here comes from
//! Aeron, and none is freed: the process ends with the run.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::{env, fs, slice, thread, time::Duration};

use anyhow::{Result, bail, ensure};
use rusteron_media_driver::bindings::*;
use tickcast_bench::harness::{Receiver, Record, Role, Seen, Sender, Worker};

const STREAM: i32 = 1;
const FRAGMENTS_PER_POLL: usize = 1024;
/// The client's conductor only keeps it alive; over shared memory, the driver only moves the publisher's limit.
const CLIENT_TURN_EVERY: u32 = 256;
const IPC_TURN_EVERY: u32 = 64;

const SETTINGS: [(&str, &str); 10] = [
    ("AERON_THREADING_MODE", "INVOKER"),
    ("AERON_DIR_DELETE_ON_START", "true"),
    ("AERON_SOCKET_SO_RCVBUF", "4m"),
    ("AERON_SOCKET_SO_SNDBUF", "2m"),
    ("AERON_RCV_INITIAL_WINDOW_LENGTH", "2m"),
    ("AERON_TERM_BUFFER_SPARSE_FILE", "false"),
    ("AERON_CLIENT_PRE_TOUCH_MAPPED_MEMORY", "true"),
    ("AERON_SENDER_IO_VECTOR_CAPACITY", "16"),
    ("AERON_RECEIVER_IO_VECTOR_CAPACITY", "16"),
    ("AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND", "16"),
];
/// The stock timers wait for milliseconds, to spare a large group a storm of requests.
const TUNED_TIMERS: [(&str, &str); 2] =
    [("AERON_NAK_MULTICAST_MAX_BACKOFF", "1us"), ("AERON_RETRANSMIT_UNICAST_LINGER", "100us")];

pub(crate) fn run(worker: &Worker) -> Result<()> {
    let job = &worker.job;
    let (ipc, publishes) = (job.system == "aeron-ipc", job.role == Role::Publisher);
    fs::create_dir_all(&job.scratch[0])?;
    let directory = job.scratch[0].join(if publishes && !ipc { "publisher" } else { "subscriber" });
    let timers = TUNED_TIMERS.iter().filter(|_| job.system == "aeron-tuned");
    // SAFETY: the process's only other thread reads its stdin, and not the environment.
    unsafe {
        env::set_var("AERON_DIR", directory);
        // What the user has set is kept, so that other settings can be tried.
        SETTINGS.iter().chain(timers).filter(|(name, _)| env::var_os(name).is_none()).for_each(|(name, value)| {
            env::set_var(name, value);
        });
    }
    let multicast = format!("aeron:udp?endpoint={}|interface={}", job.group, job.interface);
    let channel = CString::new(if ipc { "aeron:ipc" } else { &multicast })?;
    let node = Node::start(ipc, !(ipc && publishes))?;
    if publishes {
        worker.send(&mut Publication::add(node, &channel, worker)?)
    } else {
        worker.receive(&mut Subscription::add(node, &channel, worker)?)
    }
}

fn check(status: i32) -> Result<()> {
    if status < 0 {
        // SAFETY: the text is terminated, and lasts until this thread next calls Aeron.
        bail!("Aeron: {}", unsafe { CStr::from_ptr(aeron_errmsg()) }.to_string_lossy());
    }
    Ok(())
}

/// A client, and its driver unless that is in the other process.
struct Node {
    driver: *mut aeron_driver_t,
    client: *mut aeron_t,
    ipc: bool,
    turns: u32,
}

impl Node {
    fn start(ipc: bool, has_driver: bool) -> Result<Self> {
        let (mut driver, mut client) = (null_mut(), null_mut());
        if has_driver {
            let mut context = null_mut();
            // SAFETY: each call gets what the one before it made.
            unsafe {
                check(aeron_driver_context_init(&mut context))?;
                check(aeron_driver_init(&mut driver, context))?;
                check(aeron_driver_start(driver, true))?;
            }
        }
        // A client blocks until its driver answers, so for that long the driver needs a thread.
        let (shared, connected) = (AtomicPtr::new(driver), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                while has_driver && !connected.load(Relaxed) {
                    // SAFETY: the driver is started, and no other thread uses it until the scope ends.
                    unsafe { aeron_driver_main_do_work(shared.load(Relaxed)) };
                    thread::sleep(Duration::from_micros(100));
                }
            });
            let mut context = null_mut();
            // SAFETY: each call gets what the one before it made.
            let outcome = unsafe {
                check(aeron_context_init(&mut context))
                    .and_then(|()| check(aeron_context_set_use_conductor_agent_invoker(context, true)))
                    .and_then(|()| check(aeron_init(&mut client, context)))
                    .and_then(|()| check(aeron_start(client)))
            };
            connected.store(true, Relaxed);
            outcome
        })?;
        Ok(Self { driver, client, ipc, turns: 0 })
    }

    #[inline]
    fn work(&mut self) {
        self.turns = self.turns.wrapping_add(1);
        if !self.ipc || self.turns.is_multiple_of(IPC_TURN_EVERY) {
            self.turn(self.ipc || self.turns.is_multiple_of(CLIENT_TURN_EVERY));
        }
    }

    #[inline]
    fn turn(&mut self, client_too: bool) {
        // SAFETY: both are started, and only this thread uses them.
        unsafe {
            if !self.driver.is_null() {
                aeron_driver_main_do_work(self.driver);
            }
            if client_too {
                aeron_main_do_work(self.client);
            }
        }
    }

    /// Works until `poll` has filled in its pointer.
    fn await_made<T>(&mut self, worker: &Worker, mut poll: impl FnMut(&mut *mut T) -> i32) -> Result<*mut T> {
        let mut made: *mut T = null_mut();
        while made.is_null() {
            worker.check()?;
            self.turn(true);
            check(poll(&mut made))?;
        }
        Ok(made)
    }
}

struct Publication(Node, *mut aeron_exclusive_publication_t);

impl Publication {
    fn add(mut node: Node, channel: &CStr, worker: &Worker) -> Result<Self> {
        let mut pending = null_mut();
        // SAFETY: the client is started, and `pending` is polled only until it yields or fails.
        let publication = unsafe {
            check(aeron_async_add_exclusive_publication(&mut pending, node.client, channel.as_ptr(), STREAM))?;
            node.await_made(worker, |made| aeron_async_add_exclusive_publication_poll(made, pending))?
        };
        Ok(Self(node, publication))
    }
}

impl Sender for Publication {
    const PUSHES_BACK: bool = true;

    #[inline]
    fn send(&mut self, record: &Record) -> Result<bool> {
        let bytes = record.bytes();
        // SAFETY: the publication is open, and Aeron copies only `bytes.len()` bytes.
        let position =
            unsafe { aeron_exclusive_publication_offer(self.1, bytes.as_ptr(), bytes.len(), None, null_mut()) };
        ensure!(position > i64::from(AERON_PUBLICATION_CLOSED), "Aeron's publication failed with {position}");
        Ok(position > 0)
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        self.0.work();
        Ok(())
    }
}

struct Subscription(Node, *mut aeron_subscription_t);

impl Subscription {
    fn add(mut node: Node, channel: &CStr, worker: &Worker) -> Result<Self> {
        let (mut pending, uri, nothing) = (null_mut(), channel.as_ptr(), null_mut());
        // SAFETY: the client is started, and `pending` is polled only until it yields or fails.
        let subscription = unsafe {
            check(aeron_async_add_subscription(&mut pending, node.client, uri, STREAM, None, nothing, None, nothing))?;
            node.await_made(worker, |made| aeron_async_add_subscription_poll(made, pending))?
        };
        Ok(Self(node, subscription))
    }
}

impl Receiver for Subscription {
    #[inline]
    fn poll(&mut self, mut take: impl FnMut(Seen<'_>)) -> Result<()> {
        self.0.work();
        let (handler, state) = (handler_for(&take), (&raw mut take).cast());
        // SAFETY: the subscription is open, and the handler is called only during this call, with `take` as its state.
        check(unsafe { aeron_subscription_poll(self.1, handler, state, FRAGMENTS_PER_POLL) })
    }
}

fn handler_for<F: FnMut(Seen<'_>)>(_: &F) -> aeron_fragment_handler_t {
    unsafe extern "C-unwind" fn handle<F: FnMut(Seen<'_>)>(
        take: *mut c_void,
        bytes: *const u8,
        length: usize,
        _: *mut aeron_header_t,
    ) {
        // SAFETY: Aeron passes a fragment of this length, and the state that `poll` gave it, which is an `F`.
        unsafe { Record::read_all(slice::from_raw_parts(bytes, length), &mut *take.cast::<F>()) }
    }
    Some(handle::<F>)
}
