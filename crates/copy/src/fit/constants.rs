//! Whether each column takes the constant that masks it. The source answers, as the target may not have
//! the table yet.

use datax_database::{Pool, Target};
use datax_engine::Result;
use datax_mask::Mask;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbResult, TableColumn};
use datax_mysql_schema::{Dialect, Notes, TableDefinition};
use datax_record::{
    Charset, Column, ColumnType, Conversion, ConversionTarget, Formats, TargetType, Value,
    ZeroDates,
};

use super::{named, rounding, values};
use crate::table_copy::TableCopy;

pub async fn check_constants(
    [from, to]: [&Pool; 2],
    tables: &[TableCopy],
    target: &Target,
    refusals: &Notes,
) -> Result<()> {
    for table in tables {
        let mut constants = table
            .rules
            .masks
            .columns
            .iter()
            .filter_map(|(name, mask)| match mask {
                Mask::Constant(text) => Some((name, text)),
                _ => None,
            })
            .peekable();
        if constants.peek().is_none() {
            continue;
        }
        let (pool, name, definition) = match target.tables.get(&table.target) {
            Some(held) => (to, &table.target, &held.definition),
            None => (from, &table.source, &table.definition),
        };
        let columns =
            pool.with(async |conn| Ok(TableColumn::list(conn, &name.quoted()).await?)).await?;
        for (column, text) in
            constants.filter_map(|(name, text)| Some((named(&columns, name)?, text)))
        {
            let asking = from.with(async |conn| {
                Ok(fault(conn, text, column, definition, &target.dialect).await?)
            });
            if let Some(fault) = asking.await? {
                refusals.add(
                    format!("{}.{}", table.source.table, column.name),
                    format!("is {}, and its mask constant:{text} is {fault}; give a constant that it takes", column.declared),
                );
            }
        }
    }
    Ok(())
}

/// What kind of value the `text` is, if the `column` refuses it.
async fn fault(
    conn: &mut Connection,
    text: &str,
    column: &TableColumn,
    table: &TableDefinition,
    target: &Dialect,
) -> DbResult<Option<String>> {
    const NO_VALUE: &str = "no value of that type";
    let Some(item) = table.column(&column.name) else { return Ok(None) };
    if !is_converted(text, column) {
        return Ok(Some(NO_VALUE.to_owned()));
    }
    let cast = match column.kind {
        TargetType::Time { .. } => Some("time(6)"),
        _ if column.kind.is_temporal() => Some("datetime(6)"),
        TargetType::Parsed if column.json_parser().is_none() => Some(column.type_name()),
        _ => None,
    };
    let (value, mut own) = match cast {
        Some(kind) => {
            (format!("CAST({} AS {kind})", utf8_literal(text)), TableColumn::declared_as(kind))
        }
        None => (utf8_literal(text), TableColumn::utf8_text()),
    };
    (own.name, own.nullable) = (column.name.clone(), false);
    if cast.is_some()
        && unless_refused(conn.row(&format!("SELECT {value} <=> NULL")).await)?
            .is_some_and(|is_null| is_null || conn.warnings() > 0)
    {
        return Ok(Some(NO_VALUE.to_owned()));
    }
    let mut holds = async |condition: &str| {
        let query = format!(
            "SELECT ({condition}) IS TRUE FROM (SELECT {value} AS {}) constants",
            identifier(&column.name)
        );
        unless_refused(conn.row::<bool>(&query).await)
    };
    let is_exact = matches!(
        column.kind,
        TargetType::Integer { .. } | TargetType::Decimal { .. } | TargetType::Year
    );
    let rounded = rounding::altered(&own, column).filter(|_| is_exact);
    for (condition, kind) in values::misfits(&own, column, item, target).into_iter().chain(rounded)
    {
        match holds(&condition).await? {
            Some(false) => {}
            Some(true) => return Ok(Some(kind.to_owned())),
            None => return Ok(Some(NO_VALUE.to_owned())),
        }
    }
    // The source refuses a check that names another column, and only the rows can decide that one.
    for check in table.checks() {
        if holds(&format!("NOT {check}")).await? == Some(true) {
            return Ok(Some(format!("against the check {check}")));
        }
    }
    Ok(None)
}

/// Whether the writer can make a value for the `column` of the `text`.
fn is_converted(text: &str, column: &TableColumn) -> bool {
    let TableColumn { name, declared, kind, .. } = column.clone();
    let source = Column::new(&name, ColumnType::Text(Charset::Utf8));
    let target = ConversionTarget {
        name,
        declared,
        kind,
        empty_as_null: false,
        zero_dates: ZeroDates::Kept,
    };
    Conversion::new(&source, target)
        .cell(Value::Bytes(text.as_bytes()), &Formats::default())
        .is_ok()
}
