//! A pair of linked interfaces in a network of the calling thread's own: `near` sends, and `far` receives.
#![allow(unsafe_code)]

use std::process::Command;
use std::{env, fs};

use rustix::thread::{UnshareFlags, unshare_unsafe};
use tickcast_host::Interface;

pub(crate) fn enter_network(queues: u32) -> [Interface; 2] {
    // SAFETY: only unsharing descriptors could break another thread.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("this test needs root");
    // Both ends are this host's, and the kernel must take from one what the other sends.
    for (setting, value) in [("all/accept_local", "1"), ("all/rp_filter", "0"), ("default/rp_filter", "0")] {
        fs::write(format!("/proc/sys/net/ipv4/conf/{setting}"), value).unwrap();
    }
    ip("link set lo up");
    add_link(queues, "");
    ["near", "far"].map(|name| Interface::find(Some(name), false).unwrap())
}

pub(crate) fn add_link(queues: u32, far_options: &str) {
    let queues = format!("numtxqueues {queues} numrxqueues {queues}");
    ip(&format!("link add far {far_options} {queues} type veth peer name near {queues}"));
    for (name, host) in [("near", 1), ("far", 2)] {
        ip(&format!("address add 198.18.0.{host}/24 dev {name}"));
        ip(&format!("address add fd00::{host}/64 dev {name} nodad"));
        ip(&format!("link set {name} up"));
    }
    // The kernel starts a link's queues a little later.
    while ip("-brief link show type veth").matches(" UP ").count() < 2 {}
}

#[track_caller]
pub(crate) fn ip(arguments: &str) -> String {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let output = Command::new("ip").args(arguments.split_whitespace()).env("PATH", path).output();
    let output = output.expect("this test needs ip");
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
