use super::*;

#[test]
fn it_agrees_with_a_plain_comparison_at_every_length_and_place() {
    let text: Vec<_> = (b'a'..=b'z').collect();
    for (length, topic_length) in (0..24).flat_map(|length| (0..=26).map(move |topic| (length, topic))) {
        let prefix = Prefix::from(&text[..length]);
        for changed in 0..=topic_length {
            let mut topic = text[..topic_length].to_vec();
            topic.get_mut(changed).into_iter().for_each(|byte| *byte = 0);
            let expected = topic_length > length && changed >= length;
            assert_eq!(prefix.is_continued_by(&topic), expected, "{length} of {topic:?}");
        }
    }
}
