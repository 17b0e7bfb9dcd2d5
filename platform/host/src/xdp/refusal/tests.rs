use super::*;

fn facts(kernel: (u32, u32)) -> Facts {
    let capabilities = CapabilitySet::NET_RAW | CapabilitySet::NET_ADMIN | CapabilitySet::BPF;
    Facts { capabilities, kernel: Some(kernel), lock_limit: None, users: Vec::new() }
}

#[test]
fn an_old_kernel_is_named_with_the_one_that_is_needed() {
    let said = facts((5, 4)).explain("eth0", Step::Attach, Errno::INVAL);
    assert!(said.contains("needs Linux 5.9, and this is 5.4"), "{said}");
}

#[test]
fn only_an_older_kernel_asks_for_a_fourth_capability() {
    let said = facts((6, 1)).explain("eth0", Step::Program, Errno::ACCESS);
    assert!(said.contains("lacks CAP_PERFMON;") && said.contains("cap_bpf,cap_perfmon+ep"), "{said}");
    let said = facts((6, 6)).explain("eth0", Step::Program, Errno::PERM);
    assert!(said.contains("user namespace") && !said.contains("PERFMON"), "{said}");
}

#[test]
fn a_strangers_program_is_not_blamed_on_tickcast() {
    let said = facts((6, 6)).explain("eth0", Step::Attach, Errno::EXIST);
    assert!(said.contains("another program's") && said.contains("`ip link show eth0`"), "{said}");
}

#[test]
fn a_limit_that_would_be_enough_is_said_to_be_used_up() {
    let facts = Facts { lock_limit: Some(3 << 20), ..facts((6, 6)) };
    let said = |locked_bytes| facts.explain("eth0", Step::Socket { locked_bytes }, Errno::NOBUFS);
    assert!(said(2 << 20).contains("3072 KiB together, of which too much is in use;"));
    assert!(said(4 << 20).contains("3072 KiB together;"));
}

#[test]
fn the_cure_for_a_busy_interface_starts_with_a_subscribers() {
    for (receives, cure) in [(true, "--mirror --xdp"), (false, "--transport shm")] {
        let facts = Facts { users: vec![XdpUser { process: "pricer[7]".into(), receives }], ..facts((6, 6)) };
        let said = facts.explain("eth0", Step::Attach, Errno::BUSY);
        assert!(said.split_once("; ").unwrap().1.split(". ").next().unwrap().contains(cure), "{said}");
    }
}
