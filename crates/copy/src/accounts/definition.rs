//! An account's `CREATE USER`, made fit for the target. It holds a password's hash, so no message may quote it.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_schema::Dialect;

use super::grant::AccountName;

/// The account clauses that MySQL 5.7 and MariaDB lack, the longer form of each first.
const CLAUSES_OF_8: [&[&str]; 9] = [
    &["PASSWORD", "HISTORY", ANY],
    &["PASSWORD", "REUSE", "INTERVAL", ANY, "DAY"],
    &["PASSWORD", "REUSE", "INTERVAL", "DEFAULT"],
    &["PASSWORD", "REQUIRE", "CURRENT", "DEFAULT"],
    &["PASSWORD", "REQUIRE", "CURRENT", "OPTIONAL"],
    &["PASSWORD", "REQUIRE", "CURRENT"],
    &["FAILED_LOGIN_ATTEMPTS", ANY],
    &["PASSWORD_LOCK_TIME", ANY],
    &["ATTRIBUTE", ANY],
];

pub struct Definition {
    pub statement: String,
    pub plugin: Option<String>,
    /// These roles may not exist yet, so they are set later.
    pub default_roles: Vec<AccountName>,
}

impl Definition {
    pub fn of_role(name: &AccountName) -> Self {
        Self {
            statement: format!("CREATE ROLE {}", name.quoted()),
            plugin: None,
            default_roles: Vec::new(),
        }
    }

    /// `printed` is the answer to `SHOW CREATE USER`.
    pub fn of_user(printed: &[u8], to: &Dialect) -> Self {
        let (mut sql, mut default_roles) = (Sql::parse(printed), Vec::new());
        if let Some(found) = sql.find(&["DEFAULT", "ROLE"]) {
            let end;
            (default_roles, end) = AccountName::parse_list(&sql, found.end);
            sql.replace(found.start..end, "");
        }
        if !to.is_mariadb {
            sql.swap(&["IDENTIFIED", "BY", "PASSWORD"], "IDENTIFIED WITH mysql_native_password AS");
        }
        if !to.is_mysql_from((8, 0, 0)) {
            CLAUSES_OF_8.iter().for_each(|clause| _ = sql.swap(clause, ""));
        }
        let plugin = sql
            .after(&["IDENTIFIED", "WITH"])
            .or(sql.after(&["IDENTIFIED", "VIA"]))
            .map(|token| token.name());
        Self { statement: sql.to_string(), plugin, default_roles }
    }

    /// Whether both have one password, and are both locked or both not.
    pub fn has_login_of(&self, other: &Self) -> bool {
        let login = |definition: &Self| {
            let sql = Sql::scan(&definition.statement);
            let hash = ["AS", "USING"].iter().find_map(|word| sql.after(&[word]));
            let hash = hash.or(sql.after(&["BY", "PASSWORD"])).map(|token| token.name());
            let bytes = |text: String| {
                text.strip_prefix("0x")
                    .and_then(|digits| hex::decode(digits).ok())
                    .unwrap_or(text.into())
            };
            (hash.map(bytes), sql.has(&["ACCOUNT", "LOCK"]))
        };
        login(self) == login(other)
    }
}
