//! Counts the copied rows whose foreign key has no parent.

use datax_engine::Result;
use datax_mysql_client::error::NO_SUCH_TABLE;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Fault};
use datax_mysql_schema::{Item, Notes};

use crate::table_copy::TableCopy;

pub async fn report(
    conn: &mut Connection,
    table: &TableCopy,
    key: &Item,
    notes: &Notes,
) -> Result<()> {
    let Some((columns, parent)) = key.columns().zip(key.reference()) else { return Ok(()) };
    let (subject, mut parent_table) =
        (format!("{} ({})", table.target.table, key.label()), identifier(&parent.table));
    if let Some(database) = &parent.database {
        notes.add(&subject, format!("still refers to the database {database}"));
        parent_table = format!("{}.{parent_table}", identifier(database));
    }
    let (mut conditions, mut joins) = (Vec::from_iter(table.filter.clone()), Vec::new());
    for (own, theirs) in columns.iter().zip(&parent.columns) {
        conditions.push(format!("child.{} IS NOT NULL", identifier(own)));
        joins.push(format!("parent.{} = child.{}", identifier(theirs), identifier(own)));
    }
    let query = format!(
        "SELECT COUNT(*) FROM {} child WHERE {} AND NOT EXISTS (SELECT 1 FROM {parent_table} parent WHERE {})",
        identifier(&table.target.table),
        conditions.join(" AND "),
        joins.join(" AND ")
    );
    let remark = match conn.row::<u64>(&query).await {
        Ok(0) => return Ok(()),
        Ok(1) => format!("1 orphan row has no parent in {}", parent.table),
        Ok(count) => format!("{count} orphan rows have no parent in {}", parent.table),
        Err(error) if error.code() == Some(NO_SUCH_TABLE) => {
            format!("refers to {}, which the target lacks", parent.table)
        }
        Err(error) if error.fault() == Fault::Job => {
            format!("its orphans could not be counted: {error}")
        }
        Err(error) => return Err(error.into()),
    };
    notes.add(subject, remark);
    Ok(())
}
