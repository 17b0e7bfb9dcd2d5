//! Aeron and ZeroMQ for `tickcast bench --peer`. `systems` lists them, and `worker JOB` runs one side of one.

mod aeron;
mod zeromq;

use std::process::ExitCode;

use anyhow::{Result, bail};
use tickcast_bench::harness::Worker;

const SYSTEMS: &str = r#"[["aeron", "multicast"], ["aeron-tuned", "multicast"], ["aeron-ipc", "shm"],
    ["zeromq", "multicast"], ["zeromq-tcp", "tcp"]]"#;

fn run() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "systems" => println!("{SYSTEMS}"),
        [command, job] if command == "worker" => {
            let worker = Worker::start(job)?;
            worker.pin()?;
            if worker.job.system.starts_with("aeron") { aeron::run(&worker)? } else { zeromq::run(&worker)? }
        }
        _ => bail!("this program is run by `tickcast bench latency --peer PATH`"),
    }
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
