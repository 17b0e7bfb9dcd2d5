use super::*;

#[test]
fn a_whole_key_gives_its_topic_back() {
    let text = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for topic in (0..=TopicKey::WHOLE_BYTES).map(|length| &text[..length]) {
        assert_eq!(TopicKey::whole(topic).unwrap().topic(&mut Default::default()), topic);
    }
    assert!(TopicKey::whole(&text[..=TopicKey::WHOLE_BYTES]).is_none());
}
