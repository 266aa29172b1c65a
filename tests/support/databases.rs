//! The shared servers, and a pair of two fresh databases for each test.

use std::sync::LazyLock;

use datax_testdb::{Address, Database, Server, Wanted};

use super::job::Job;

pub const LOAD_DATA: &str = "Write path: LOAD DATA LOCAL";
pub const INSERT: &str = "Write path: INSERT";

pub fn test_server(variable: &str, local_infile: &str) -> Server {
    let wanted = Wanted::from_environment(variable).unwrap();
    let options = [
        local_infile,
        "--max-allowed-packet=64M",
        "--log-bin-trust-function-creators=1",
        "--innodb-autoinc-lock-mode=2",
    ];
    Server::for_tests(&wanted, &options).unwrap()
}

pub static INSERTING: LazyLock<Server> =
    LazyLock::new(|| test_server(Wanted::SOURCE, "--local-infile=0"));
pub static LOADING: LazyLock<Server> =
    LazyLock::new(|| test_server(Wanted::TARGET, "--local-infile=1"));

pub struct DatabasePair {
    pub source: Database,
    pub target: Database,
    /// The log line of the write path that the target allows.
    pub path: &'static str,
}

impl DatabasePair {
    pub fn new(source: &Server, target: &Server, path: &'static str) -> Self {
        Self { source: source.database().unwrap(), target: target.database().unwrap(), path }
    }

    pub fn loading() -> Self {
        Self::new(&INSERTING, &LOADING, LOAD_DATA)
    }

    pub fn inserting() -> Self {
        Self::new(&LOADING, &INSERTING, INSERT)
    }

    /// One pair for each write path.
    pub fn both() -> [Self; 2] {
        [Self::loading(), Self::inserting()]
    }

    pub fn at_source(&self, sql: &str) -> String {
        self.source.value(sql).unwrap()
    }

    pub fn at_target(&self, sql: &str) -> String {
        self.target.value(sql).unwrap()
    }

    /// Creates table `t` on both sides.
    pub fn create(&self, columns: &str) {
        self.create_unlike(columns, columns);
    }

    pub fn create_unlike(&self, source_columns: &str, target_columns: &str) {
        self.at_source(&format!("CREATE TABLE t ({source_columns})"));
        self.at_target(&format!("CREATE TABLE t ({target_columns})"));
    }

    /// Inserts `rows` rows into the source's `t`; `values` computes each from `n`, which counts from 0.
    pub fn fill(&self, rows: usize, values: &str) {
        self.at_source(&format!(
            "SET sql_mode = ''; INSERT INTO t SELECT {values} FROM {} ORDER BY n",
            numbers(rows)
        ));
    }

    /// Copies `t` to `t`, allowing no dirty record.
    pub fn job(&self) -> Job {
        Job::between(&self.source, &self.target)
    }

    /// Compares the two tables as multisets of `columns`.
    #[track_caller]
    pub fn assert_same(&self, columns: &str) {
        let sorted = |database: &Database| {
            let mut rows =
                database.connect().unwrap().raw_rows(&format!("SELECT {columns} FROM t")).unwrap();
            rows.sort();
            rows
        };
        let (source, target) = (sorted(&self.source), sorted(&self.target));
        let show = |row: &Vec<Option<Vec<u8>>>| {
            row.iter()
                .map(|cell| {
                    cell.as_ref().map(|bytes| format!("{:.80}", bytes.escape_ascii().to_string()))
                })
                .collect::<Vec<_>>()
        };
        if let Some((from, to)) = source.iter().zip(&target).find(|(from, to)| from != to) {
            assert_eq!(show(from), show(to), "{}", self.path);
        }
        assert!(
            source == target && !source.is_empty(),
            "{}: {} rows became {}",
            self.path,
            source.len(),
            target.len()
        );
    }
}

/// A derived table whose column `n` runs from 0 to `count - 1`.
pub fn numbers(count: usize) -> String {
    let digits =
        (0..10).map(|digit| format!("SELECT {digit} d")).collect::<Vec<_>>().join(" UNION ALL ");
    let places = 0..=count.saturating_sub(1).max(1).ilog10();
    let sum = places
        .clone()
        .map(|place| format!("p{place}.d * {}", 10usize.pow(place)))
        .collect::<Vec<_>>()
        .join(" + ");
    let tables = places.map(|place| format!("({digits}) p{place}")).collect::<Vec<_>>().join(", ");
    format!("(SELECT {sum} n FROM {tables} WHERE {sum} < {count}) numbers")
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// A login with the given grants, dropped with the value.
pub struct User<'a> {
    pub name: String,
    database: &'a Database,
}

impl<'a> User<'a> {
    pub const PASSWORD: &'static str = "hunter2-Secret";

    pub fn create(database: &'a Database, privileges: &str) -> Self {
        Self::named(&database.name, database, privileges)
    }

    pub fn named(name: &str, database: &'a Database, privileges: &str) -> Self {
        let name = name.to_owned();
        let sql = format!(
            "CREATE USER IF NOT EXISTS {name} IDENTIFIED BY '{}'; GRANT {privileges} ON {}.* TO {name}",
            Self::PASSWORD,
            database.name
        );
        database.run(&sql).unwrap();
        Self { name, database }
    }

    /// As `copy` takes it.
    pub fn url(&self, database: &Database) -> String {
        let (user, password) = (self.name.clone(), Self::PASSWORD.to_owned());
        database.url_at(&Address { user, password, ..database.address.clone() })
    }

    pub fn login(&self) -> serde_json::Value {
        serde_json::json!({"username": self.name, "password": Self::PASSWORD})
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        let _ = self.database.run(&format!("DROP USER {}", self.name));
    }
}
