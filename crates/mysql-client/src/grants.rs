//! What the login may do. Without the right privilege the catalog lists no triggers, routines or
//! events, and gives no error.

use crate::connection::Connection;

/// The lines of `SHOW GRANTS`, which include active roles. Every answer errs toward false: grants
/// by wildcard, and any partial revoke, do not count.
pub struct Grants(Vec<String>);

impl Grants {
    pub async fn fetch(conn: &mut Connection) -> Self {
        Self(conn.rows("SHOW GRANTS").await.unwrap_or_default())
    }

    pub fn has_globally(&self, privilege: &str) -> bool {
        self.has(privilege, "*.*")
    }

    pub fn has_on_database(&self, privilege: &str, database: &str) -> bool {
        self.has_globally(privilege) || self.has(privilege, &format!("{database}.*"))
    }

    /// Whether a false answer may be wrong.
    pub fn has_wildcards(&self) -> bool {
        let has_pattern = |line: &String| {
            line.split_once(" ON ")
                .and_then(|(_, rest)| rest.rsplit_once(" TO "))
                .is_some_and(|(object, _)| object.contains('%'))
        };
        self.0.iter().any(|line| has_pattern(line) || line.starts_with("REVOKE "))
    }

    pub fn can_see_triggers(&self, database: &str, table: &str) -> bool {
        self.has_on_database("TRIGGER", database)
            || self.has("TRIGGER", &format!("{database}.{table}"))
    }

    fn has(&self, privilege: &str, object: &str) -> bool {
        let bare = |name: &str| name.replace(['`', '"', '\\'], "");
        let covers = |line: &str| {
            let (privileges, rest) = line.strip_prefix("GRANT ")?.split_once(" ON ")?;
            let is_granted = privileges
                .split([','])
                .any(|name| [privilege, "ALL PRIVILEGES"].contains(&name.trim()));
            Some(is_granted && bare(rest.rsplit_once(" TO ")?.0) == bare(object))
        };
        self.0.iter().any(|line| covers(line) == Some(true))
            && !self.0.iter().any(|line| line.starts_with("REVOKE "))
    }
}
