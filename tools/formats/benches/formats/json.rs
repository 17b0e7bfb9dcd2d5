//! The job of the JSON reader, done by our parser and by `serde_json`: an object's names and values, as text.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::json_object::Object;

pub(crate) fn ours(line: &[u8], object: &mut Object) {
    object.read(line).expect("the line is an object");
}

/// It does a little less than ours, since it decodes no escapes and flattens no inner objects.
pub(crate) fn library(line: &[u8], object: &mut Object) {
    object.names.clear();
    object.values.clear();
    serde_json::Deserializer::from_slice(line).deserialize_map(object).expect("the line is an object");
}

impl<'a> Visitor<'a> for &mut Object {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry::<&str, &RawValue>()? {
            self.names.text.extend_from_slice(name.as_bytes());
            self.names.end_cell();
            self.values.text.extend_from_slice(value.get().trim_matches('"').as_bytes());
            self.values.end_cell();
        }
        Ok(())
    }
}
