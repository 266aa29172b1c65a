//! One server, login and set of JDBC parameters. It configures both drivers.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datax_job::{Login, Node, Resource};

use super::options::{ClientOptions, Options};
use super::parameters::Parameters;
use super::tls::Encryption;
use super::url::{Host, JdbcUrl};
use crate::connection::Spares;

const DEFAULT_PORT: u16 = 3306;
/// A writer that stalls, or a slow query, must not make the other server drop its connection.
pub(super) const SERVER_TIMEOUT_SECONDS: u32 = 48 * 3600;

/// sqlx leaves Nagle's algorithm on, so closing a statement delays the next by 40 ms. They are
/// closed this many at a time.
pub const KEPT_STATEMENTS: usize = 64;

#[derive(Clone)]
pub struct Endpoint(pub(super) Arc<Inner>);

pub(super) struct Inner {
    key_path: Arc<str>,
    pub(super) host: Host,
    database: Option<Arc<str>>,
    pub(super) login: Login,
    pub(super) is_password_typed: bool,
    options: Arc<Options>,
    assignment: Option<&'static str>,
    /// What the next connection tries first.
    pub(super) encryption: Mutex<Encryption>,
    /// Shared with the endpoints that are made from this one.
    spares: Arc<Spares>,
}

impl Endpoint {
    /// Reads a `jdbcUrl` key: every host of every URL, in order.
    pub fn read_all(node: &Node<'_>, login: Option<&Login>) -> Vec<Self> {
        if node.is_empty() {
            node.missing("a URL such as jdbc:mysql://host:3306/database");
        }
        node.items().filter_map(|item| Self::read(&item, login)).flatten().collect()
    }

    fn read(node: &Node<'_>, login: Option<&Login>) -> Option<Vec<Self>> {
        let text = node.required("a URL such as jdbc:mysql://host:3306/database")?;
        node.reserve(Resource::Hosts, JdbcUrl::count_hosts(text))?;
        let url = node.accept(JdbcUrl::parse(text).map_err(|bad| bad.to_string()))?;
        let options =
            Options::new(Parameters(&url.parameters), ClientOptions::default(), |message| {
                node.warn(message)
            });
        Some(Self::of_hosts(node.path(), &url, node.accept(options)?, login?.clone()))
    }

    /// The URL's first host.
    pub fn new(
        place: &str,
        url: &JdbcUrl,
        login: Login,
        client: ClientOptions,
    ) -> Result<Self, String> {
        let warn = |message: &str| tracing::warn!(target: "Endpoint", "{place}: {message}");
        let options = Options::new(Parameters(&url.parameters), client, warn)?;
        Self::of_hosts(place, url, options, login)
            .into_iter()
            .next()
            .ok_or("names no host".to_owned())
    }

    fn of_hosts(key_path: &str, url: &JdbcUrl, options: Options, mut login: Login) -> Vec<Self> {
        let (parameters, options) = (Parameters(&url.parameters), Arc::new(options));
        // As in Connector/J, the URL's own login wins.
        if let Some(user) = parameters.text("user") {
            login.username = user.into();
        }
        if let Some(password) = parameters.text("password") {
            login.password = Arc::new(password.into());
        }
        let (key_path, database) = (Arc::from(key_path), url.database.as_deref().map(Arc::from));
        let encryption = options.tls.first_encryption(options.client.socket.is_some());
        let endpoint = |host: &Host| {
            Self(Arc::new(Inner {
                key_path: Arc::clone(&key_path),
                host: host.clone(),
                database: database.clone(),
                login: login.clone(),
                is_password_typed: false,
                options: Arc::clone(&options),
                assignment: None,
                encryption: encryption.into(),
                spares: Arc::default(),
            }))
        };
        url.hosts.iter().map(endpoint).collect()
    }

    /// This server and login, in no database.
    pub fn without_database(&self) -> Self {
        Self(Arc::new(Inner { database: None, ..self.inner() }))
    }

    /// This server and login, in that database.
    pub fn with_database(&self, database: &str) -> Self {
        Self(Arc::new(Inner { database: Some(database.into()), ..self.inner() }))
    }

    /// This endpoint, with one more `assignment` in each session.
    pub fn with_session_variable(&self, assignment: &'static str) -> Self {
        Self(Arc::new(Inner { assignment: Some(assignment), ..self.inner() }))
    }

    pub fn with_typed_password(&self, password: &str) -> Self {
        let login = Login::new(self.username(), password);
        Self(Arc::new(Inner { login, is_password_typed: true, ..self.inner() }))
    }

    fn inner(&self) -> Inner {
        Inner {
            key_path: self.0.key_path.clone(),
            host: self.0.host.clone(),
            database: self.0.database.clone(),
            login: self.0.login.clone(),
            is_password_typed: self.0.is_password_typed,
            options: Arc::clone(&self.0.options),
            assignment: self.0.assignment,
            spares: Arc::clone(&self.0.spares),
            encryption: Mutex::new(
                *self.0.encryption.lock().unwrap_or_else(PoisonError::into_inner),
            ),
        }
    }

    pub(crate) fn spares(&self) -> &Spares {
        &self.0.spares
    }

    pub(crate) fn compresses(&self) -> bool {
        self.options().compresses.get() == Some(&true)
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
        // A buffered result passes through a temporary table, which zeroes a date like 2024-00-15.
        let mut statement = format!(
            "SET NAMES utf8mb4, sql_buffer_result = 0, sql_select_limit = {}, wait_timeout = {timeout}, \
             net_read_timeout = {timeout}, net_write_timeout = {timeout}",
            u64::MAX,
            timeout = SERVER_TIMEOUT_SECONDS,
        );
        if let Some(collation) = &options.collation {
            statement += &format!(", collation_connection = {collation}");
        }
        for assignments in options.session_variables.as_deref().into_iter().chain(self.0.assignment)
        {
            statement += &format!(", {assignments}");
        }
        statement + ", autocommit = 1"
    }

    pub fn port(&self) -> u16 {
        self.0.host.port.unwrap_or(DEFAULT_PORT)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.database().unwrap_or_default();
        match &self.options().client.socket {
            Some(socket) => write!(f, "({socket})/{database}"),
            None => write!(f, "{}:{}/{database}", self.0.host.name, self.port()),
        }
    }
}
