//! Black-box tests of the `datax-rs` binary against real servers.
//!
//! They are one program, so that all share two servers: one with `local_infile` off and one with
//! it on. `DATAX_TEST_SOURCE` and `DATAX_TEST_TARGET` choose them.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod busy_servers;
mod changed_values;
mod check;
mod cluster;
mod conformance;
mod contention;
mod copy;
mod create_table;
mod defaults;
mod dirty_file;
mod examples;
mod extra_writers;
mod failover;
mod failures;
mod files;
mod follow;
mod groups;
mod hosted;
mod huge_rows;
mod job_files;
mod kept_values;
mod ledger;
mod limits;
mod logins;
mod moving_rows;
mod no_pad_keys;
mod reader_faults;
mod resume;
mod same_data;
mod schedulers;
mod secrets;
mod servers;
mod silence;
mod snapshot;
mod splitting;
mod support;
mod tls;
mod types;
mod verify;
mod watching;
mod write_paths;
mod writer_faults;
