//! The network between the client and the servers.

use std::time::Duration;

use anyhow::Result;
use datax_testdb::{Address, Proxy};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Source,
    Target,
    Both,
}

#[derive(Clone, Copy, Serialize)]
pub struct Link {
    /// The side that the delay and the limit apply to.
    pub far: Side,
    pub delay_ms: u64,
    pub mbit: Option<u64>,
}

impl Link {
    pub fn is_far(self, side: Side) -> bool {
        (self.delay_ms > 0 || self.mbit.is_some()) && [side, Side::Both].contains(&self.far)
    }

    /// The proxy through which clients reach that `side`, if it is far.
    pub fn proxy(self, side: Side, server: &Address) -> Result<Option<Proxy>> {
        if !self.is_far(side) {
            return Ok(None);
        }
        let proxy = Proxy::start(server, Duration::from_millis(self.delay_ms))?;
        self.mbit.inspect(|&mbit| proxy.limit_bandwidth(mbit));
        Ok(Some(proxy))
    }

    /// The end of a scenario's title.
    pub fn remark(self) -> String {
        if !self.is_far(self.far) {
            return String::new();
        }
        let far = format!("{:?}", self.far).to_lowercase();
        let limit = self.mbit.map(|mbit| format!(" at {mbit} Mbit/s")).unwrap_or_default();
        format!(", {far} {} ms away{limit}", self.delay_ms)
    }
}
