//! Rebuilds a job so that it can reach only our throwaway servers and a scratch directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use datax_job::Json;
use datax_testdb::Address;
use serde_json::{Value, json};

/// The job's distinct hosts take these addresses in turn, so that its marks stay distinct.
pub const LOOPBACKS: &[&str] = if cfg!(target_os = "linux") {
    &["127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"]
} else {
    &["127.0.0.1"]
};
/// The URL parameters that bear on results and cannot name a host, a file or a class.
const KEPT_PARAMETERS: [&str; 10] = [
    "characterEncoding",
    "useUnicode",
    "connectionCollation",
    "serverTimezone",
    "useTimezone",
    "useLegacyDatetimeCode",
    "sessionVariables",
    "jdbcCompliantTruncation",
    "allowMultiQueries",
    "maxRows",
];

const KINDS: [&str; 4] = ["mysql", "stream", "txtfile", "hdfs"];
/// In the scratch directory, the file that a reader gets and the directory that a writer fills.
pub const INPUT: &str = "input";
pub const OUTPUT: &str = "output";

pub struct Retargeted {
    pub job: Value,
    /// The databases that the reader's and the writer's URLs name.
    pub databases: [Vec<String>; 2],
}

pub fn retarget(job: &Json, servers: &[Address; 2], scratch: &Path) -> Result<Retargeted> {
    let original = to_value(job);
    let content = &original["job"]["content"];
    let mut entry = content.get(0).unwrap_or(content).clone();
    let mut databases = [Vec::new(), Vec::new()];
    for (index, side) in ["reader", "writer"].into_iter().enumerate() {
        let name = entry[side]["name"].as_str().unwrap_or_default().to_owned();
        let kind = name.strip_suffix(side).filter(|kind| KINDS.contains(kind));
        let kind =
            kind.with_context(|| format!("the {side} must be one of these: {}", KINDS.join(", ")))?;
        let parameter = entry[side]["parameter"]
            .as_object_mut()
            .with_context(|| format!("the {side} has no parameter"))?;
        if kind == "mysql" {
            parameter.retain(|key, _| !key.starts_with('*') && !key.contains("jdbcUrl"));
            parameter.insert("username".to_owned(), json!(servers[index].user));
            parameter.insert("password".to_owned(), json!(servers[index].password));
            let connections = parameter
                .get_mut("connection")
                .and_then(Value::as_array_mut)
                .context("connection must be a list")?;
            databases[index] =
                move_connections(connections, servers[index].port, side == "reader")?;
        } else if side == "reader" && kind != "stream" {
            parameter.insert("path".to_owned(), json!(scratch.join(INPUT)));
        } else if parameter.contains_key("path") && parameter.contains_key("fileName") {
            parameter.extend([
                ("path".to_owned(), json!(scratch.join(OUTPUT))),
                ("fileName".to_owned(), json!("output")),
            ]);
        }
        if kind == "hdfs" {
            parameter
                .retain(|key, _| key != "hadoopConfig" && !key.to_lowercase().contains("kerberos"));
            parameter.insert("defaultFS".to_owned(), json!("file:///"));
        }
    }
    ensure!(
        !entry["transformer"].to_string().contains("dx_groovy"),
        "dx_groovy is not supported, and its code could reach any host"
    );

    // Handlers, class names and the DataX server's address stay behind.
    let (core, container) = (&original["core"], &original["core"]["container"]);
    let mut rebuilt = json!({
        "core": {
            "container": {
                "job": {"sleepInterval": 50},
                "taskGroup": {"channel": container["taskGroup"]["channel"]},
                "task": container["task"],
            },
            "transport": {
                "channel": {
                    "speed": core["transport"]["channel"]["speed"],
                    "byteCapacity": core["transport"]["channel"]["byteCapacity"]
                }
            },
        },
        "common": original["common"],
        "job": {
            "content": [entry],
            "setting": {
                "speed": original["job"]["setting"]["speed"],
                "errorLimit": original["job"]["setting"]["errorLimit"],
                "dryRun": original["job"]["setting"]["dryRun"],
            }
        },
    });
    drop_unset(&mut rebuilt);
    Ok(Retargeted { job: rebuilt, databases })
}

