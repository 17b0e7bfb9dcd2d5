//! Options that several commands share.

pub(crate) mod archive;
pub(crate) mod etcd;
pub(crate) mod feed;
pub(crate) mod input;
pub(crate) mod limits;
pub(crate) mod output;
pub(crate) mod past;
pub(crate) mod subscription;
pub(crate) mod units;
