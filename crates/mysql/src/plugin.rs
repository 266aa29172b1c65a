//! mysqlreader and mysqlwriter as the registry sees them.

use std::any::Any;

use datax_engine::api::{Descriptor, Feature, JobServices, Plugin, Reader, RunOptions, Writer};
use serde_json::json;

use crate::create_table::MysqlTableCreator;
use crate::pre_sql_guard::PreSqlGuard;
use crate::reader::MysqlReader;
use crate::server_load::Servers;
use crate::writer::MysqlWriter;

const EXAMPLE_URL: &str = "jdbc:mysql://127.0.0.1:3306/database";

pub const PLUGIN: Plugin = Plugin {
    readers: &[Descriptor {
        name: "mysqlreader",
        supports: &[
            Feature::Resume,
            Feature::Snapshot,
            Feature::Verify,
            Feature::Cluster,
            Feature::CreateTable,
        ],
        has_login: true,
        template: || {
            json!({
                "username": "", "password": "", "column": ["*"], "where": "", "splitPk": "",
                "connection": [{"jdbcUrl": [EXAMPLE_URL], "table": [""]}],
            })
        },
        build: |context| Box::new(MysqlReader::new(context)),
    }],
    writers: &[Descriptor {
        name: "mysqlwriter",
        supports: &[Feature::Resume, Feature::Verify, Feature::Cluster, Feature::CreateTable],
        has_login: true,
        template: || {
            json!({
                "username": "", "password": "", "column": ["*"], "writeMode": "insert",
                "session": [], "preSql": [], "postSql": [],
                "connection": [{"jdbcUrl": EXAMPLE_URL, "table": [""]}],
            })
        },
        build: |context| Box::new(MysqlWriter::new(context)),
    }],
    add_services: Some(add_services),
};

/// The job's reader and writer, each if it is MySQL's.
pub fn mysql_sides<'a>(
    reader: &'a dyn Reader,
    writer: &'a dyn Writer,
) -> (Option<&'a MysqlReader>, Option<&'a MysqlWriter>) {
    ((reader as &dyn Any).downcast_ref(), (writer as &dyn Any).downcast_ref())
}

fn add_services(
    services: &mut JobServices,
    reader: &dyn Reader,
    writer: &dyn Writer,
    options: &RunOptions,
) {
    let (reader, writer) = mysql_sides(reader, writer);
    if reader.is_some() || writer.is_some() {
        services.load_monitor = Some(Box::new(Servers::of_job(reader, writer)));
    }
    let Some(writer) = writer else { return };
    if options.create_table {
        services.table_creator = Some(Box::new(MysqlTableCreator::new(reader, writer)));
    }
    let Some(reader) = reader else { return };
    let config = writer.config();
    let tables_at = |index| {
        config.tables.iter().filter(move |(at, _)| *at == index).map(|(_, name)| name.clone())
    };
    let targets = config
        .endpoints
        .iter()
        .enumerate()
        .map(|(index, endpoint)| (endpoint.clone(), tables_at(index).collect()));
    reader.targets.get_or_init(|| targets.collect());
    services.source_guard = Some(Box::new(PreSqlGuard::new(reader, writer, options.retry_window)));
}
