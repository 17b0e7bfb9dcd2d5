use super::Page;

#[test]
fn a_label_cannot_end_its_sample_or_start_another() {
    let mut page = Page::default();
    page.gauge("x", "Help.").with(&[("name", "a\"} 1\nforged{b=\"\\")], 2);
    assert_eq!(page.into_text().lines().skip(2).collect::<Vec<_>>(), [r#"tickcast_x{name="a\"} 1\nforged{b=\"\\"} 2"#]);
}
