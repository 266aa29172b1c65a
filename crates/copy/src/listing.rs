//! The names in a database, as far as the login can see them.

use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::ObjectKind;

/// Their rows live elsewhere, so writing to a copy of one would write to the source.
const PASS_THROUGH_ENGINES: [&str; 5] = ["federated", "connect", "spider", "sphinx", "mrg_myisam"];

#[derive(Default)]
pub struct Listing {
    pub tables: Vec<ListedTable>,
    /// Triggers are in their order of firing.
    pub objects: Vec<ListedObject>,
    /// Such as MariaDB's sequences and packages, each with its kind.
    pub others: Vec<(String, String)>,
}

pub struct ListedTable {
    pub name: String,
    /// In lower case.
    pub engine: String,
    /// An estimate.
    pub bytes: u64,
    pub has_history: bool,
}

pub struct ListedObject {
    pub kind: ObjectKind,
    pub name: String,
    /// A trigger's.
    pub table: Option<String>,
}

impl ListedTable {
    pub fn has_own_rows(&self) -> bool {
        !PASS_THROUGH_ENGINES.contains(&self.engine.as_str())
    }
}

impl Listing {
    /// Of the connection's current database. Only `with_sizes` does the server open each table.
    pub async fn fetch(conn: &mut Connection, with_sizes: bool) -> DbResult<Self> {
        let mut listing = Self::default();
        let details =
            if with_sizes { "LOWER(IFNULL(ENGINE, '')), IFNULL(DATA_LENGTH, 0)" } else { "'', 0" };
        let tables = format!(
            "SELECT TABLE_NAME, TABLE_TYPE, {details} FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() ORDER BY 1"
        );
        for (name, kind, engine, bytes) in
            conn.rows::<(String, String, String, u64)>(&tables).await?
        {
            match kind.as_str() {
                "BASE TABLE" | "SYSTEM VERSIONED" => listing.tables.push(ListedTable {
                    name,
                    engine,
                    bytes,
                    has_history: kind != "BASE TABLE",
                }),
                _ => listing.add(&kind, name, None),
            }
        }
        let objects = "SELECT ROUTINE_TYPE, ROUTINE_NAME, NULL FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() ORDER BY 1, 2; \
             SELECT 'TRIGGER', TRIGGER_NAME, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS \
             WHERE EVENT_OBJECT_SCHEMA = DATABASE() ORDER BY 3, ACTION_ORDER; \
             SELECT 'EVENT', EVENT_NAME, NULL FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() ORDER BY 2";
        for (kind, name, table) in
            conn.rows_among::<(String, String, Option<String>)>(objects).await?
        {
            listing.add(&kind, name, table);
        }
        Ok(listing)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tables
            .iter()
            .map(|table| &table.name)
            .chain(self.objects.iter().map(|object| &object.name))
    }

    fn add(&mut self, kind: &str, name: String, table: Option<String>) {
        match ObjectKind::ALL.into_iter().find(|known| known.keyword().eq_ignore_ascii_case(kind)) {
            Some(kind) => self.objects.push(ListedObject { kind, name, table }),
            None => self.others.push((kind.to_lowercase(), name)),
        }
    }
}
