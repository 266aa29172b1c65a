//! One server, login and set of JDBC parameters. It configures both drivers.

mod keystore;
mod options;
mod tls;
mod url;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datax_job::{Login, Node};
use mysql_async::prelude::Queryable;
use secrecy::ExposeSecret;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};

use crate::error::{DbError, DbResult, UNKNOWN_DATABASE};
pub use options::{Options, Parameters, Shift};
use tls::Mode;
use url::Host;
pub use url::JdbcUrl;

const DEFAULT_PORT: u16 = 3306;
/// A writer that stalls, or a slow query, must not make the other server drop its connection.
const SERVER_PATIENCE_SECONDS: u32 = 48 * 3600;

/// sqlx leaves Nagle's algorithm on, so closing a statement delays the next by 40 ms. They are
/// closed this many at a time.
pub const KEPT_STATEMENTS: usize = 64;

#[derive(Clone)]
pub struct Endpoint(Arc<Inner>);

struct Inner {
    key_path: String,
    host: Host,
    database: Option<String>,
    login: Login,
    options: Arc<Options>,
    /// Set once TLS that was only preferred has proved unusable.
    lacks_tls: AtomicBool,
}

impl Endpoint {
    /// Reads a `jdbcUrl` key: every host of every URL, in order.
    pub fn read_all(node: &Node<'_>, login: Option<&Login>) -> Vec<Self> {
        let items = node.items();
        if items.is_empty() {
            node.missing("a URL such as jdbc:mysql://host:3306/database");
        }
        items.iter().filter_map(|item| Self::read(item, login)).flatten().collect()
    }

    fn read(node: &Node<'_>, login: Option<&Login>) -> Option<Vec<Self>> {
        let url = node.accept(JdbcUrl::parse(
            node.required("a URL such as jdbc:mysql://host:3306/database")?,
        ))?;
        let options = Options::new(Parameters(&url.parameters), |message| node.warn(message));
        Some(Self::of_hosts(node.path(), &url, node.accept(options)?, login?.clone()))
    }

    /// The URL's first host.
    pub fn new(place: &str, url: &JdbcUrl, login: Login) -> Result<Self, String> {
        let warn = |message: &str| tracing::warn!(target: "Endpoint", "{place}: {message}");
        let options = Options::new(Parameters(&url.parameters), warn)?;
        Self::of_hosts(place, url, options, login)
            .into_iter()
            .next()
            .ok_or("names no host".to_owned())
    }

    fn of_hosts(key_path: &str, url: &JdbcUrl, options: Options, mut login: Login) -> Vec<Self> {
        let (parameters, options) = (Parameters(&url.parameters), Arc::new(options));
        // As in Connector/J, the URL's own login wins.
        if let Some(user) = parameters.text("user") {
            user.clone_into(&mut login.username);
        }
        if let Some(password) = parameters.text("password") {
            login.password = password.into();
        }
        let endpoint = |host: &Host| {
            Self(Arc::new(Inner {
                key_path: key_path.to_owned(),
                host: host.clone(),
                database: url.database.clone(),
                login: login.clone(),
                options: Arc::clone(&options),
                lacks_tls: AtomicBool::new(false),
            }))
        };
        url.hosts.iter().map(endpoint).collect()
    }

    /// The same server and login, in no database.
    pub fn without_database(&self) -> Self {
        Self(Arc::new(Inner {
            key_path: self.0.key_path.clone(),
            host: self.0.host.clone(),
            database: None,
            login: self.0.login.clone(),
            options: Arc::clone(&self.0.options),
            lacks_tls: self.0.lacks_tls.load(Ordering::Relaxed).into(),
        }))
    }

