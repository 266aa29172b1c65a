//! What one server understands.

use std::collections::{HashMap, HashSet};

use crate::charsets::Collations;
use crate::error::DbResult;
use crate::link::Link;

pub struct Dialect {
    pub is_mariadb: bool,
    version: (u32, u32, u32),
    pub(super) collations: HashSet<String>,
    /// By charset.
    pub(super) default_collations: HashMap<String, String>,
    /// In lower case.
    pub(super) engines: HashSet<String>,
}

impl Dialect {
    pub async fn fetch(link: &mut Link) -> DbResult<Self> {
        let version: String = link.row("SELECT VERSION()").await?;
        let mut numbers = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        let mut number = || numbers.next().unwrap_or(0);
        let defaults = "SELECT CHARACTER_SET_NAME, DEFAULT_COLLATE_NAME FROM information_schema.CHARACTER_SETS";
        let engines = "SELECT LOWER(ENGINE) FROM information_schema.ENGINES WHERE SUPPORT IN ('YES', 'DEFAULT')";
        Ok(Self {
            is_mariadb: version.contains("MariaDB"),
            version: (number(), number(), number()),
            collations: Collations::fetch(link).await?.into_names().collect(),
            default_collations: link.rows(defaults).await?.into_iter().collect(),
            engines: link.rows(engines).await?.into_iter().collect(),
        })
    }

    pub(super) fn is_mysql_from(&self, version: (u32, u32, u32)) -> bool {
        !self.is_mariadb && self.version >= version
    }

    pub(super) fn is_mariadb_from(&self, version: (u32, u32, u32)) -> bool {
        self.is_mariadb && self.version >= version
    }
}
