//! The flags that choose a task's servers.

use anyhow::Result;
use datax_testdb::Wanted;

#[derive(clap::Args)]
pub struct Servers {
    /// 5.7, 8.4, 9, mariadb, or mysql://user:password@host:port
    #[arg(long, env = Wanted::SOURCE, hide_env_values = true, default_value = "8.4")]
    pub source: String,
    /// The same, for the server that has local_infile on
    #[arg(long, env = Wanted::TARGET, hide_env_values = true, default_value = "8.4")]
    pub target: String,
}

impl Servers {
    /// The two servers, parsed here rather than by clap, whose error would repeat the password.
    pub fn wanted(&self) -> Result<[Wanted; 2]> {
        let parse = |text: &str| text.parse().map_err(anyhow::Error::msg);
        Ok([parse(&self.source)?, parse(&self.target)?])
    }
}
