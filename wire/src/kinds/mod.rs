//! The kinds of message, and what each one says.
//!
//! `table` lists the kinds, `layouts` has each one's struct, and `columns` names and types their fields. `define` turns
//! the table into code, so adding a kind does not change it.

pub(crate) mod columns;
pub(crate) mod define;
pub(crate) mod layouts;
pub(crate) mod table;
