//! The foreign keys that refer to the target's tables, from any table that the login can see.

use datax_mysql_client::{Connection, DbResult};

/// One column of such a key.
pub struct KeyColumn {
    pub parent: String,
    /// The child's database, and whether that is the parent's too.
    pub database: String,
    pub is_here: bool,
    pub child: String,
    /// The key's name.
    pub name: String,
    pub column: String,
    pub referred: String,
}

/// Each key's columns are together, and in its order.
pub async fn list(conn: &mut Connection) -> DbResult<Vec<KeyColumn>> {
    let query = "SELECT REFERENCED_TABLE_NAME, TABLE_SCHEMA, TABLE_SCHEMA = DATABASE(), \
                 TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME FROM \
                 information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_SCHEMA = DATABASE() \
                 ORDER BY 2, 4, 5, ORDINAL_POSITION";
    let named = |(parent, database, is_here, child, name, column, referred)| KeyColumn {
        parent,
        database,
        is_here,
        child,
        name,
        column,
        referred,
    };
    Ok(conn.rows(query).await?.into_iter().map(named).collect())
}