    pub fn username(&self) -> &str {
        &self.0.login.username
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    pub fn database(&self) -> Option<&str> {
        self.0.database.as_deref()
    }

    /// DataX's `loadBalanceResourceMark`: the host, if the URL names a port.
    pub fn mark(&self) -> Option<String> {
        self.0.host.port.map(|_| self.0.host.name.clone())
    }

    /// The key and the server, for messages.
    pub fn place(&self) -> String {
        format!("{} ({self})", self.0.key_path)
    }

    /// The statement that every connection runs first, before the job's `session`.
    pub fn own_settings(&self) -> String {
        let options = self.options();
        let mut statement = format!(
            "SET NAMES utf8mb4, sql_select_limit = {}, wait_timeout = {patience}, \
             net_read_timeout = {patience}, net_write_timeout = {patience}",
            u64::MAX,
            patience = SERVER_PATIENCE_SECONDS,
        );
        if let Some(collation) = &options.collation {
            statement += &format!(", collation_connection = {collation}");
        }
        if let Some(assignments) = &options.session_variables {
            statement += &format!(", {assignments}");
        }
        statement + ", autocommit = 1"
    }

    pub async fn connect_mysql_async(&self) -> DbResult<mysql_async::Conn> {
        let connect = |database: Option<&String>| {
            let options = mysql_async::OptsBuilder::default()
                .ip_or_hostname(&self.0.host.name)
                .tcp_port(self.port())
                .user(Some(&self.0.login.username))
                .pass(self.password())
                .db_name(database)
                // Otherwise it reconnects to the server's socket path on this machine.
                .prefer_socket(false)
                .tcp_keepalive(Some(Duration::from_secs(60)))
                .stmt_cache_size(0)
                // Given here, these two spare a round trip; the writer keeps under the real limit.
                .max_allowed_packet(Some(1 << 30))
                .wait_timeout(Some(SERVER_PATIENCE_SECONDS as usize));
            self.negotiate(move |tls| {
                mysql_async::Conn::new(
                    options.clone().ssl_opts(tls.then(|| self.options().tls.for_mysql_async())),
                )
            })
        };
        match (connect(self.0.database.as_ref()).await, &self.0.database) {
            (Err(error), Some(name))
                if error.code() == Some(UNKNOWN_DATABASE) && self.options().create_database =>
            {
                let (mut conn, name) = (connect(None).await?, crate::sql::identifier(name));
                conn.query_drop(format!("CREATE DATABASE IF NOT EXISTS {name}; USE {name}"))
                    .await?;
                Ok(conn)
            }
            (result, _) => result,
        }
    }

    pub async fn connect_sqlx(&self) -> DbResult<MySqlConnection> {
        // sqlx's own session settings would change what a job's `where` selects.
        let mut options = MySqlConnectOptions::new()
            .host(&self.0.host.name)
            .port(self.port())
            .username(&self.0.login.username)
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false)
            .statement_cache_capacity(KEPT_STATEMENTS)
            .disable_statement_logging();
        if let Some(password) = self.password() {
            options = options.password(password);
        }
        if let Some(database) = &self.0.database {
            options = options.database(database);
        }
        self.negotiate(|tls| {
            let options = options.clone();
            let options = if tls {
                self.options().tls.for_sqlx(options)
            } else {
                options.ssl_mode(MySqlSslMode::Disabled)
            };
            async move { options.connect().await }
        })
        .await
    }

    /// Connects with or without TLS as the URL asks, within `connectTimeout`.
    async fn negotiate<T, E, F>(&self, connect: impl Fn(bool) -> F) -> DbResult<T>
    where
        E: Into<DbError>,
        F: Future<Output = Result<T, E>>,
    {
        let (mode, limit) = (self.options().tls.mode, self.options().connect_timeout);
        let mut tls = mode != Mode::Disabled && !self.0.lacks_tls.load(Ordering::Relaxed);
        loop {
            let late =
                |_| DbError::Connection(format!("no login within the connectTimeout of {limit:?}"));
            match tokio::time::timeout(limit, connect(tls)).await.map_err(late)?.map_err(Into::into)
            {
                Err(DbError::Tls(cause)) if tls && mode == Mode::Preferred => {
                    if !self.0.lacks_tls.swap(true, Ordering::Relaxed) {
                        tracing::info!(target: "Endpoint", "Connecting to {self} without TLS: {cause}.");
                    }
                    tls = false;
                }
                result => return result,
            }
        }
    }

    pub fn port(&self) -> u16 {
        self.0.host.port.unwrap_or(DEFAULT_PORT)
    }

    fn password(&self) -> Option<&str> {
        Some(self.0.login.password.expose_secret()).filter(|password| !password.is_empty())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}/{}",
            self.0.host.name,
            self.port(),
            self.0.database.as_deref().unwrap_or_default()
        )
    }
}
