//! Whether the login would see a table's triggers. Without the TRIGGER privilege the catalog
//! lists none, and gives no error.

/// The lines of `SHOW GRANTS`, which include active roles.
pub struct Grants(Vec<String>);

impl Grants {
    pub fn new(lines: Vec<String>) -> Self {
        Self(lines)
    }

    /// Errs toward false: grants by wildcard, and any partial revoke, do not count.
    pub fn can_see_triggers(&self, database: &str, table: &str) -> bool {
        let objects = ["*.*".to_owned(), format!("{database}.*"), format!("{database}.{table}")];
        let covers = |line: &str| {
            let (privileges, rest) = line.strip_prefix("GRANT ")?.split_once(" ON ")?;
            let object = rest.split_once(" TO ")?.0.replace(['`', '"', '\\'], "");
            let has_trigger =
                privileges.split(", ").any(|name| matches!(name, "TRIGGER" | "ALL PRIVILEGES"));
            Some(has_trigger && objects.contains(&object))
        };
        self.0.iter().any(|line| covers(line) == Some(true))
            && !self.0.iter().any(|line| line.starts_with("REVOKE "))
    }
}
