//! One answer to a scrape. Every name gets the prefix `tickcast_`, and a counter's the suffix `_total`.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub(crate) struct Page(BTreeMap<String, MetricFamily>);

/// The samples of one name.
pub(crate) struct Family<'a>(&'a mut MetricFamily);

pub(crate) struct Sample(f64);

macro_rules! values {
    ($($kind:ty: $convert:expr,)*) => {$(
        impl From<$kind> for Sample {
            fn from(value: $kind) -> Self {
                Self($convert(value))
            }
        }
    )*};
}

values! {
    u64: |count| count as f64,
    usize: |count| count as f64,
    i32: f64::from,
    bool: f64::from,
    Duration: |time: Duration| time.as_secs_f64(),
}

impl Page {
    pub(crate) fn counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(format!("tickcast_{name}_total"), help, MetricType::COUNTER)
    }

    pub(crate) fn gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(format!("tickcast_{name}"), help, MetricType::GAUGE)
    }

    /// Adds a library's named counters. `helps` has a line for each, like `name: Help text.`
    pub(super) fn counters<'a>(&mut self, part: &str, all: impl Iterator<Item = (&'a str, u64)>, helps: &str) {
        for (name, count) in all {
            let help = helps.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": "));
            self.counter(&format!("{part}_{name}"), help.unwrap_or(name)).is(count);
        }
    }

    fn family(&mut self, name: String, help: &str, kind: MetricType) -> Family<'_> {
        Family(self.0.entry(name).or_insert_with_key(|name| {
            let mut family = MetricFamily::default();
            family.set_name(name.clone());
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        }))
    }

    pub(super) fn into_text(self) -> String {
        let families: Vec<_> = self.0.into_values().collect();
        TextEncoder::new().encode_to_string(&families).expect("every family has a name and a sample")
    }
}

impl Family<'_> {
    pub(crate) fn is(self, value: impl Into<Sample>) {
        self.with(&[], value);
    }

    pub(crate) fn with(self, labels: &[(&str, &str)], value: impl Into<Sample>) {
        let pair = |&(name, text): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(text.into());
            pair
        };
        let (mut metric, Sample(value)) = (Metric::from_label(labels.iter().map(pair).collect()), value.into());
        let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
        counter.set_value(value);
        gauge.set_value(value);
        // The encoder takes whichever the family's type says.
        metric.set_counter(counter);
        metric.set_gauge(gauge);
        self.0.mut_metric().push(metric);
    }
}
