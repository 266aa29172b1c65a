//! The command line and the job file of a case.

use datax_testdb::{Address, Database};
use serde_json::{Value, json};

use super::case::{Case, Method, Reach};

pub const JOB_FILE: &str = "job.json";
const UTC: &str = "set time_zone='+00:00'";
/// Keeps id 0 and zero dates, and leaves the server's other modes in force.
const KEEP_VALUES: &str = "set sql_mode=concat('NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,', \
    replace(replace(concat_ws(',', 'STRICT_ALL_TABLES', nullif(@@sql_mode, '')), \
    'NO_ZERO_DATE', 'STRICT_ALL_TABLES'), 'NO_ZERO_IN_DATE', 'STRICT_ALL_TABLES'))";

/// A database, and the address by which the product is to reach it.
pub type Route<'a> = (&'a Database, &'a Address);

#[derive(Default)]
pub struct Invocation {
    pub arguments: Vec<String>,
    pub job: Option<Value>,
}

impl Invocation {
    /// A copy that accepts what is listed as lost, so that the rows are still judged.
    pub fn plain_copy(case: &Case, source: Route, target: Route) -> Self {
        let mut copy = Self::strict_copy(source, target);
        let (from, to, table) = (&source.0.name, &target.0.name, &case.table.name);
        if case.reach != Reach::Database {
            copy.arguments[1] = source.0.server_url_at(source.1);
            copy.arguments[2] = target.0.server_url_at(target.1);
            copy.arguments
                .extend([format!("--databases={from}"), format!("--rename-database={from}={to}")]);
        }
        if case.reach == Reach::Merge {
            copy.arguments.extend([
                format!("--rename={table}*={table}"),
                "--origin-column=datax_origin".to_owned(),
            ]);
        }
        copy.arguments.push("--no-strict".to_owned());
        copy
    }

    pub fn strict_copy(source: Route, target: Route) -> Self {
        let arguments =
            vec!["copy".to_owned(), source.0.url_at(source.1), target.0.url_at(target.1)];
        Self { arguments, job: None }
    }

    /// The case's invocation. With `is_repeat`, it is what the manual advises after a failed run.
    pub fn new(case: &Case, source: Route, target: Route, is_repeat: bool) -> Self {
        let mut invocation = match &case.method {
            Method::Copy { if_exists } => {
                let mut copy = Self::plain_copy(case, source, target);
                let action = if_exists.or((is_repeat && !case.resumes).then_some("truncate"));
                copy.arguments.push(format!("--channels={}", case.channels));
                copy.arguments.extend(action.map(|action| format!("--if-exists={action}")));
                copy
            }
            Method::Follow => {
                let mut copy = Self::plain_copy(case, source, target);
                copy.arguments.extend(["--follow", "--until-caught-up"].map(str::to_owned));
                copy
            }
            Method::Job { split_key, batch_size, write_mode } => {
                let columns: Vec<_> = case.copied_columns().map(|column| &column.name).collect();
                let parameters = |(database, address): Route| {
                    json!({
                        "username": address.user,
                        "password": address.password,
                        "column": columns,
                        "connection": [{
                            "jdbcUrl": database.jdbc_url_at(address),
                            "table": [case.table.name]
                        }],
                    })
                };
                let (mut reader, mut writer) = (parameters(source), parameters(target));
                reader["session"] = json!([UTC]);
                reader["splitPk"] = json!(split_key);
                writer["session"] = json!([UTC, KEEP_VALUES]);
                writer["batchSize"] = json!(batch_size);
                writer["writeMode"] = json!(write_mode);
                // A run that starts from scratch must not find the rows of the one before it.
                writer["preSql"] = json!([format!("truncate table {}", case.table.name)]);
                let job = json!({"job": {
                    "setting": {"speed": {"channel": case.channels}, "errorLimit": {"record": 0}},
                    "content": [{
                        "reader": {"name": "mysqlreader", "parameter": reader},
                        "writer": {"name": "mysqlwriter", "parameter": writer},
                    }],
                }});
                let arguments = vec![JOB_FILE.to_owned(), "--create-table".to_owned()];
                Self { arguments, job: Some(job) }
            }
        };
        invocation.arguments.extend(case.resumes.then(|| "--resume".to_owned()));
        invocation
    }
}
