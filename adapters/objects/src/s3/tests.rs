use super::*;

const KEYS: &str = "AWS_ACCESS_KEY_ID=my-key AWS_SECRET_ACCESS_KEY=my-secret";

fn variables(text: &str) -> Variables {
    text.split(' ').filter_map(|it| it.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

/// Only the settings are looked at: no client is made.
#[test]
fn the_metadata_service_is_only_for_those_who_ask() {
    for lacking in ["", "AWS_ACCESS_KEY_ID=a", "AWS_ROLE_ARN=a", "AWS_PROFILE=a", "TICKCAST_AWS_INSTANCE_ROLE=0"] {
        assert!(settings(&variables(lacking)).unwrap_err().contains("needs credentials"), "{lacking}");
    }
    for enough in [KEYS, "AWS_SKIP_SIGNATURE=true", "TICKCAST_AWS_INSTANCE_ROLE=1"] {
        assert!(settings(&variables(enough)).is_ok(), "{enough}");
    }
}

#[test]
fn what_is_wrong_is_refused_without_repeating_a_secret() {
    let open = |place, more| backend(place, &variables(&format!("{KEYS} AWS_ENDPOINT_URL=http://127.0.0.1:1 {more}")));
    assert_eq!(open("bucket/a/b/", "").map(|it| it.location).as_deref(), Ok("s3://bucket/a/b"));
    let wrong = [
        ("", ""),
        ("my-key:my-secret@bucket/a", ""),
        ("bucket/a//b", ""),
        ("bucket/../b", ""),
        ("bucket", "AWS_SESSION_TOKEN=my-secret\n"),
        ("bucket", "AWS_REGION=a/b"),
        ("bucket", "AWS_ENDPOINT_URL=127.0.0.1:1"),
        ("bucket", "AWS_ENDPOINT_URL=http://my-key:my-secret@127.0.0.1:1"),
    ];
    for (place, more) in wrong {
        assert!(open(place, more).is_err_and(|why| !why.contains("my-")), "{place} {more}");
    }
}
