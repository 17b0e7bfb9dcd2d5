//! Runs `ip` and `nft`. Each call takes a private namespace, so none can change the host's own network.

use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::namespace::Namespace;

/// A system program. An ordinary user's path often lacks their folders.
pub(super) fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())).process_group(0);
    command
}

/// Runs one `ip` command for each line.
pub(super) fn ip(namespace: &Namespace, lines: &str) -> Result<()> {
    run(namespace, "ip", &["-batch", "-"], lines).map(drop)
}

/// Adds the firewall table `bench` of a family, such as `ip` or `bridge`.
pub(super) fn add_table(namespace: &Namespace, family: &str, body: &str) -> Result<()> {
    run(namespace, "nft", &[&format!("table {family} bench {{ {body} }}")], "").map(drop)
}

/// Deletes that table. What it returns reads the `packets` or the `bytes` of one of the table's counters.
pub(super) fn take_table(namespace: &Namespace, family: &str) -> Result<impl Fn(&str, &str) -> Result<u64>> {
    let listing: Value = serde_json::from_slice(&run(namespace, "nft", &["-j", "list counters"], "")?)?;
    run(namespace, "nft", &[&format!("delete table {family} bench")], "")?;
    Ok(move |name: &str, field: &str| {
        let mut counters = listing["nftables"].as_array().into_iter().flatten().map(|item| &item["counter"]);
        let count = counters.find(|counter| counter["name"] == name).and_then(|counter| counter[field].as_u64());
        count.context("nft did not list its counters")
    })
}

fn run(namespace: &Namespace, name: &str, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
    let mut command = tool(name);
    namespace.enter(command.args(arguments));
    let mut child = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let package = if name == "nft" { "nftables" } else { "iproute2" };
            bail!("this benchmark needs the program `{name}`, which was not found; install {package}")
        }
        child => child.with_context(|| format!("cannot run {name} in a private network namespace"))?,
    };
    // If it stops reading, its status says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
