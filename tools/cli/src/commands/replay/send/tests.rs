use super::*;

#[test]
fn a_watermark_is_sent_once_every_channel_has_passed_it() {
    let mut watermarks = WatermarkMerger { latest: Vec::new(), channels: 2, sent: None };
    let sent = [(0, 5), (0, 9), (2, 5), (2, 9), (2, 12)].map(|(at, time)| watermarks.advance(at, Timestamp(time)));
    assert_eq!(sent.map(|time| time.map(|time| time.0)), [None, None, Some(5), Some(9), None]);
}
