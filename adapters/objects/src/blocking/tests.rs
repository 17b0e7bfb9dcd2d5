use super::*;

#[test]
fn an_error_keeps_its_code_and_no_secret() {
    let body = "<?xml?><Error><Code>SignatureDoesNotMatch</Code><Request>token:rotated</Request></Error>";
    let error = io::Error::other(format!("403 for my-key: {body}"));
    assert_eq!(describe(&error, &["my-key".into()]), "403 for ***: SignatureDoesNotMatch");
}
