//! Starts a process with a network and a `/dev/shm` of its own, with no need for root.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub(super) fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub(super) fn enter_namespaces(command: &mut Command) {
    // SAFETY: these calls have no arguments and cannot fail.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let settings = [
        (c"/proc/self/setgroups", "deny".into()),
        (c"/proc/self/uid_map", format!("0 {user} 1")),
        (c"/proc/self/gid_map", format!("0 {group} 1")),
    ];
    // SAFETY: between fork and exec it makes only system calls, on strings that were made before the fork.
    unsafe {
        command.pre_exec(move || {
            checked(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET | libc::CLONE_NEWNS))?;
            for (path, text) in &settings {
                let file = checked(libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
                checked(libc::write(file, text.as_ptr().cast(), text.len()) as i32)?;
            }
            mount(c"/dev/shm", 0, c"size=64m")
        });
    }
}

pub(super) fn mount(path: &CStr, flags: libc::c_ulong, options: &CStr) -> io::Result<()> {
    let kind = c"tmpfs".as_ptr();
    // SAFETY: every string is terminated, and outlives the call.
    checked(unsafe { libc::mount(kind, path.as_ptr(), kind, flags, options.as_ptr().cast()) }).map(drop)
}