/// Returns the databases that the connections name.
fn move_connections(connections: &mut [Value], port: u16, as_list: bool) -> Result<Vec<String>> {
    let (mut hosts, mut databases) = (Vec::new(), Vec::new());
    for connection in connections {
        let written = connection["jdbcUrl"]
            .get(0)
            .unwrap_or(&connection["jdbcUrl"])
            .as_str()
            .context("a connection has no jdbcUrl")?;
        let (location, query) = written.split_once('?').unwrap_or((written, ""));
        let (server, database) = location
            .split_once("//")
            .and_then(|(_, rest)| rest.split_once('/'))
            .context("a jdbcUrl names no database")?;
        let database = database.trim().to_owned();
        ensure!(
            database.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)),
            "a jdbcUrl's database is no plain name; set its variables with -p"
        );
        let host = server.split(':').next().unwrap_or(server).to_owned();
        let position = hosts.iter().position(|known| *known == host).unwrap_or(hosts.len());
        if position == hosts.len() {
            hosts.push(host);
        }
        let is_kept = |pair: &&str| {
            KEPT_PARAMETERS.contains(&pair.split('=').next().unwrap_or_default().trim())
        };
        let kept: String =
            query.split('&').filter(is_kept).map(|pair| format!("&{pair}")).collect();
        let url = format!(
            "jdbc:mysql://{}:{port}/{database}?useSSL=false&allowPublicKeyRetrieval=true{kept}",
            LOOPBACKS[position % LOOPBACKS.len()]
        );
        *connection = json!({
            "jdbcUrl": if as_list { json!([url]) } else { json!(url) },
            "table": connection["table"],
            "querySql": connection["querySql"]
        });
        databases.push(database);
    }
    Ok(databases)
}

fn to_value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Scalar(text) => json!(text.as_str()),
        Json::List(items) => items.iter().map(to_value).collect(),
        Json::Object(members) => {
            members.iter().map(|(key, value)| (key.to_string(), to_value(value))).collect()
        }
    }
}

/// Java would let a null, or an empty object, hide its defaults.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.values_mut().for_each(drop_unset);
            members.retain(|key, value| {
                !value.is_null() && (key == "parameter" || *value != json!({}))
            });
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retargeted(text: &str) -> Result<String> {
        let job =
            Json::from_file(text.as_bytes(), &Default::default(), &Default::default()).unwrap();
        let address = |port| Address {
            host: "127.0.0.1".into(),
            port,
            user: "ours".into(),
            password: "ours".into(),
        };
        Ok(retarget(&job, &[address(1), address(2)], Path::new("/scratch"))?.job.to_string())
    }

    #[test]
    fn nothing_of_the_jobs_own_servers_remains() {
        let side = |name: &str| {
            format!(
                "{{name: '{name}', parameter: {{username: 'theirs', password: 'theirs', jdbcUrl: 'theirs', connection: [{{table: ['t'], \
                 jdbcUrl: ['jdbc:mysql://theirs:1,theirs:2/db?socksProxyHost=theirs&user=theirs&maxRows=5', 'jdbc:mysql://theirs/x']}}]}}}}"
            )
        };
        let entry = format!("{{reader: {}, writer: {}}}", side("mysqlreader"), side("mysqlwriter"));
        let job = format!(
            "{{core: {{dataXServer: {{address: 'theirs'}}}}, job: {{preHandler: {{pluginName: 'theirs'}}, content: [{entry}, {entry}]}}}}"
        );
        let text = retargeted(&job).unwrap();
        assert!(
            !text.contains("theirs")
                && text.contains("//127.0.0.1:1/db?")
                && text.contains("//127.0.0.1:2/db?")
                && text.contains("maxRows=5"),
            "{text}"
        );
        assert!(retargeted(&job.replace("mysqlwriter", "oraclewriter")).is_err());
    }

    #[test]
    fn nothing_of_the_jobs_own_hdfs_remains() {
        let keys = "{defaultFS: 'hdfs://theirs', path: '/theirs', fileName: 'theirs', \
                    hadoopConfig: {'dfs.nameservices': 'theirs'}, kerberosPrincipal: 'theirs'}";
        let reader = format!(
            "{{name: 'hdfsreader', parameter: {}}}",
            keys.replace("fileName: 'theirs',", "")
        );
        let writer = format!("{{name: 'hdfswriter', parameter: {keys}}}");
        let text =
            retargeted(&format!("{{job: {{content: [{{reader: {reader}, writer: {writer}}}]}}}}"))
                .unwrap();
        assert!(
            !text.contains("theirs")
                && text.contains("/scratch/input")
                && text.contains("/scratch/output"),
            "{text}"
        );
    }
}
