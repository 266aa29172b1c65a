//! Accounts' names, and the lines of `SHOW GRANTS`.

use std::fmt;

use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_client::sql::{Sql, identifier};

#[derive(Clone, PartialEq, Eq)]
pub struct AccountName {
    pub user: String,
    /// `None` for a role of MariaDB's.
    pub host: Option<String>,
}

pub enum Grant {
    Privileges(Privileges),
    Roles {
        roles: Vec<AccountName>,
        is_grantable: bool,
    },
    DefaultRole(AccountName),
    /// Global privileges that one database is exempt from.
    Revoked(Vec<String>),
}

#[derive(Clone)]
pub struct Privileges {
    /// Each privilege, with its columns if it has any.
    pub list: Vec<String>,
    /// `FUNCTION`, `PROCEDURE` or the like, or else empty.
    pub kind: String,
    /// `None` is all. For all of its objects, a database is a pattern.
    pub database: Option<String>,
    /// False if the `database` is a plain name all the same.
    pub is_pattern: bool,
    pub object: Option<String>,
    pub is_grantable: bool,
}

impl AccountName {
    /// The name that starts at token `at`, and where it ends.
    pub fn parse(sql: &Sql, at: usize) -> Option<(Self, usize)> {
        let host = sql.matches_at(at + 1, &["@", ANY]).then(|| sql.0[at + 2].name());
        let end = at + if host.is_some() { 3 } else { 1 };
        Some((Self { user: sql.0.get(at)?.name(), host }, end))
    }

    /// The account names that start at token `at`, with commas between them, and where they end.
    pub fn parse_list(sql: &Sql, mut at: usize) -> (Vec<Self>, usize) {
        let mut names = Vec::new();
        while let Some((name, end)) = Self::parse(sql, at) {
            names.push(name);
            if !sql.matches_at(end, &[","]) {
                return (names, end);
            }
            at = end + 1;
        }
        (names, at)
    }

    pub fn quoted(&self) -> String {
        self.host
            .iter()
            .fold(identifier(&self.user), |user, host| format!("{user}@{}", identifier(host)))
    }
}

impl fmt::Display for AccountName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.user)?;
        self.host.iter().try_for_each(|host| write!(f, "@{host}"))
    }
}

impl Grant {
    /// `None` for a line that gives the `account` itself nothing.
    pub fn parse(line: &[u8], account: &AccountName) -> Option<Self> {
        let sql = Sql::parse_with(line, false);
        if sql.matches_at(0, &["SET", "DEFAULT", "ROLE"]) {
            return Some(Self::DefaultRole(AccountName::parse(&sql, 3)?.0));
        }
        let list = |end: usize| {
            let parts = sql.0[1..end].split(|token| token.depth == 0 && token.is(","));
            Vec::from_iter(parts.map(|tokens| Sql(tokens.to_vec()).to_string()))
        };
        if sql.matches_at(0, &["REVOKE"]) {
            return Some(Self::Revoked(list(sql.find(&["ON"])?.start)));
        }
        let to = sql.find(&["TO"]).filter(|_| sql.matches_at(0, &["GRANT"]))?;
        // MariaDB also lists the grants of a role's roles, and those of PUBLIC.
        if AccountName::parse(&sql, to.end)?.0.user != account.user {
            return None;
        }
        let Some(on) = sql.find(&["ON"]) else {
            return Some(Self::Roles {
                roles: AccountName::parse_list(&sql, 1).0,
                is_grantable: sql.has(&["ADMIN", "OPTION"]),
            });
        };
        let name =
            |at: usize| sql.0.get(at).filter(|token| !token.is("*")).map(|token| token.name());
        let dot = to.start.checked_sub(2).filter(|&dot| sql.0[dot].is("."));
        Some(Self::Privileges(Privileges {
            list: list(on.start),
            is_pattern: true,
            kind: dot.map(|dot| sql.part(on.end..dot - 1).to_string()).unwrap_or_default(),
            database: dot.and_then(|dot| name(dot - 1)),
            object: dot.and_then(|dot| name(dot + 1)),
            is_grantable: sql.part(to.end..sql.0.len()).has(&["GRANT", "OPTION"]),
        }))
    }
}

impl Privileges {
    pub fn is_empty(&self) -> bool {
        self.list == ["USAGE"] && !self.is_grantable
    }
}
