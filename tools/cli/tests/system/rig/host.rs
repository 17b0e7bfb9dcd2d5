//! A private host for each test: its own network, `/dev/shm` and working directory.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::{net::UnixDatagram, process::CommandExt};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, mem, ptr, thread};

use super::namespaces::{checked, enter_namespaces, mount};

const INSIDE: &str = "TICKCAST_TEST_IS_ISOLATED";
/// Ends a test that is stuck where no deadline applies, such as in a write to a pipe.
const LONGEST_TEST: Duration = Duration::from_secs(180);

/// Runs the calling test again in new namespaces, where `test` is then called.
pub(crate) fn isolated(test: impl FnOnce()) {
    let mut command = Command::new(env::current_exe().unwrap());
    enter_namespaces(&mut command);
    run_again(command, test);
}

/// As [`isolated`], but with no user namespace, in which the kernel would refuse a BPF program.
pub(crate) fn isolated_as_root(test: impl FnOnce()) {
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--propagation=private"]).arg(env::current_exe().unwrap());
    run_again(command, || {
        ["/dev/shm", "/run"].into_iter().for_each(|path| mount_tmpfs(path, "64m"));
        test();
    });
}

fn run_again(mut command: Command, test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        thread::spawn(|| {
            thread::sleep(LONGEST_TEST);
            eprintln!("the test is stuck");
            std::process::exit(1);
        });
        set_loopback(true);
        return test();
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    let folder = tempfile::tempdir().unwrap();
    command.args([&name, "--exact", "--include-ignored", "--nocapture", "--color=never"]);
    command.env(INSIDE, "1").env_remove("TICKCAST_RING_DIR").current_dir(folder.path());
    die_with_parent(&mut command);
    let output = command.output().expect("this test needs user namespaces, which the host forbids");
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
    print!("{said}");
}

/// So that not even a test that is killed leaves a process behind.
pub(crate) fn die_with_parent(command: &mut Command) {
    // SAFETY: between fork and exec it makes one system call, with no pointer.
    unsafe { command.pre_exec(|| checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)).map(drop)) };
}

pub(crate) fn signal(child: &Child, signal: i32) {
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::kill(child.id() as i32, signal) }).unwrap();
}

/// Puts a small, empty disk at `path`. The size is written like `256k`.
pub(crate) fn mount_tmpfs(path: &str, size: &str) {
    std::fs::create_dir_all(path).unwrap();
    mount(&CString::new(path).unwrap(), 0, &CString::new(format!("size={size}")).unwrap()).unwrap();
}

/// Puts a file of the test's own, with this text, in the place of one of the host's.
pub(crate) fn cover_file(path: &str, own: &str, text: &str) {
    std::fs::write(own, text).unwrap();
    let [own, path] = [own, path].map(|path| CString::new(path).unwrap());
    // SAFETY: both strings are terminated and outlive the call, and a bind mount reads no type or options.
    checked(unsafe { libc::mount(own.as_ptr(), path.as_ptr(), ptr::null(), libc::MS_BIND, ptr::null()) }).unwrap();
}

/// Stops a child's main thread alone, or lets it go on.
pub(crate) fn hang_main_thread(child: &Child, hangs: bool) {
    let id = child.id() as i32;
    // SAFETY: these requests use neither pointer, and `waitpid` accepts a null one.
    unsafe {
        let ask = |request| checked(libc::ptrace(request, id, 0usize, 0usize) as i32).unwrap();
        if hangs {
            ask(libc::PTRACE_SEIZE);
            ask(libc::PTRACE_INTERRUPT);
            // Or the next wait would take the stop for an exit.
            checked(libc::waitpid(id, ptr::null_mut(), 0)).unwrap();
        } else {
            ask(libc::PTRACE_DETACH);
        }
    }
}

pub(crate) fn resize_tmpfs(path: &str, size: &str) {
    mount(&CString::new(path).unwrap(), libc::MS_REMOUNT, &CString::new(format!("size={size}")).unwrap()).unwrap();
}

pub(crate) fn set_loopback(up: bool) {
    let socket = UnixDatagram::unbound().unwrap();
    // SAFETY: zeros are a valid ifreq, its name stays terminated, and the kernel reads only within it.
    let result = unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = if up { libc::IFF_UP as _ } else { 0 };
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, ptr::from_ref(&request))
    };
    checked(result).unwrap();
}

/// Returns whether the descriptor became readable in time.
pub(crate) fn wait_readable(fd: RawFd, timeout: Duration) -> bool {
    let mut watched = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    // SAFETY: it is told of one entry, which outlives the call.
    unsafe { libc::poll(&mut watched, 1, timeout.as_micros().div_ceil(1000) as i32) == 1 }
}

/// Runs a system tool, which must succeed, and gives its output.
#[track_caller]
pub(crate) fn tool(line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let output = Command::new(program).args(arguments.split_whitespace()).env("PATH", path).output();
    let output = output.unwrap_or_else(|cause| panic!("this test needs {program}: {cause}"));
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
