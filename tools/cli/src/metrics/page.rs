//! One answer to a scrape, in Prometheus's text format. Every name gets the prefix `tickcast_`, and a counter's the
//! suffix `_total`.

use std::collections::BTreeMap;
use std::fmt::Display;

/// The lines of each name, which must stay together.
#[derive(Default)]
pub(crate) struct Page(BTreeMap<String, String>);

/// The samples of one name.
pub(crate) struct Family<'a> {
    name: String,
    lines: &'a mut String,
}

impl Page {
    pub(crate) fn counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(format!("tickcast_{name}_total"), help, "counter")
    }

    pub(crate) fn gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(format!("tickcast_{name}"), help, "gauge")
    }

    /// Adds a library's named counters, each with its help.
    pub(super) fn counters<'a>(&mut self, part: &str, all: impl Iterator<Item = (&'a str, u64)>, helps: &[&str]) {
        all.zip(helps).for_each(|((name, count), help)| self.counter(&format!("{part}_{name}"), help).is(count));
    }

    fn family(&mut self, name: String, help: &str, kind: &str) -> Family<'_> {
        let head = || format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        Family { lines: self.0.entry(name.clone()).or_insert_with(head), name }
    }

    pub(super) fn into_text(self) -> String {
        self.0.into_values().collect()
    }
}

impl Family<'_> {
    pub(crate) fn is(self, number: impl Display) {
        self.with(&[], number);
    }

    pub(crate) fn with(self, labels: &[(&str, &str)], number: impl Display) {
        *self.lines += &format!("{}{} {number}\n", self.name, label_set(labels));
    }
}

fn label_set(labels: &[(&str, &str)]) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('\n', r"\n").replace('"', r#"\""#);
    let pairs: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}
