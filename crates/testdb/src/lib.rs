//! Throwaway MySQL servers and HDFS, and a proxy that injects faults, for tests and xtask.

mod address;
mod application;
mod client;
mod data_directory;
mod examples;
mod flavour;
mod hdfs;
mod process;
mod provider;
mod proxy;
mod server;

pub use address::Address;
pub use application::Application;
pub use client::{Client, Database};
pub use examples::example_job;
pub use flavour::Flavour;
pub use hdfs::Hdfs;
pub use provider::conda_programs;
pub use proxy::{Direction, Fault, Proxy};
pub use server::{Server, Wanted, unused_port};
