//! A blocking client, and databases that clean up after themselves.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row, Value};
use tokio::runtime::Runtime;

use crate::address::Address;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| anyhow!("cannot start threads: {error}"))
}

pub struct Client(Option<Conn>);

impl Client {
    pub fn connect(address: &Address, database: Option<&str>) -> Result<Self> {
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(Some(&address.password))
            .db_name(database)
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .init(vec!["SET NAMES utf8mb4"]);
        let conn = runtime()?.block_on(Conn::new(options));
        Ok(Self(Some(
            conn.with_context(|| format!("cannot log in to {}:{}", address.host, address.port))?,
        )))
    }

    /// Runs one or more statements.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        // The server finds the end of a compound statement by itself.
        let sql =
            sql.replace("DELIMITER //", "").replace("END//", "END;").replace("DELIMITER ;", "");
        self.raw_rows(&sql).map(drop)
    }

    /// Each cell as the server's text, or `None` for NULL.
    pub fn raw_rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let conn = self.0.as_mut().context("the connection is closed")?;
        let rows: mysql_async::Result<Vec<Row>> = runtime()?.block_on(async {
            let mut result = conn.query_iter(sql.trim()).await?;
            let rows = result.collect().await?;
            result.drop_result().await.map(|()| rows)
        });
        let cell = |value| if let Value::Bytes(bytes) = value { Some(bytes) } else { None };
        let rows = rows.with_context(|| format!("in {sql:.300}"))?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(cell).collect()).collect())
    }

    /// The rows by the binary protocol, as the text protocol of `raw_rows` rounds a FLOAT. A number
    /// comes as the shortest text that gives the same bits.
    pub fn exact_rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let conn = self.0.as_mut().context("the connection is closed")?;
        let rows: mysql_async::Result<Vec<Row>> = runtime()?.block_on(conn.exec(sql, ()));
        let cell = |value| match value {
            Value::NULL => None,
            Value::Bytes(bytes) => Some(bytes),
            Value::Float(number) => Some(format!("{number:e}").into_bytes()),
            Value::Double(number) => Some(format!("{number:e}").into_bytes()),
            other => Some(other.as_sql(true).trim_matches('\'').into()),
        };
        let rows = rows.with_context(|| format!("in {sql:.300}"))?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(cell).collect()).collect())
    }

    /// Each cell as text, with `NULL` for NULL.
    pub fn rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let text = |cell: Option<Vec<u8>>| {
            cell.map_or("NULL".to_owned(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(self.raw_rows(sql)?.into_iter().map(|row| row.into_iter().map(text).collect()).collect())
    }

    /// The whole result, with `|` between cells and a line for each row.
    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.rows(sql)?.iter().map(|row| row.join("|")).collect::<Vec<_>>().join("\n"))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let (Some(conn), Ok(runtime)) = (self.0.take(), runtime()) {
            let _ = runtime.block_on(conn.disconnect());
        }
    }
}

pub struct Database {
    pub address: Address,
    pub name: String,
}

impl Database {
    pub(crate) fn create(address: &Address) -> Result<Self> {
        let name = format!("dataxrs{:012x}", fastrand::u64(..1 << 48));
        Client::connect(address, None)?
            .run(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"))?;
        Ok(Self { address: address.clone(), name })
    }

    /// The database of this name on another server, such as a replica.
    pub fn on(&self, address: &Address) -> Self {
        Self { address: address.clone(), name: self.name.clone() }
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(&self.address, Some(&self.name))
    }

    pub fn run(&self, sql: &str) -> Result<()> {
        self.connect()?.run(sql)
    }

    pub fn value(&self, sql: &str) -> Result<String> {
        self.connect()?.value(sql)
    }

    /// The database's URL, in the form that `copy` takes.
    pub fn url(&self) -> String {
        self.default_url_at(&self.address)
    }

    /// The URL through a proxy, which can read the statements only if a busy machine is not taken for a
    /// slow link.
    pub fn url_at(&self, address: &Address) -> String {
        self.default_url_at(address) + "&useCompression=false"
    }

    /// As [`Self::url_at`], for its whole server.
    pub fn server_url_at(&self, address: &Address) -> String {
        self.url_at(address).replacen(&format!("/{}?", self.name), "/?", 1)
    }

    pub fn default_url_at(&self, Address { host, port, user, password }: &Address) -> String {
        format!("mysql://{user}:{password}@{host}:{port}/{}?useSSL=false", self.name)
    }

    pub fn jdbc_url(&self) -> String {
        self.default_jdbc_url_at(&self.address)
    }

    /// A job's URL through a proxy, uncompressed for the same reason as [`Self::url_at`].
    pub fn jdbc_url_at(&self, address: &Address) -> String {
        self.default_jdbc_url_at(address) + "&useCompression=false"
    }

    pub fn default_jdbc_url_at(&self, address: &Address) -> String {
        format!("jdbc:mysql://{}:{}/{}?useSSL=false", address.host, address.port, self.name)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = Client::connect(&self.address, None)
            .and_then(|mut client| client.run(&format!("DROP DATABASE {}", self.name)));
    }
}
