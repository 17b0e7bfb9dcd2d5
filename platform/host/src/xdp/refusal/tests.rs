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
