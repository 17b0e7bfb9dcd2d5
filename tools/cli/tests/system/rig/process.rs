//! One `tickcast` process. It is killed when this is dropped, and after a failure what it said is shown.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use super::{Line, PATIENCE, count, event, eventually, host, messages};

const TICKCAST: &str = env!("CARGO_BIN_EXE_tickcast");

pub(crate) struct Process {
    child: Child,
    arguments: String,
    /// What the names of its files start with.
    name: String,
    output: BufReader<File>,
    half_line: String,
    lines: Vec<Line>,
    copier: Option<JoinHandle<u64>>,
}

impl Process {
    /// The arguments are split at spaces.
    pub(crate) fn start(arguments: &str) -> Self {
        Self::spawn(Command::new(TICKCAST), arguments, false)
    }

    /// With these environment variables, and no others.
    pub(crate) fn start_with_only(variables: &[(&str, &str)], arguments: &str) -> Self {
        let mut command = Command::new(TICKCAST);
        command.env_clear().envs(variables.iter().copied());
        Self::spawn(command, arguments, false)
    }

    /// Its output is a pipe that nobody reads until [`unblock`](Self::unblock).
    pub(crate) fn start_blocked(arguments: &str) -> Self {
        Self::spawn(Command::new(TICKCAST), arguments, true)
    }

    /// With a fault injected into its system calls. `-D` keeps it this process's own child.
    pub(crate) fn start_under_strace(options: &str, arguments: &str) -> Self {
        let mut command = Command::new("strace");
        command.args(["-D", "-o", "strace.log"]).args(options.split_whitespace()).arg(TICKCAST);
        Self::spawn(command, arguments, false)
    }

    /// Through programs that change something and then become the next, such as `ip netns exec far`.
    pub(crate) fn start_through(programs: &str, arguments: &str) -> Self {
        let mut command = Command::new("env");
        let path = format!("PATH={}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default());
        command.arg(path).args(programs.split_whitespace()).arg(TICKCAST);
        Self::spawn(command, arguments, false)
    }

    fn spawn(mut command: Command, arguments: &str, blocked: bool) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("process-{}", STARTED.fetch_add(1, Relaxed));
        let [output, log] = ["out", "log"].map(|ending| File::create(format!("{name}.{ending}")).unwrap());
        command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stderr(log);
        command.stdout(if blocked { Stdio::piped() } else { output.into() });
        if arguments.starts_with("subscribe") {
            command.args(["--stats", &format!("{name}.stats")]);
        }
        host::die_with_parent(&mut command);
        let child = command.spawn().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
        let output = BufReader::new(File::open(format!("{name}.out")).unwrap());
        let (half_line, lines) = Default::default();
        Self { child, arguments: arguments.into(), name, output, half_line, lines, copier: None }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.child.stdin.as_mut().expect("the input is open").write_all(bytes)
    }

    pub(crate) fn publish(&mut self, events: impl IntoIterator<Item = u64>) {
        self.write(events.into_iter().map(|number| event(number) + "\n").collect::<String>().as_bytes()).unwrap();
    }

