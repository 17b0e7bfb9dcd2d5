//! What a subscriber can reach, and what it is checked against.

use crate::group::GroupChecker;
use crate::ledger::Ledger;
use crate::network::Network;
use crate::server::Server;

pub(crate) struct Environment {
    pub(crate) network: Network,
    pub(crate) servers: Vec<Server>,
    pub(crate) ledger: Ledger,
    pub(crate) group: Option<GroupChecker>,
}
