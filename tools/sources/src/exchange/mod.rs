//! Exchanges' live feeds: ITCH on MoldUDP64 or SoupBinTCP, and IEX's TOPS and DEEP.
//!
//! `driver` and `sockets` do the I/O, and the rest is a pure core. `handler` chooses the session. Its `stream` puts
//! messages in order with the sequencer that captures use, and fills holes by `requests`. The `translator` decodes them
//! and publishes their ticks under the `cursor`'s positions. `soup` is a connection, for `subscription` and `glimpse`.
//!
//! After a restart, `past_sessions` finds from the log's `history` where a session begins. The translator reads it again
//! as far as `resume` says, and then has `reissue` give the books if readers may lack them.

mod candidates;
mod cursor;
mod driver;
mod fingerprint;
mod glimpse;
mod handler;
mod history;
mod past_sessions;
mod predecessors;
mod reissue;
mod report;
mod requests;
mod resume;
mod seams;
mod sockets;
mod soup;
mod stream;
mod subscription;
mod translator;
mod undercurrent;
mod url;

pub use driver::{Exchange, ExchangeOptions};
pub use handler::Handler;
pub use report::ExchangeStats;
pub use seams::{ExchangeError, Network, Now, Sender, Server, Sink};
pub use soup::Login;
pub use url::{ExchangeUrl, UrlError};
