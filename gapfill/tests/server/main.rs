//! The server as its clients meet it: over real sockets, and through its core with a simulated clock.

mod bulk;
mod churn;
mod filtering;
mod follow;
mod groups;
mod inspection;
mod limits;
mod offsets;
mod ranges;
mod rig;
mod settling;
mod snapshots;
mod world;
