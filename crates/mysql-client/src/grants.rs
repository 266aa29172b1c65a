//! What the login may do. Without the right privilege the catalog lists no triggers, routines or
//! events, and gives no error.

use wildmatch::WildMatchPattern;

use crate::connection::Connection;
use crate::sql::Sql;

/// The lines of `SHOW GRANTS`, which include active roles. Every answer errs toward false.
pub struct Grants(Vec<String>);

impl Grants {
    pub async fn fetch(conn: &mut Connection) -> Self {
        Self(conn.rows("SHOW GRANTS").await.unwrap_or_default())
    }

    pub fn has_globally(&self, privilege: &str) -> bool {
        self.lines("GRANT").any(|line| line.object() == ("*", "*") && line.has(privilege))
    }

    /// Globally, and revoked for no database.
    pub fn has_everywhere(&self, privilege: &str) -> bool {
        self.has_globally(privilege) && !self.lines("REVOKE").any(|line| line.has(privilege))
    }

    pub fn has_on_database(&self, privilege: &str, database: &str) -> bool {
        let of_databases =
            |verb| self.lines(verb).filter(|line| line.object().0 != "*" && line.object().1 == "*");
        let is_revoked =
            of_databases("REVOKE").any(|line| line.names(database) && line.has(privilege));
        // The server takes one grant, the most specific, and does not add them up.
        let (exact, others): (Vec<_>, Vec<_>) =
            of_databases("GRANT").partition(|line| line.names(database));
        let mut matching = others.iter().filter(|line| line.matches(database)).peekable();
        let is_granted = match exact.is_empty() {
            true => matching.peek().is_some() && matching.all(|line| line.has(privilege)),
            false => exact.iter().any(|line| line.has(privilege)),
        };
        is_granted || self.has_globally(privilege) && !is_revoked
    }

    pub fn can_see_triggers(&self, database: &str, table: &str) -> bool {
        self.has_on_database("TRIGGER", database)
            || self
                .lines("GRANT")
                .any(|line| line.names(database) && line.object().1 == table && line.has("TRIGGER"))
    }

    fn lines(&self, verb: &'static str) -> impl Iterator<Item = Line> {
        self.0.iter().filter_map(move |text| {
            let (privileges, rest) = text.strip_prefix(verb)?.split_once(" ON ")?;
            let object = Sql::parse_with(rest.as_bytes(), false);
            let [database, _, table, ..] = &object.0[..] else { return None };
            object.matches_at(1, &["."]).then(|| Line {
                privileges: privileges.to_owned(),
                database: database.name(),
                table: table.name(),
            })
        })
    }
}

struct Line {
    privileges: String,
    /// A pattern, as for LIKE.
    database: String,
    table: String,
}

impl Line {
    fn object(&self) -> (&str, &str) {
        (&self.database, &self.table)
    }

    fn has(&self, privilege: &str) -> bool {
        self.privileges.split(',').any(|name| [privilege, "ALL PRIVILEGES"].contains(&name.trim()))
    }

    fn names(&self, database: &str) -> bool {
        self.database.replace('\\', "") == database
    }

    fn matches(&self, database: &str) -> bool {
        is_database_among(&self.database, database)
    }
}

/// Whether the `pattern` of a grant on whole databases covers this one.
pub fn is_database_among(pattern: &str, database: &str) -> bool {
    // No name holds a NUL, so it can stand for a `_` that is no wildcard.
    WildMatchPattern::<'%', '_'>::new(&pattern.replace("\\_", "\0"))
        .matches(&database.replace('_', "\0"))
}
