use super::*;

fn packet(source: &str, group: &str, datagram: &[u8]) -> Vec<u8> {
    let headers = Headers::new([2, 0, 0, 0, 0, 1], source.parse().unwrap(), group.parse().unwrap(), 3);
    let mut buffer = vec![0xee; 2048];
    let length = headers.write_packet(&mut buffer, |room| {
        room[..datagram.len()].copy_from_slice(datagram);
        datagram.len()
    });
    buffer[..length].to_vec()
}

/// A byte at a time, and apart from the code under test.
fn is_checksum_right(bytes: &[u8]) -> bool {
    let weighted = bytes.iter().enumerate().map(|(at, &byte)| u64::from(byte) << if at % 2 == 0 { 8 } else { 0 });
    weighted.sum::<u64>() % 0xffff == 0
}

#[test]
fn an_ipv4_packet_has_the_groups_ethernet_address_its_ttl_and_a_checksum() {
    let packet = packet("198.18.0.1:4000", "239.255.77.1:7701", b"quote");
    assert_eq!(packet[..14], [1, 0, 0x5e, 0x7f, 77, 1, 2, 0, 0, 0, 0, 1, 8, 0]);
    assert_eq!(packet[14..24], [0x45, 0, 0, 33, 0, 0, 0x40, 0, 3, 17]);
    assert_eq!(packet[26..42], [198, 18, 0, 1, 239, 255, 77, 1, 0x0f, 0xa0, 0x1e, 0x15, 0, 13, 0, 0]);
    assert!(is_checksum_right(&packet[14..34]));
    assert_eq!(&packet[parse(&packet).unwrap().1], b"quote");
}

#[test]
fn an_ipv6_packet_has_a_udp_checksum_which_is_never_zero() {
    for word in 0..=u16::MAX {
        let datagram = [&word.to_be_bytes()[..], &b"quote"[..usize::from(word % 5)]].concat();
        let packet = packet("[fd00::1]:4000", "[ff15::102:304]:7701", &datagram);
        let length = datagram.len() as u8 + 8;
        assert_eq!(packet[..6], [0x33, 0x33, 1, 2, 3, 4]);
        assert_eq!(packet[12..22], [0x86, 0xdd, 0x60, 0, 0, 0, 0, length, 17, 3]);
        assert!(is_checksum_right(&[&[0, length, 0, 17], &packet[22..]].concat()));
        assert_ne!(packet[60..62], [0, 0]);
        assert_eq!(packet[parse(&packet).unwrap().1], datagram);
    }
}

#[test]
fn padding_is_left_out_and_a_false_length_stays_within_the_packet() {
    let mut packet = packet("198.18.0.1:4000", "239.255.77.1:7701", b"quote");
    assert!((0..42).all(|length| parse(&packet[..length]).is_none()));
    assert_eq!(parse(&packet[..45]).unwrap().1, 42..45);
    packet.resize(60, 0);
    assert_eq!(parse(&packet).unwrap().1, 42..47);
    packet[39] = 7;
    assert!(parse(&packet).unwrap().1.is_empty());
}
