//! The readers and writers, through their public interface, on files that the tests make.

mod captures;
mod damage;
mod databento;
mod itch;
mod make_capture;
mod make_itch;
mod output;
mod own;
mod streams;
mod support;
mod synthetic;
mod tables;
mod vendors;
