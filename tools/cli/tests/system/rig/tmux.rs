//! A `tickcast` command on a terminal whose screen can be read.

use std::fs;
use std::process::Command;

use super::{eventually, tool};

/// A tmux server, by the name of its socket. It ends when this is dropped.
pub(crate) struct Tmux(&'static str);

impl Tmux {
    pub(crate) fn start(name: &'static str, arguments: &str, (width, height): (u16, u16)) -> Self {
        let script = "stty -g > before; sh -c 'echo $$ > id; exec \"$0\" \"$@\"' \"$@\"; s=$?; stty -g | cmp - before && echo restored $s; exec cat";
        fs::write("run.sh", script).unwrap();
        let tmux = Self(name);
        tmux.run(&format!(
            "new-session -d -x {width} -y {height} sh run.sh {} {arguments}",
            env!("CARGO_BIN_EXE_tickcast")
        ));
        tmux
    }

    pub(crate) fn run(&self, line: &str) -> String {
        tool(&format!("tmux -u -S {} -f /dev/null {line}", self.0))
    }

    #[track_caller]
    pub(crate) fn await_screen(&self, what: &str, holds: impl Fn(&str) -> bool) {
        eventually(what, || holds(&self.run("capture-pane -p")));
    }

    /// By a key or by `SIGTERM`. The command must succeed, and put the terminal back.
    #[track_caller]
    pub(crate) fn leave(self, way: &str) {
        match way {
            "SIGTERM" => drop(Command::new("sh").args(["-c", "kill $(cat id)"]).status().unwrap()),
            key => drop(self.run(&format!("send-keys {key}"))),
        }
        self.await_screen("it has left", |it| it.trim().ends_with("restored 0") && !it.contains('│'));
        assert_eq!(self.run("display -p #{alternate_on}#{cursor_flag}").trim(), "01");
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let mut tmux = Command::new("tmux");
        tmux.args(["-S", self.0]);
        if std::thread::panicking() {
            tmux.args(["capture-pane", "-p", ";"]);
        }
        let _ = tmux.arg("kill-server").status();
    }
}
