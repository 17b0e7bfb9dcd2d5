use super::*;

#[test]
fn only_a_plain_url_names_a_member() {
    assert_eq!(member("http://[::1]:2379/", false).unwrap(), "http://[::1]:2379");
    assert_eq!(member("https://etcd.example", true).unwrap(), "https://etcd.example");
    for bad in ["", "a:2379", "ftp://a", "http://:1", "http://a:99999", "http://a:1/v3", "http://a:1?b", "http://"] {
        assert!(member(bad, false).unwrap_err().contains("is not an etcd URL"), "{bad}");
    }
    assert!(!member("http://me:secret@a", false).unwrap_err().contains("secret"));
    assert!(member("http://a:1", true).unwrap_err().contains("https://"));
}

#[test]
fn settings_past_their_limits_are_refused() {
    let good = EtcdOptions::new(["http://127.0.0.1:2379"], &Feed::default());
    assert!(good.check().is_ok() && good.prefix == "/tickcast/239.255.77.1:7701");
    let changes: [fn(&mut EtcdOptions); 5] = [
        |it| it.endpoints.clear(),
        |it| it.prefix = "/".into(),
        |it| it.prefix = "a\nb".into(),
        |it| it.lease = Duration::from_secs(1),
        |it| it.lease = Duration::from_millis(2500),
    ];
    for change in changes {
        let mut bad = good.clone();
        change(&mut bad);
        assert!(bad.check().is_err(), "{bad:?}");
    }
}

#[test]
fn a_byte_order_mark_does_not_hide_the_first_certificate() {
    let (file, pem) = (
        tempfile::NamedTempFile::new().unwrap(),
        "-----BEGIN CERTIFICATE-----\r\nAQID\r\n-----END CERTIFICATE-----\r\n",
    );
    std::fs::write(&file, format!("\u{feff}{pem}{pem}")).unwrap();
    assert_eq!(certificates(file.path()).unwrap().len(), 2);
}
