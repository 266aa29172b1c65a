//! Logs in with either driver, encrypted as the URL asks.

use std::sync::PoisonError;

use futures_util::TryFutureExt;
use futures_util::future::try_join;
use mysql_async::prelude::Queryable;
use secrecy::ExposeSecret;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};

use super::login_panic;
use super::settings::{Endpoint, KEPT_STATEMENTS, SERVER_TIMEOUT_SECONDS};
use super::tls::{Encryption, Mode};
use super::tunnel::{KEEPALIVE, Relay, Server, Tunnel};
use crate::error::{ACCESS_DENIED, DbError, DbResult, UNKNOWN_DATABASE};

/// Higher levels save 1% of the bytes, for up to twice the CPU time.
const COMPRESSION_LEVEL: u32 = 4;

/// How a driver is to connect.
enum Route {
    Tls,
    Plain,
    Socket(String),
}

impl Endpoint {
    pub async fn connect_mysql_async(&self) -> DbResult<mysql_async::Conn> {
        let connect = async |database: Option<&str>| {
            let compresses = self.compresses();
            self.negotiate(|route| self.log_in_mysql_async(database, route, compresses)).await
        };
        match (connect(self.database()).await, self.database()) {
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

    /// A connection that can be taken from the driver.
    pub(crate) async fn connect_through_tunnel(&self) -> DbResult<(mysql_async::Conn, Relay)> {
        // An ordinary login settles the encryption. It also has the server cache the password,
        // which a tunnel without TLS cannot send.
        self.connect_mysql_async().await?.disconnect().await?;
        let encryption = *self.0.encryption.lock().unwrap_or_else(PoisonError::into_inner);
        let connect = |route| self.log_in_mysql_async(None, route, false);
        self.in_time(self.tunnel(encryption != Encryption::None, &connect)).await?
    }

    async fn log_in_mysql_async(
        &self,
        database: Option<&str>,
        route: Route,
        compresses: bool,
    ) -> mysql_async::Result<mysql_async::Conn> {
        let options = mysql_async::OptsBuilder::default()
            .ip_or_hostname(&self.0.host.name)
            .tcp_port(self.port())
            .user(Some(self.username()))
            .pass(self.password())
            .db_name(database)
            // Otherwise the driver reconnects to the server's socket path on this machine.
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .stmt_cache_size(0)
            .compression(compresses.then(|| mysql_async::Compression::new(COMPRESSION_LEVEL)))
            // Given here, these two spare a round trip; the writer keeps under the real limit.
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(SERVER_TIMEOUT_SECONDS as usize));
        mysql_async::Conn::new(match route {
            Route::Tls => options.ssl_opts(self.options().tls.for_mysql_async()),
            Route::Plain => options,
            Route::Socket(path) => options.socket(Some(path)),
        })
        .await
    }

    pub async fn connect_sqlx(&self) -> DbResult<MySqlConnection> {
        self.spares().discard().await;
        // sqlx's own session settings would change what a job's `where` selects.
        let mut options = MySqlConnectOptions::new()
            .host(&self.0.host.name)
            .port(self.port())
            .username(self.username())
            .ssl_mode(MySqlSslMode::Disabled)
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false)
            .statement_cache_capacity(KEPT_STATEMENTS)
            .disable_statement_logging();
        if let Some(password) = self.password() {
            options = options.password(password);
        }
        if let Some(database) = self.database() {
            options = options.database(database);
        }
        self.negotiate(|route| {
            let options = match route {
                Route::Tls => self.options().tls.for_sqlx(options.clone()),
                Route::Plain => options.clone(),
                Route::Socket(path) => options.clone().socket(path),
            };
            async move { options.connect().await }
        })
        .await
    }

