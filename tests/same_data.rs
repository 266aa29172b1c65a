//! No copy and no preSql empties the rows that it is to read.

use datax_testdb::{Database, Flavour, Server};
use serde_json::json;

use crate::copy::{copy, copy_between};
use crate::support::{DatabasePair, INSERT, INSERTING, Job, KEYED, User, eventually};

const TRUNCATE: &[&str] = &["--if-exists", "truncate"];
const COUNT: &str = "SELECT COUNT(*) FROM t";
const THREE_ROWS: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)";

/// Each replicates the one before it.
fn chain<const N: usize>(flavour: Flavour, options: &[&str]) -> [Server; N] {
    let servers = std::thread::scope(|scope| {
        let start = |id: usize| {
            let own = ["--log-bin=log", "--log-slave-updates", &format!("--server-id={}", id + 1)];
            Server::local(flavour, &[&own, options].concat()).unwrap()
        };
        std::array::from_fn(|id| scope.spawn(move || start(id))).map(|it| it.join().unwrap())
    });
    for [upstream, replica] in servers.array_windows() {
        let datax_testdb::Address { user, password, port, .. } = &upstream.address;
        let statement = match flavour {
            Flavour::Mysql84 => "SHOW BINARY LOG STATUS",
            _ => "SHOW MASTER STATUS",
        };
        let position = upstream.connect().unwrap().rows(statement).unwrap().remove(0);
        let start = format!(
            "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = '{user}', \
             MASTER_PASSWORD = '{password}', MASTER_LOG_FILE = '{}', MASTER_LOG_POS = {}",
            position[0], position[1]
        );
        let start = match flavour {
            Flavour::Mysql84 => {
                start.replace("MASTER TO", "REPLICATION SOURCE TO").replace("MASTER", "SOURCE")
                    + ", SOURCE_SSL = 1; START REPLICA"
            }
            _ => start + "; START SLAVE",
        };
        replica.connect().unwrap().run(&start).unwrap();
    }
    servers
}

fn replicated(primary: &Database, replica: &Server) -> Database {
    let copy = primary.on(&replica.address);
    eventually("the replica has the rows", || copy.value(COUNT).is_ok_and(|rows| rows == "3"));
    copy
}

fn truncating(source: &Database, target: &Database) -> Job {
    Job::between(source, target).writer(json!({"preSql": ["truncate table @table"]}))
}

#[test]
fn a_replica_is_not_copied_onto_its_primary() {
    refuses_replicas(Flavour::Mysql84);
}

#[test]
#[ignore = "needs MariaDB and MySQL 5.7"]
fn a_replica_is_not_copied_onto_its_primary_on_other_servers() {
    [Flavour::Mysql57, Flavour::MariaDb].into_iter().for_each(refuses_replicas);
}

fn refuses_replicas(flavour: Flavour) {
    let servers = chain::<3>(flavour, &[]);
    let primary = servers[0].database().unwrap();
    primary.run(THREE_ROWS).unwrap();
    let replicas = [1, 2].map(|at| replicated(&primary, &servers[at]));
    for replica in &replicas {
        copy(replica, &primary, TRUNCATE).fails().says("the source is a replica of the target");
        let job = truncating(replica, &primary);
        job.run().fails().says("would remove the rows that the job is to read");
        job.command(&["check"]).fails().says("the source is a replica of the target");
    }

    let staging = servers[0].database().unwrap();
    copy(&replicas[0], &staging, &[]).succeeds();
    copy(&replicas[0], &staging, TRUNCATE).succeeds();
    assert_eq!(staging.value(COUNT).unwrap(), "3");

    // It would apply the TRUNCATE when it is started again.
    let stop = if flavour == Flavour::Mysql84 { "STOP REPLICA" } else { "STOP SLAVE" };
    replicas[0].run(stop).unwrap();
    copy(&replicas[0], &primary, TRUNCATE).fails().says("detach the replica first");
    assert_eq!(primary.value(COUNT).unwrap(), "3");

    replicas[0].run(&format!("{} ALL", stop.replace("STOP", "RESET"))).unwrap();
    copy(&replicas[0], &primary, TRUNCATE).succeeds();
    // The other way round, nothing flows back.
    copy(&primary, &replicas[0], TRUNCATE).succeeds();
    for database in [&primary, &replicas[0]] {
        assert_eq!(database.value(COUNT).unwrap(), "3");
    }
}

