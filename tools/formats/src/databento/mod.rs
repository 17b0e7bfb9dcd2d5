//! Databento's records. Its binary encoding is read in `binary` and its CSV and JSON in `table`, and both then go
//! through [`Records`], so that all its encodings give the same ticks.

mod binary;
mod fields;
mod instruments;
mod records;
mod top;

pub(crate) use binary::Dbn;
pub(crate) use fields::{
    DefinitionFields, ImbalanceFields, StatisticFields, is_sampled, market, passed_over, price, reports_skipping, side,
    status,
};
pub(crate) use records::{Content, OrderRecord, Record, Records};
