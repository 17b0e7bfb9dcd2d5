use super::*;

#[test]
fn one_address_cannot_take_every_place() {
    let (mut quota, [greedy, other, late]) =
        (ConnectionQuota::default(), [1, 2, 3].map(|n| IpAddr::from([10, 0, 0, n])));
    let mut fill = |address| (0..).take_while(|_| quota.check(address).map(|()| quota.take(address)).is_ok()).count();
    assert_eq!([greedy, other, late].map(&mut fill), [6144, 2048, 0]);
    quota.give_back(other);
    assert!(quota.check(greedy).unwrap_err().contains("6144 connections from 10.0.0.1"));
    assert_eq!(quota.check(late), Ok(()));
}

#[test]
fn a_share_is_half_the_buffer_within_its_range() {
    let share = |buffer_bytes| {
        ConnectionQuota { limits: Limits { buffer_bytes, ..Limits::default() }, ..ConnectionQuota::default() }
            .share_bytes()
    };
    assert_eq!([0, 100 << 10, usize::MAX].map(share), [16 << 10, 50 << 10, 256 << 10]);
}
