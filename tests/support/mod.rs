//! What the tests share.

mod databases;
mod job;
mod proxied;

pub use databases::{
    DatabasePair, INSERT, INSERTING, LOAD_DATA, LOADING, User, eventually, numbers, test_server,
};
pub use job::{Job, Outcome, datax};
pub use proxied::{KEYED, KEYLESS, ProxiedJob, ROWS, signal};
