//! A target table: its columns, and the traits that decide how it may be written.

use mysql_async::Row;

use super::column::TargetColumn;
use super::connection::Connection;
use crate::error::{DbError, DbResult};
use crate::sql::utf8_literal;

const TRANSACTIONAL_ENGINES: [&str; 5] = ["innodb", "rocksdb", "tokudb", "ndbcluster", "xengine"];

#[derive(Clone)]
pub struct Table {
    /// As the job wrote it.
    pub name: String,
    pub columns: Vec<TargetColumn>,
    /// In lower case; empty for a view or a temporary table.
    engine: String,
    pub triggers: Triggers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triggers {
    None,
    Some,
    Unknown,
}

/// The target column that a record's cell goes to; `None` drops the cell.
pub type Placement = Vec<Option<TargetColumn>>;

impl Table {
    pub async fn describe(connection: &mut Connection, name: &str) -> DbResult<Self> {
        let link = &mut connection.link;
        let rows: Vec<Row> = link.rows(&format!("SHOW FULL COLUMNS FROM {name}")).await?;
        let columns = rows.iter().map(TargetColumn::from_row).collect::<DbResult<Vec<_>>>()?;
        // The server resolves the name, however the job quoted or qualified it.
        let first =
            columns.first().map(|column| crate::sql::identifier(&column.name)).unwrap_or_default();
        let described = link.describe(&format!("SELECT {first} FROM {name}")).await?;
        let origin =
            described.first().ok_or(DbError::Other("the table has no columns".to_owned()))?;
        let (database, table) = (origin.schema_str(), origin.org_table_str());
        let (in_database, named) = (utf8_literal(&database), utf8_literal(&table));
        let (engine, triggers): (Option<String>, u64) = link
            .row(&format!(
                "SELECT (SELECT MAX(ENGINE) FROM information_schema.TABLES \
                         WHERE TABLE_SCHEMA = {in_database} AND TABLE_NAME = {named}), \
                        (SELECT COUNT(*) FROM information_schema.TRIGGERS \
                         WHERE EVENT_OBJECT_SCHEMA = {in_database} AND EVENT_OBJECT_TABLE = {named} \
                         AND EVENT_MANIPULATION = 'INSERT')"
            ))
            .await?;
        let triggers = match triggers {
            0 if connection.grants.can_see_triggers(&database, &table) => Triggers::None,
            0 => Triggers::Unknown,
            _ => Triggers::Some,
        };
        Ok(Self {
            name: name.to_owned(),
            columns,
            engine: engine.unwrap_or_default().to_lowercase(),
            triggers,
        })
    }

    pub fn can_roll_back(&self) -> bool {
        TRANSACTIONAL_ENGINES.contains(&self.engine.as_str())
    }

    pub fn is_innodb(&self) -> bool {
        self.engine == "innodb"
    }

    /// The names that `*` stands for.
    pub fn visible_columns(&self) -> Vec<String> {
        self.columns
            .iter()
            .filter(|column| !column.invisible)
            .map(|column| column.name.clone())
            .collect()
    }

    /// Under `*`, generated columns keep their positions and the server computes them.
    pub fn place(&self, names: &[String], is_star: bool) -> Result<Placement, String> {
        let place = |name: &String| {
            let found = self
                .columns
                .iter()
                .find(|column| column.name.to_lowercase() == name.to_lowercase());
            match found {
                Some(column) if !column.generated => Ok(Some(column.clone())),
                Some(_) if is_star => Ok(None),
                Some(_) => Err(format!(
                    "{name} is a generated column of {}; leave it out on both sides",
                    self.name
                )),
                None => {
                    let known: Vec<_> =
                        self.columns.iter().map(|column| column.name.as_str()).collect();
                    let remedy = match datax_job::nearest(name, &known) {
                        Some(likely) => format!("did you mean {likely}?"),
                        None => {
                            format!("its columns are {}", crate::sql::excerpt(&known.join(", ")))
                        }
                    };
                    Err(format!("{} has no column {name}; {remedy}", self.name))
                }
            }
        };
        names.iter().map(place).collect()
    }

    /// The columns that the job does not write.
    pub fn left_out<'a>(
        &'a self,
        placement: &'a Placement,
    ) -> impl Iterator<Item = &'a TargetColumn> {
        self.columns
            .iter()
            .filter(|column| !placement.iter().flatten().any(|placed| placed.name == column.name))
    }
}

pub fn check_width(read: usize, placement: &Placement, table: &str) -> Result<(), String> {
    if read == placement.len() {
        return Ok(());
    }
    Err(format!(
        "the reader yields {read} columns, but {} are written to {table}; make the two lists match",
        placement.len()
    ))
}
