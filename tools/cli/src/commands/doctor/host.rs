//! What this host's kernel says of its interfaces, filters and CPUs.

use std::collections::HashMap;
use std::fs;

use tickcast_host::{Interface, InterfaceEntry, XdpUser};

use super::facts::Nic;

fn read(path: impl AsRef<std::path::Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// The interface that a subscriber would choose. One that is down may have lost its addresses, and is still found.
pub(super) fn nic(wanted: Option<&str>, ipv6: bool) -> Result<Nic, String> {
    let found = Interface::find(wanted, ipv6);
    let name = found.as_ref().map_or(wanted.unwrap_or("lo"), |found| &found.name).to_owned();
    let own: Vec<_> = InterfaceEntry::all().into_iter().flatten().filter(|entry| entry.name == name).collect();
    let has = |flag: fn(&InterfaceEntry) -> bool| own.iter().any(flag);
    let mtu = found.as_ref().ok().and_then(Interface::mtu);
    let index = match found {
        Err(cause) if own.is_empty() || has(|entry| entry.is_up) => return Err(cause.to_string()),
        found => found.map_or(0, |found| found.index),
    };
    let setting = |of: &str| read(format!("/proc/sys/net/ipv4/conf/{of}/rp_filter")).parse().unwrap_or(0);
    let is_loopback = has(|entry| entry.is_loopback);
    Ok(Nic {
        index,
        mtu,
        is_up: has(|entry| entry.is_up),
        has_carrier: has(|entry| entry.has_carrier),
        is_loopback,
        can_multicast: is_loopback || has(|entry| entry.can_multicast),
        subnets: own.iter().filter_map(|entry| entry.address.zip(entry.netmask)).collect(),
        rp_filter: if ipv6 || is_loopback { 0 } else { u8::max(setting("all"), setting(&name)) },
        xdp_users: XdpUser::all(index),
        name,
    })
}

/// The only trace that `rp_filter` leaves.
pub(super) fn reverse_path_drops() -> u64 {
    let text = read("/proc/net/netstat");
    let mut rows = text.lines().map(str::split_whitespace);
    let mut counters = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
    counters.find(|(name, _)| *name == "IPReversePathFilter").and_then(|(_, count)| count.parse().ok()).unwrap_or(0)
}

/// With a `cpu`, the other programs that are pinned to its physical core. With none, any CPU that two of tickcast's
/// own processes are pinned to.
pub(super) fn shared_core(cpu: Option<usize>) -> Option<(usize, Vec<String>)> {
    let online = read("/sys/devices/system/cpu/online");
    let core_of = |cpu| Some(read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")));
    let same_core = |one, other| one == other || core_of(one).filter(|it| !it.is_empty()) == core_of(other);
    let mut pinned = HashMap::<usize, Vec<String>>::new();
    for process in fs::read_dir("/proc").ok()?.flatten() {
        let Some(id) = process.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else { continue };
        let name = read(process.path().join("comm"));
        if id == std::process::id() || cpu.is_none() && (name != "tickcast" || online == "0") {
            continue;
        }
        let only_cpu = |task: fs::DirEntry| {
            let status = read(task.path().join("status"));
            // The kernel has a thread or several on every CPU. They have no memory of their own.
            let (_, rest) = status.split_once("VmSize:")?.1.split_once("Cpus_allowed_list:")?;
            rest.lines().next()?.trim().parse::<usize>().ok()
        };
        let mut cpus: Vec<_> =
            fs::read_dir(process.path().join("task")).into_iter().flatten().flatten().filter_map(only_cpu).collect();
        cpus.dedup();
        for its in cpus.into_iter().filter(|&its| cpu.is_none_or(|cpu| same_core(cpu, its))) {
            pinned.entry(cpu.unwrap_or(its)).or_default().push(format!("{name}[{id}]"));
        }
    }
    pinned.into_iter().filter(|(_, names)| cpu.is_some() || names.len() > 1).min()
}
