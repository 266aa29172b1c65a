//! A copy's rows as a job: for the job container, and as a file.

use std::sync::Arc;

use datax_database::Location;
use datax_engine::JobContainer;
use datax_mysql::mysql_sides;
use datax_mysql::reader::{self, ChosenRows, MysqlReader, OwnSplit, TableQuery};
use datax_mysql::target::{Fence, TableOptions, WriteMode, WriterOptions};
use datax_mysql_client::sql::identifier;
use serde_json::{Value, json};

use crate::request::CopyRequest;
use crate::table_copy::{TableAction, TableCopy};

const MIN_RANGE_BYTES: u64 = 4 << 20;
/// Like DataX's `splitFactor`: smaller tasks let the channels end together.
const RANGES_PER_CHANNEL: usize = 5;
const ORDERED_TYPES: [&str; 13] = [
    "tinyint",
    "smallint",
    "mediumint",
    "int",
    "bigint",
    "decimal",
    "char",
    "varchar",
    "binary",
    "varbinary",
    "date",
    "datetime",
    "timestamp",
];

pub fn reader_of(container: &JobContainer) -> Option<&MysqlReader> {
    mysql_sides(container.reader.plugin.as_ref(), container.writer.plugin.as_ref()).0
}

pub fn reader_config(
    request: &CopyRequest,
    tables: &[TableCopy],
    chosen_rows: ChosenRows,
) -> reader::Config {
    let query = |table: &TableCopy| {
        let select = |name: &String| {
            let (column, exact) =
                (identifier(name), table.exact_selections.iter().find(|(own, _)| own == name));
            let mut constants = table.shard.iter().flat_map(|shard| &shard.constants);
            if let Some((_, literal)) = constants.find(|(own, _)| own == name) {
                return format!("{literal} AS {column}");
            }
            match (table.rules.masks.get(name), exact) {
                (Some(mask), _) => format!("{} AS {column}", mask.input(&column)),
                (None, Some((_, sql))) => format!("{sql} AS {column}"),
                (None, None) => column,
            }
        };
        let query = TableQuery {
            columns: table.columns.iter().map(select).collect::<Vec<_>>().join(",").into(),
            table: request.databases.source.quote(&table.source),
            filter: match table.rules.subset.is_empty() {
                true => table.read_filter().map(Arc::from),
                // The reader adds the keys.
                false => Some("(TRUE /* --subset */)".into()),
            },
            range: None,
        };
        (query, split(table, request.databases.channels))
    };
    let masked = tables.iter().filter(|table| !table.rules.masks.is_empty());
    let constants = |table: &TableCopy| {
        Some((
            request.databases.source.quote(&table.source),
            table.shard.as_ref()?.constants.clone(),
        ))
    };
    reader::Config {
        chosen_rows,
        constants: tables.iter().filter_map(constants).collect(),
        masks: masked
            .map(|table| (request.databases.source.quote(&table.source), table.rules.masks.clone()))
            .collect(),
        ..reader::Config::of_tables(
            request.databases.source.endpoint.clone(),
            tables.iter().map(query).collect(),
        )
    }
}

pub fn writer_config(
    request: &CopyRequest,
    tables: &[TableCopy],
    fence: Option<Arc<dyn Fence>>,
) -> Arc<datax_mysql::target::Config> {
    let options = |table: &TableCopy| {
        let mode = if table.upserts { WriteMode::Update } else { WriteMode::Insert };
        (table.quoted.clone(), TableOptions { columns: Some(table.columns.clone()), mode })
    };
    let keyed_upsert =
        |table: &TableCopy| Some((table.quoted.clone(), table.keyed_upsert.clone()?));
    Arc::new(datax_mysql::target::Config {
        keyed_upserts: tables.iter().filter_map(keyed_upsert).collect(),
        fence,
        options: WriterOptions {
            pairs_by_source: true,
            stops_at_bad_row: true,
            names_table_of_bad_row: true,
            owns_tables: true,
            alters_after_check: tables.iter().any(|table| !table.triggers_to_drop.is_empty()),
        },
        ..request.databases.writer_config(tables.iter().map(options).collect())
    })
}

/// An entry of `job.content` for each table, as DataX gives all tables of one the same columns.
pub fn to_file(request: &CopyRequest, tables: &[TableCopy]) -> Value {
    let entry = |table: &TableCopy| {
        let parameter = |location: &Location, name, url: Value, password: &str| {
            json!({
                "username": location.endpoint.username(),
                "password": format!("${{{password}}}"),
                "session": location.settings.iter().map(|setting| format!("set {setting}")).collect::<Vec<_>>(),
                "column": quoted_columns(table),
                "connection": [{"jdbcUrl": url, "table": [location.quote(name)]}],
            })
        };
        let mut reader = parameter(
            &request.databases.source,
            &table.source,
            json!([request.databases.source.jdbc_url]),
            "DATAX_READER_PASSWORD",
        );
        let mut writer = parameter(
            &request.databases.target,
            &table.target,
            json!(request.databases.target.jdbc_url),
            "DATAX_WRITER_PASSWORD",
        );
        if let Some(split) = split(table, request.databases.channels) {
            reader["splitPk"] = split.key.into();
        }
        if let Some(filter) = table.read_filter() {
            reader["where"] = filter.into();
        }
        writer["writeMode"] = if table.upserts { "update" } else { "insert" }.into();
        writer["emptyAsNull"] = false.into();
        if matches!(table.action, TableAction::Truncate) || request.if_exists.discards_rows() {
            writer["preSql"] = json!(["set foreign_key_checks=0", "truncate table @table"]);
        }
        json!({"reader": {"name": "mysqlreader", "parameter": reader}, "writer": {"name": "mysqlwriter", "parameter": writer}})
    };
    let mut speed = json!({"channel": request.databases.channels});
    for (key, limit) in [("record", request.rate.records), ("byte", request.rate.bytes)] {
        limit.inspect(|&limit| speed[key] = limit.into());
    }
    json!({"job": {
        "setting": {"speed": speed, "errorLimit": {"record": 0}},
        "content": tables.iter().map(entry).collect::<Vec<_>>(),
    }})
}

fn quoted_columns(table: &TableCopy) -> Vec<String> {
    table.columns.iter().map(|name| identifier(name)).collect()
}

/// Splits on the first column of the key that the rows are stored by. A table without one is read in one
/// scan, and spare channels help to write it.
fn split(table: &TableCopy, channels: usize) -> Option<OwnSplit> {
    let ranges = ((table.bytes / MIN_RANGE_BYTES) as usize).min(channels * RANGES_PER_CHANNEL);
    let first = *table.definition.identifying_key()?.first()?;
    // The bounds of a range would show values of a masked key.
    let is_worthwhile = table.rules.masks.get(&first.name).is_none()
        && ranges > 1
        && channels > 1
        && table.filter.is_none()
        && table.rules.subset.is_empty();
    (is_worthwhile && ORDERED_TYPES.contains(&first.type_name().as_str()))
        .then(|| OwnSplit { key: identifier(&first.name), ranges })
}
