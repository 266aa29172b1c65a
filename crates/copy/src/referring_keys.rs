//! The foreign keys that refer to the target's tables, from any table that the login can see.

use datax_database::Target;
use datax_mysql_client::sql::{TableName, utf8_literal};
use datax_mysql_client::{Connection, DbResult};

/// One column of such a key. Its tables' names are folded.
pub struct KeyColumn {
    pub parent: TableName,
    pub child: TableName,
    /// The key's name.
    pub name: String,
    pub column: String,
    pub referred: String,
}

/// Each key's columns are together, and in its order.
pub async fn list(conn: &mut Connection, target: &Target) -> DbResult<Vec<KeyColumn>> {
    let databases =
        Vec::from_iter(target.databases.keys().map(|name| utf8_literal(target.fold(name))));
    let query = format!(
        "SELECT REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, \
         REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE \
         WHERE CONVERT(REFERENCED_TABLE_SCHEMA USING utf8mb4) COLLATE utf8mb4_bin IN ({}) ORDER BY 3, 4, 5, ORDINAL_POSITION",
        databases.join(",")
    );
    let table = |database, table| target.fold_table(&TableName { database, table });
    let named = |(parent_database, parent, database, child, name, column, referred)| KeyColumn {
        parent: table(parent_database, parent),
        child: table(database, child),
        name,
        column,
        referred,
    };
    Ok(conn.rows(&query).await?.into_iter().map(named).collect())
}
