use super::is_same_topic;

#[test]
fn topics_that_differ_in_any_byte_or_in_length_are_not_the_same() {
    for length in 1..70 {
        let topic = vec![b'A'; length];
        assert!(is_same_topic(&topic, &topic.clone()) && !is_same_topic(&topic, &topic[1..]));
        for at in 0..length {
            let mut other = topic.clone();
            other[at] = b'B';
            assert!(!is_same_topic(&topic, &other), "byte {at} of {length}");
        }
    }
}
