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
use super::tunnel::{KEEPALIVE, Server, Tunnel};
use crate::error::{DbError, DbResult, UNKNOWN_DATABASE};

/// How a driver is to connect.
enum Route {
    Tls,
    Plain,
    Socket(String),
}

impl Endpoint {
    pub async fn connect_mysql_async(&self) -> DbResult<mysql_async::Conn> {
        let connect = |database: Option<&str>| {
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
                // Given here, these two spare a round trip; the writer keeps under the real limit.
                .max_allowed_packet(Some(1 << 30))
                .wait_timeout(Some(SERVER_TIMEOUT_SECONDS as usize));
            self.negotiate(move |route| {
                let options = options.clone();
                mysql_async::Conn::new(match route {
                    Route::Tls => options.ssl_opts(self.options().tls.for_mysql_async()),
                    Route::Plain => options,
                    Route::Socket(path) => options.socket(Some(path)),
                })
            })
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

    pub async fn connect_sqlx(&self) -> DbResult<MySqlConnection> {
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
        let limit = self.options().connect_timeout;
        let late =
            |_| DbError::Connection(format!("no login within the connectTimeout of {limit:?}"));
        let remembered = || self.0.encryption.lock().unwrap_or_else(PoisonError::into_inner);
        let mut encryption = *remembered();
        loop {
            // Boxed, as every future that may connect would otherwise hold a TLS state.
            let login = Box::pin(login_panic::caught(self.log_in(encryption, &connect)));
            let failure = match tokio::time::timeout(limit, login).await.map_err(late)? {
                Err(failure @ (DbError::Tls(_) | DbError::TlsNotOffered)) => failure,
                result => return result,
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
        let connect = |route| connect(route).map_err(Into::into);
        match encryption {
            Encryption::ByDriver => connect(Route::Tls).await,
            Encryption::None => connect(Route::Plain).await,
            Encryption::ByTunnel => {
                let server = Server {
                    host: &self.0.host.name,
                    port: self.port(),
                    password: self.password().unwrap_or_default(),
                    tls: self.options().tls.for_tunnel().map_err(DbError::Tls)?,
                };
                let tunnel = Tunnel::listen()?;
                let driver = connect(Route::Socket(tunnel.socket.clone()));
                Ok(try_join(tunnel.serve(server), driver).await?.1)
            }
        }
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
