//! Network namespaces with no name, and the other system calls that set a process up. A namespace lives while a
//! descriptor or a process holds it, so none can be left behind.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A network namespace, and the user namespace that owns it if this process lacks the right to own one itself.
pub(super) struct Namespace {
    user: Option<File>,
    network: File,
    /// A process inside it, by which `ip` can name it. It ends when its stdin closes.
    holder: Child,
}

impl Namespace {
    pub(super) fn new() -> io::Result<Self> {
        Self::hold(holder(), false).or_else(|_| {
            // SAFETY: these calls take no arguments and cannot fail.
            let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
            let (users, groups, mut command) = (format!("0 {user} 1"), format!("0 {group} 1"), holder());
            // SAFETY: between fork and exec the closure makes only system calls, and allocates nothing.
            unsafe {
                command.pre_exec(move || {
                    check(libc::unshare(libc::CLONE_NEWUSER))?;
                    write(c"/proc/self/setgroups", "deny")?;
                    write(c"/proc/self/uid_map", &users)?;
                    write(c"/proc/self/gid_map", &groups)
                })
            };
            Self::hold(command, true)
        })
    }

    /// Another with the same owner, so that a link can join the two.
    pub(super) fn sibling(&self) -> io::Result<Self> {
        let mut command = holder();
        self.enter(&mut command);
        Self::hold(command, self.user.is_some())
    }

    fn hold(mut command: Command, own_users: bool) -> io::Result<Self> {
        // SAFETY: between fork and exec the closure makes one system call.
        let holder = unsafe { command.pre_exec(|| check(libc::unshare(libc::CLONE_NEWNET))) }.spawn()?;
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", holder.id()));
        Ok(Self { user: own_users.then(|| open("user")).transpose()?, network: open("net")?, holder })
    }

    pub(super) fn process_id(&self) -> u32 {
        self.holder.id()
    }

    /// Makes a command run inside. It must be started while the namespace is alive.
    pub(super) fn enter(&self, command: &mut Command) {
        let (user, network) = (self.user.as_ref().map(File::as_raw_fd), self.network.as_raw_fd());
        // SAFETY: between fork and exec the closure makes only system calls, which check their descriptors.
        unsafe {
            command.pre_exec(move || {
                user.map_or(Ok(()), |user| check(libc::setns(user, libc::CLONE_NEWUSER)))?;
                check(libc::setns(network, libc::CLONE_NEWNET))
            })
        };
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.holder.wait();
    }
}

/// Has the kernel kill a command when the thread that starts it ends. Call it after `enter`, which would undo it.
pub(super) fn tie_to_this_thread(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes one system call, which takes no pointer.
    unsafe { command.pre_exec(|| check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong))) };
}

/// Lowers a command's priority, so that `count` like it weigh about as much with the scheduler as one other process.
pub(super) fn share_one_turn(command: &mut Command, count: u32) {
    let niceness = f64::from(count).log(1.25) as i32;
    // SAFETY: between fork and exec the closure makes only system calls. If they fail, it merely keeps its priority.
    unsafe {
        command.pre_exec(move || {
            libc::nice(niceness);
            Ok(())
        })
    };
}

/// Raises this process's limit on open files as far as it may, and returns it.
pub(super) fn most_descriptors() -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write, and then to read, for the length of each call.
    unsafe {
        check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit))?;
        limit.rlim_cur = limit.rlim_max;
        check(libc::setrlimit(libc::RLIMIT_NOFILE, &limit))?;
    }
    Ok(limit.rlim_cur)
}

fn holder() -> Command {
    let mut command = Command::new("cat");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn check(status: i32) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The descriptor is left for exec to close.
fn write(path: &CStr, text: &str) -> io::Result<()> {
    // SAFETY: the path is terminated, and the kernel reads only `text.len()` bytes of the text.
    unsafe {
        let descriptor = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
        check(descriptor)?;
        check(libc::write(descriptor, text.as_ptr().cast(), text.len()) as i32)
    }
}