    /// A publisher then marks the end of its stream.
    pub(crate) fn close_input(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn close_output(&mut self) {
        self.child.stdout = None;
    }

    /// Until there is something in the pipe that nobody reads.
    #[track_caller]
    pub(crate) fn await_output(&self) {
        assert!(host::wait_readable(self.child.stdout.as_ref().unwrap().as_raw_fd(), PATIENCE));
    }

    pub(crate) fn unblock(&mut self) {
        let (mut pipe, mut file) = (self.child.stdout.take().unwrap(), File::create(self.path("out")).unwrap());
        self.copier = Some(thread::spawn(move || io::copy(&mut pipe, &mut file).unwrap()));
    }

    fn path(&self, ending: &str) -> String {
        format!("{}.{ending}", self.name)
    }

    /// The whole lines of its output so far.
    pub(crate) fn lines(&mut self) -> &[Line] {
        while self.output.read_line(&mut self.half_line).unwrap() > 0 && self.half_line.ends_with('\n') {
            self.half_line.pop();
            self.lines.push(Line(std::mem::take(&mut self.half_line)));
        }
        &self.lines
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// A subscriber's counters, once it has exited.
    pub(crate) fn stats(&self) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.path("stats")).unwrap()).unwrap()
    }

    #[track_caller]
    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.stats()[name].as_u64().expect(name)
    }

    #[track_caller]
    pub(crate) fn assert_said(&self, words: &[&str]) {
        assert!(words.iter().all(|word| self.log().contains(word)), "`{}` did not say {words:?}", self.arguments);
    }

    /// Fails at once if the process exits first.
    #[track_caller]
    pub(crate) fn await_that(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let what = format!("`{}` {what}", self.arguments);
        let mut held = false;
        eventually(&what, || {
            let has_exited = !self.is_running();
            held = holds(self);
            held || has_exited
        });
        assert!(held, "it exited before {what}");
    }

    #[track_caller]
    pub(crate) fn await_log(&mut self, text: &str) {
        self.await_that(&format!("says {text:?}"), |process| process.log().contains(text));
    }

    /// Until it has printed this event, or a later one.
    #[track_caller]
    pub(crate) fn await_event(&mut self, number: u64) {
        self.await_that(&format!("prints event {number}"), |process| {
            messages(process.lines()).next_back().is_some_and(|line| line.event() >= number)
        });
    }

    #[track_caller]
    pub(crate) fn await_kind(&mut self, kind: &str) {
        self.await_that(&format!("prints a {kind}"), |process| count(process.lines(), kind) > 0);
    }

    /// Until a subscriber that does not spin has opened. Its poller comes before it joins its groups, so it must also have
    /// gone to sleep since.
    #[track_caller]
    pub(crate) fn await_open(&mut self) {
        self.await_that("has opened", |process| {
            let descriptors = fs::read_dir(format!("/proc/{}/fd", process.child.id())).into_iter().flatten().flatten();
            descriptors.filter_map(|fd| fs::read_link(fd.path()).ok()).any(|to| to.ends_with("anon_inode:[eventpoll]"))
                && process.all_threads().iter().all(|status| status.contains("State:\tS"))
        });
    }

    #[track_caller]
    pub(crate) fn await_status(&mut self) -> ExitStatus {
        self.await_that("exits", |process| !process.is_running());
        self.copier.take().map(JoinHandle::join);
        self.child.wait().unwrap()
    }

    /// Gives all of its output.
    #[track_caller]
    pub(crate) fn await_exit(&mut self, status: i32) -> &[Line] {
        assert_eq!(self.await_status().code(), Some(status), "the status of `{}`", self.arguments);
        self.lines()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub(crate) fn signal(&mut self, signal: i32) {
        // Once it has been waited for, its id may be another's.
        assert!(self.is_running(), "`{}` has exited", self.arguments);
        host::signal(&self.child, signal);
    }

    /// SIGTERM, which must end it with this status.
    #[track_caller]
    pub(crate) fn stop(&mut self, status: i32) -> &[Line] {
        self.signal(libc::SIGTERM);
        self.await_exit(status)
    }

    /// kill -9, of a process that must not have ended by itself.
    #[track_caller]
    pub(crate) fn kill(&mut self) -> &[Line] {
        self.child.kill().unwrap();
        assert_eq!(self.await_status().code(), None, "`{}` had exited", self.arguments);
        self.lines()
    }

    pub(crate) fn pause(&mut self) {
        self.signal(libc::SIGSTOP);
        let path = format!("/proc/{}/stat", self.child.id());
        eventually("it has stopped", || fs::read_to_string(&path).unwrap().contains(") T "));
    }

    /// Its other threads run on.
    pub(crate) fn hang_main_thread(&self, hangs: bool) {
        host::hang_main_thread(&self.child, hangs);
    }

    /// What `/proc` says of each of its threads.
    pub(crate) fn all_threads(&self) -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok()).collect()
    }

    /// The same, for those that have this name.
    pub(crate) fn threads(&self, name: &str) -> Vec<String> {
        self.all_threads().into_iter().filter(|status| status.starts_with(&format!("Name:\t{name}\n"))).collect()
    }

    pub(crate) fn resume(&mut self) {
        self.signal(libc::SIGCONT);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let exited = self.child.try_wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let lines = self.lines().to_vec();
            let notices: Vec<_> =
                lines.iter().filter(|line| !line.is_message()).take(12).map(|line| &*line.0).collect();
            let (printed, log) = (messages(&lines).count(), self.log());
            eprintln!("-- `{}` ({exited:?}): {printed} messages, {}\n{log}", self.arguments, notices.join(" "));
        }
    }
}