#[test]
fn replication_that_a_login_cannot_see_is_asked_of_the_other_side_or_warned_of() {
    let servers = chain::<2>(Flavour::Mysql84, &[]);
    let primary = servers[0].database().unwrap();
    let user = User::create(&primary, "ALL");
    primary.run(THREE_ROWS).unwrap();
    let replica = replicated(&primary, &servers[1]);
    let from = user.url(&replica);
    copy_between(&from, &primary.url(), TRUNCATE).fails().says("a replica of the target");
    let upsert = ["--if-exists", "upsert"];
    copy_between(&from, &user.url(&primary), &upsert).succeeds().says("REPLICATION CLIENT");
    copy_between(&from, &user.url(&primary), TRUNCATE).fails().says("REPLICATION CLIENT");
    replica.run("STOP REPLICA; SET GLOBAL read_only = ON").unwrap();
    copy_between(&from, &user.url(&primary), TRUNCATE).fails().says("the source is read-only");
    assert_eq!(primary.value("SHOW TABLES LIKE '%echo%'").unwrap(), "");
    assert_eq!(primary.value(COUNT).unwrap(), "3");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_replicas_filters_decide_which_writes_reach_it() {
    let options =
        ["--replicate-rewrite-db=upstream->renamed", "--replicate-wild-ignore-table=kept.%"];
    let [primary, replica] = chain(Flavour::MariaDb, &options);
    let create = |server: &Server, name: &str| {
        let sql = format!("SET sql_log_bin = 0; CREATE DATABASE {name}; USE {name}; {THREE_ROWS}");
        server.connect().unwrap().run(&sql).unwrap();
        Database { address: server.address.clone(), name: name.to_owned() }
    };
    let (renamed, upstream) = (create(&replica, "renamed"), create(&primary, "upstream"));
    copy(&renamed, &upstream, TRUNCATE).fails().says("would reach the source's renamed.t");
    let (kept, ignored) = (create(&replica, "kept"), create(&primary, "kept"));
    copy(&kept, &ignored, TRUNCATE).succeeds();
    for database in [renamed, upstream, kept, ignored] {
        assert_eq!(database.value(COUNT).unwrap(), "3");
    }
}

#[test]
fn members_of_a_replication_group_hold_the_same_data() {
    let ports = [(); 2].map(|()| datax_testdb::unused_port().unwrap());
    let servers = [0, 1].map(|at| {
        let options = format!(
            "--server-id={} --performance-schema=ON --gtid-mode=ON --enforce-gtid-consistency --report-host=127.0.0.1 \
             --plugin-load-add=group_replication.so --group-replication-start-on-boot=OFF \
             --group-replication-group-name=5b0e8f2c-6f57-4c43-9a55-0d3c1a7e4b19 \
             --group-replication-local-address=127.0.0.1:{} --group-replication-group-seeds=127.0.0.1:{} \
             --group-replication-ip-allowlist=127.0.0.1 --group-replication-recovery-use-ssl",
            at + 1,
            ports[at],
            ports[0]
        );
        Server::local(Flavour::Mysql84, &options.split(' ').collect::<Vec<_>>()).unwrap()
    });
    let datax_testdb::Address { user, password, .. } = &servers[0].address;
    for (server, is_first) in servers.iter().zip([1, 0]) {
        let join = format!(
            "RESET BINARY LOGS AND GTIDS; SET GLOBAL group_replication_bootstrap_group = {is_first}; \
             START GROUP_REPLICATION USER = '{user}', PASSWORD = '{password}'"
        );
        server.connect().unwrap().run(&join).unwrap();
    }
    let primary = servers[0].database().unwrap();
    primary.run(THREE_ROWS).unwrap();
    let secondary = replicated(&primary, &servers[1]);
    copy(&secondary, &primary, TRUNCATE).fails().says("members of one replication group");
    assert_eq!(primary.value(COUNT).unwrap(), "3");
}

#[test]
fn names_are_compared_as_the_server_folds_them() {
    folds_names(Flavour::Mysql84);
}

#[test]
#[ignore = "needs MariaDB"]
fn names_are_compared_as_the_server_folds_them_on_other_servers() {
    folds_names(Flavour::MariaDb);
}

fn folds_names(flavour: Flavour) {
    let server = Server::local(flavour, &["--lower-case-table-names=1"]).unwrap();
    let named = |name: &str| Database { address: server.address.clone(), name: name.to_owned() };
    server.connect().unwrap().run("CREATE DATABASE istanbul").unwrap();
    let [source, dotted, upper] = ["istanbul", "İSTANBUL", "ISTANBUL"].map(named);
    source.run(THREE_ROWS).unwrap();
    copy(&source, &dotted, TRUNCATE).fails().says("onto itself");
    truncating(&source, &dotted).run().fails().never_says("SQL syntax");
    let job = truncating(&source, &upper).writing(json!({"table": ["T"]}));
    job.run().fails().says("would remove the rows");
    assert_eq!(source.value(COUNT).unwrap(), "3");
}

#[test]
fn a_merge_table_or_a_view_over_the_source_is_not_emptied() {
    let pair = DatabasePair::new(&INSERTING, &INSERTING, INSERT);
    let source = &pair.source.name;
    pair.at_source(&THREE_ROWS.replacen(';', " ENGINE=MyISAM;", 1));
    pair.at_target(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT) ENGINE=MERGE UNION=({source}.t) INSERT_METHOD=LAST"
    ));
    pair.copy(TRUNCATE).fails().says(&format!("would reach the source's {source}.t"));
    truncating(&pair.source, &pair.target).run().fails().says("would remove the rows");

    pair.at_target(&format!("DROP TABLE t; CREATE VIEW t AS SELECT * FROM {source}.t"));
    let deleting = pair.job().writer(json!({"preSql": ["delete from @table"]}));
    deleting.run().fails().says("would remove the rows");
    assert_eq!(pair.at_source(COUNT), "3");
}

