//! A target table: its columns, and the traits that decide how it may be written.

use datax_mysql_client::sql::{excerpt, utf8_literal};
use datax_mysql_client::{Connection, DbResult, Fault, TableColumn};

const TRANSACTIONAL_ENGINES: [&str; 5] = ["innodb", "rocksdb", "tokudb", "ndbcluster", "xengine"];

#[derive(Clone)]
pub struct Table {
    /// The table's name, as the job wrote it.
    pub name: String,
    /// The table's database and name, as the server knows them.
    pub resolved: (String, String),
    /// The table's CREATE TABLE after the name, where the login can see one.
    pub definition: Option<String>,
    pub columns: Vec<TableColumn>,
    /// The engine's name, in lower case; empty for a view.
    pub engine: String,
    pub triggers: Triggers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triggers {
    None,
    Some,
    Unknown,
}

/// The target column that a record's cell goes to; `None` drops the cell.
pub type Placement = Vec<Option<TableColumn>>;

impl Table {
    pub async fn references_itself(&self, conn: &mut Connection) -> DbResult<bool> {
        if self.definition.as_ref().is_some_and(|text| !text.contains("FOREIGN KEY")) {
            return Ok(false);
        }
        let (database, name) = (utf8_literal(&self.resolved.0), utf8_literal(&self.resolved.1));
        conn.row(&format!(
            "SELECT COUNT(*) > 0 FROM information_schema.KEY_COLUMN_USAGE \
             WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name} AND REFERENCED_TABLE_NAME = {name}"
        ))
        .await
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
                            format!("its columns are {}", excerpt(&known.join(", ")))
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
    ) -> impl Iterator<Item = &'a TableColumn> {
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

/// Whether a row meets the `condition`; false if the table cannot be asked.
pub async fn has_row(conn: &mut Connection, table: &str, condition: &str) -> DbResult<bool> {
    match conn.exact_rows::<u8>(&format!("SELECT 1 FROM {table} WHERE {condition} LIMIT 1")).await {
        Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => Ok(false),
        rows => Ok(!rows?.is_empty()),
    }
}