    /// Tries each way that the URL allows, within `connectTimeout`, and remembers where it got to.
    async fn negotiate<T, E, F>(&self, connect: impl Fn(Route) -> F) -> DbResult<T>
    where
        E: Into<DbError>,
        F: Future<Output = Result<T, E>>,
    {
        let remembered = || self.0.encryption.lock().unwrap_or_else(PoisonError::into_inner);
        let mut encryption = *remembered();
        loop {
            let failure = match self.in_time(self.log_in(encryption, &connect)).await? {
                Err(failure @ (DbError::Tls(_) | DbError::TlsNotOffered)) => failure,
                result => return result.map_err(|error| self.with_password_origin(error)),
            };
            let Some(next) = fallback(encryption, self.options().tls.mode, &failure) else {
                return Err(failure);
            };
            encryption = next;
            if std::mem::replace(&mut *remembered(), next) != next && next == Encryption::None {
                let cause = if let DbError::Tls(cause) = &failure {
                    cause
                } else {
                    "the server does not offer it"
                };
                tracing::info!(target: "Endpoint", "Connecting to {self} without TLS: {cause}.");
            }
        }
    }

    async fn log_in<T, E, F>(
        &self,
        encryption: Encryption,
        connect: &impl Fn(Route) -> F,
    ) -> DbResult<T>
    where
        E: Into<DbError>,
        F: Future<Output = Result<T, E>>,
    {
        match encryption {
            Encryption::ByDriver => connect(Route::Tls).await.map_err(Into::into),
            Encryption::None if self.options().client.socket.is_some() => {
                Ok(self.tunnel(false, connect).await?.0)
            }
            Encryption::None => connect(Route::Plain).await.map_err(Into::into),
            Encryption::ByTunnel => Ok(self.tunnel(true, connect).await?.0),
        }
    }

    async fn tunnel<T, E, F>(
        &self,
        has_tls: bool,
        connect: &impl Fn(Route) -> F,
    ) -> DbResult<(T, Relay)>
    where
        E: Into<DbError>,
        F: Future<Output = Result<T, E>>,
    {
        let tls = has_tls.then(|| self.options().tls.for_tunnel());
        let server = Server {
            host: &self.0.host.name,
            port: self.port(),
            socket: self.options().client.socket.as_deref(),
            password: self.password().unwrap_or_default(),
            tls: tls.transpose().map_err(DbError::Tls)?,
        };
        let tunnel = Tunnel::listen()?;
        let driver = connect(Route::Socket(tunnel.socket.clone())).map_err(Into::into);
        try_join(tunnel.serve(server), driver).await.map(|(relay, conn)| (conn, relay))
    }

    /// Gives the `login` the URL's `connectTimeout`.
    fn in_time<T>(
        &self,
        login: impl Future<Output = DbResult<T>>,
    ) -> impl Future<Output = DbResult<DbResult<T>>> {
        let limit = self.options().connect_timeout;
        // Boxed, as every future that may connect would otherwise hold a TLS state.
        tokio::time::timeout(limit, Box::pin(login_panic::caught(login))).map_err(move |_| {
            DbError::Connection(format!("no login within the connectTimeout of {limit:?}"))
        })
    }

    fn with_password_origin(&self, mut error: DbError) -> DbError {
        let typed = self.0.is_password_typed.then_some("with the password that was typed");
        if let DbError::Server { code: ACCESS_DENIED | 1698, message, .. } = &mut error
            && let Some(origin) = typed.or(self.options().client.password_origin.as_deref())
        {
            *message += &format!(", {origin}");
        }
        error
    }

    fn password(&self) -> Option<&str> {
        Some(self.0.login.password.expose_secret()).filter(|password| !password.is_empty())
    }
}

/// What to try after this `failure` of TLS.
fn fallback(failed: Encryption, mode: Mode, failure: &DbError) -> Option<Encryption> {
    match failed {
        Encryption::None => None,
        _ if matches!(failure, DbError::TlsNotOffered) => {
            (mode <= Mode::Preferred).then_some(Encryption::None)
        }
        Encryption::ByDriver => Some(Encryption::ByTunnel),
        Encryption::ByTunnel => (mode == Mode::Unspecified).then_some(Encryption::None),
    }
}
