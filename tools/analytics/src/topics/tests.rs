use super::*;

#[test]
fn a_whole_key_gives_its_topic_back() {
    let text = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for topic in (0..=Key::WHOLE_BYTES).map(|length| &text[..length]) {
        assert_eq!(Key::whole(topic).unwrap().topic(&mut Default::default()), topic);
    }
    assert!(Key::whole(&text[..=Key::WHOLE_BYTES]).is_none());
}
