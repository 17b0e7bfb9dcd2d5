//! What AF_XDP got, for a publisher or a subscriber.

use tickcast_host::XdpStatus;

use super::page::Page;

pub(super) fn show_xdp(page: &mut Page, role: &str, statuses: &[XdpStatus]) {
    for status in statuses {
        let interface = ("interface", &*status.interface);
        page.gauge(&format!("{role}_xdp_info"), "The mode that AF_XDP runs in.")
            .with(&[interface, ("mode", status.mode.name())], 1);
        page.gauge(&format!("{role}_xdp_locked_bytes"), "The memory that AF_XDP's buffers lock.")
            .with(&[interface], status.locked_bytes);
    }
}
