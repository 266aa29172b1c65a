//! What one server understands.

use std::collections::{HashMap, HashSet};

use datax_mysql_client::charsets::Collations;
use datax_mysql_client::sql::tokens::Token;
use datax_mysql_client::{Connection, DbResult};

use crate::table::{ItemKind, TableDefinition};

pub struct Dialect {
    pub is_mariadb: bool,
    version: (u32, u32, u32),
    pub(crate) collations: HashSet<String>,
    /// Each charset's default collation.
    pub(crate) default_collations: HashMap<String, String>,
    /// The engines' names, in lower case.
    pub(crate) engines: HashSet<String>,
    /// This flag and the next hold for a session whose login may not turn them off.
    pub(crate) implies_timestamp_defaults: bool,
    pub(crate) generates_primary_keys: bool,
    /// The setting by which it refuses a table without a primary key.
    key_requirement: Option<&'static str>,
}

impl Dialect {
    /// For a target, `conn` must be under [`crate::prepare_to_define`].
    pub async fn fetch(conn: &mut Connection) -> DbResult<Self> {
        let defaults = "SELECT CHARACTER_SET_NAME, DEFAULT_COLLATE_NAME FROM information_schema.CHARACTER_SETS";
        let engines = "SELECT LOWER(ENGINE) FROM information_schema.ENGINES WHERE SUPPORT IN ('YES', 'DEFAULT')";
        let settings = "SHOW VARIABLES WHERE Variable_name IN ('explicit_defaults_for_timestamp', 'sql_generate_invisible_primary_key', \
'disabled_storage_engines', 'enforce_storage_engine', 'sql_require_primary_key', 'innodb_force_primary_key')";
        let [version, defaults, engines, settings] =
            conn.rows_of_each(["SELECT VERSION()", defaults, engines, settings]).await?;
        let version: String = version.collect::<String, _>()?;
        let mut numbers = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        let mut number = || numbers.next().unwrap_or(0);
        let settings: HashMap<String, String> = settings.collect()?;
        let is = |name: &str, value: &str| settings.get(name).is_some_and(|found| found == value);
        let listed =
            |name| settings.get(name).map(|names| names.to_lowercase()).unwrap_or_default();
        let (disabled, enforced) =
            (listed("disabled_storage_engines"), listed("enforce_storage_engine"));
        let mut engines: HashSet<String> = engines.collect()?;
        engines.retain(|engine| {
            disabled.split(',').all(|name| name.trim() != engine)
                && (enforced.is_empty() || *engine == enforced)
        });
        Ok(Self {
            key_requirement: ["sql_require_primary_key", "innodb_force_primary_key"]
                .into_iter()
                .find(|name| is(name, "ON")),
            implies_timestamp_defaults: is("explicit_defaults_for_timestamp", "OFF"),
            generates_primary_keys: is("sql_generate_invisible_primary_key", "ON"),
            is_mariadb: version.contains("MariaDB"),
            version: (number(), number(), number()),
            collations: Collations::fetch(conn).await?.into_names().collect(),
            default_collations: defaults.collect()?,
            engines,
        })
    }

    /// The setting by which it would refuse to create the `table`.
    pub fn setting_against(&self, table: &TableDefinition) -> Option<&'static str> {
        let has_key = match self.is_mariadb {
            true => table.engine() != "innodb" || table.identifying_key().is_some(),
            false => {
                self.generates_primary_keys || table.of_kind(ItemKind::PrimaryKey).next().is_some()
            }
        };
        self.key_requirement.filter(|_| !has_key)
    }

    /// Whether the two print a definition alike.
    pub fn is_release_of(&self, other: &Self) -> bool {
        self.version == other.version
    }

    /// Whether the token opens a version comment whose text this server does not read.
    pub fn skips(&self, token: &Token) -> bool {
        let Some(mark) = token.text.strip_prefix("/*") else { return false };
        let number: u32 = mark.trim_start_matches(['M', '!']).parse().unwrap_or(0);
        let is_for_others = if self.is_mariadb {
            (50700..100_000).contains(&number)
        } else {
            mark.starts_with('M')
        };
        is_for_others || self.version < (number / 10_000, number / 100 % 100, number % 100)
    }

    pub fn is_mysql_from(&self, version: (u32, u32, u32)) -> bool {
        !self.is_mariadb && self.version >= version
    }

    pub fn is_mariadb_from(&self, version: (u32, u32, u32)) -> bool {
        self.is_mariadb && self.version >= version
    }
}
