//! The store and replay, on a real disk and real rings.

mod formats;
mod objects;
mod replay;
mod rig;
mod store;
