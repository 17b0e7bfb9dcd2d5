//! Stands for `session.rs` in a build without TLS. Its types have no values, so such a build can only refuse.

use std::{io, path::Path};

use crate::TrustError;

#[derive(Clone)]
pub(crate) enum Config {}

pub(crate) enum Session {}

impl Config {
    pub(crate) fn load(_: &Path) -> Result<Self, TrustError> {
        Err(TrustError::not_built("TLS", "tls"))
    }

    pub(crate) fn client(&self, _: &str) -> Result<Session, TrustError> {
        match *self {}
    }

    pub(crate) fn server(&self) -> Result<Session, TrustError> {
        match *self {}
    }
}

impl Session {
    pub(crate) fn peer_has_name(&self, _: &str) -> bool {
        match *self {}
    }

    pub(crate) fn handshake<S>(&mut self, _: &mut S) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn read<S>(&mut self, _: &mut S, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }

    pub(crate) fn write<S>(&mut self, _: &mut S, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }
}
