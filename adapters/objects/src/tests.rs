use std::io::Read;

use super::*;

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("broken"))
    }
}

#[test]
fn a_directory_keeps_whole_objects_of_any_size_and_nothing_of_a_failed_one() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("cold 100%#é");
    let store = open(&format!("{}/up/../", root.display())).unwrap();
    assert_eq!(store.location(), root.to_str().unwrap());
    assert!(store.list("").unwrap().is_empty() && store.length("a/b").unwrap().is_none());
    for length in [0, 5, blocking::PART_BYTES, 2 * blocking::PART_BYTES + 1] {
        let content = io::repeat(7).take(length as u64);
        store.write("a/b", &mut content.chain(&b"end"[..])).unwrap();
        let failed = store.write("a/b", &mut io::repeat(8).take(length as u64).chain(Broken));
        assert_eq!(failed.unwrap_err().to_string(), "broken");
        assert_eq!(store.length("a/b").unwrap(), Some(length as u64 + 3));
        assert_eq!(store.read("a/b", length as u64..length as u64 + 3).unwrap(), b"end");
    }
    assert_eq!([store.list("").unwrap(), store.list("a").unwrap()], [["a"], ["b"]]);
    assert!(root.join("a/b").is_file());
}

#[test]
fn a_read_of_a_directory_that_hangs_fails() {
    let scratch = tempfile::tempdir().unwrap();
    // Opening a pipe that has no writer waits for ever.
    assert!(std::process::Command::new("mkfifo").arg(scratch.path().join("pipe")).status().unwrap().success());
    let backend = directory(scratch.path().to_str().unwrap()).unwrap();
    let store = Blocking::new(Backend { read_time: Duration::from_millis(20), ..backend }, || false).unwrap();
    assert_eq!(store.read("pipe", 0..1).unwrap_err().to_string(), "the store gave no answer in 20ms");
}

#[test]
fn what_is_neither_s3_nor_a_directory_is_refused() {
    for location in ["gs://bucket", "s3:/bucket", "https://example.com/bucket", "", "a\nb"] {
        assert_eq!(open(location).err().map(|error| error.kind()), Some(ErrorKind::InvalidInput), "{location}");
    }
}