#[test]
fn a_job_does_not_empty_the_table_that_it_reads() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.fill(3, "n, n");
    pair.at_source(
        "CREATE PROCEDURE wipe() BEGIN DELETE FROM t; END; \
         CREATE PROCEDURE wipe_from(n INT) DELETE FROM t WHERE id >= n; \
         CREATE TABLE ids SELECT id FROM t; \
         CREATE TRIGGER gone AFTER DELETE ON ids FOR EACH ROW DELETE FROM t; \
         ALTER TABLE t PARTITION BY LIST (id) (PARTITION p0 VALUES IN (0), PARTITION p1 VALUES IN (1, 2))",
    );
    let (own, name) = (Job::between(&pair.source, &pair.source), &pair.source.name);
    for statement in [
        "truncate table @table",
        "/* it's daily */ TRUNCATE `t`",
        &format!("delete from {name}.t"),
        "delete from t where id >= 0",
        "drop table if exists other, t",
        "rename table t to old",
        "call wipe()",
        "call wipe_from(0)",
        "delete from ids",
        "delete own from t as own join ids using (id)",
        "delete from t using t, ids where t.id = ids.id",
        "delete from t where id < 2; delete from t where id > 0",
        "alter table t truncate partition p0; alter table t truncate partition p1",
        "alter table t truncate partition p1; delete from t where id = 0",
        "prepare s from 'truncate t'; execute s",
    ] {
        let job = own.clone().writer(json!({"preSql": ["set @a = 1", statement]}));
        for job in [job.clone(), job.queries(&["select * from (select * from t) own"])] {
            job.command(&["check"]).fails().says("preSql[1]: would remove the rows");
            job.run().fails().says("preSql[1]: would remove the rows");
        }
        assert_eq!(pair.at_source(COUNT), "3", "{statement}");
    }
}

#[test]
fn a_job_onto_its_own_table_runs_if_its_rows_stay() {
    let pair = DatabasePair::loading();
    pair.create("day INT, v INT");
    pair.at_source("INSERT INTO t VALUES (1, 1), (1, 2), (2, 9)");
    let job = Job::between(&pair.source, &pair.source)
        .reader(json!({"column": ["2", "v"], "where": "day = 1"}))
        .writer(json!({"preSql": [
            "delete from @table where day = 2",
            "delete from @table where day > 1",
            "delete t from t join (select 2 day) days using (day)",
        ]}));
    job.command(&["check"]).succeeds();
    job.run().counts(2, 0);
    assert_eq!(pair.at_source("SELECT * FROM t ORDER BY 1, 2"), "1|1\n1|2\n2|1\n2|2");

    // A table that preSql fills for the job to read is no source to protect.
    pair.at_source("CREATE TABLE staged LIKE t; CREATE TABLE report LIKE t");
    Job::between(&pair.source, &pair.source)
        .reading(json!({"table": ["staged"]}))
        .writing(json!({"table": ["report"]}))
        .writer(json!({"preSql": ["truncate staged", "insert into staged select * from t"]}))
        .run()
        .counts(4, 0);
}

#[test]
fn a_fired_trigger_does_not_reach_the_source_through_other_code() {
    let pair = DatabasePair::new(&INSERTING, &INSERTING, INSERT);
    let source = &pair.source.name;
    pair.create(KEYED);
    pair.fill(3, "n, n");
    pair.at_target(&format!(
        "CREATE PROCEDURE wipe() DELETE FROM {source}.t; \
         CREATE FUNCTION wiped() RETURNS INT BEGIN CALL wipe; RETURN 1; END; \
         CREATE TABLE relay (id INT); \
         CREATE TRIGGER relayed AFTER INSERT ON relay FOR EACH ROW CALL wipe()"
    ));
    for body in ["CALL wipe()", "SET @a = wiped()", "INSERT INTO relay VALUES (1)"] {
        pair.at_target(&format!(
            "DROP TRIGGER IF EXISTS fired; CREATE TRIGGER fired AFTER INSERT ON t FOR EACH ROW {body}"
        ));
        pair.copy(&["--fire-triggers"])
            .fails()
            .says(&format!("would reach the source's {source}.t"));
        assert_eq!(pair.at_source(COUNT), "3", "{body}");
    }
}
