//! preSql and postSql.

use datax_engine::{Error, ErrorKind, Result, retrying};
use datax_mysql_client::sql::KEEP_LITERALS;
use datax_mysql_client::{Connection, Endpoint, Purpose};

use super::shared::Shared;
use crate::target::{Config, prepare_as_jdbc};

#[derive(Clone, Copy)]
pub enum Hook {
    PreSql,
    PostSql,
}

impl Hook {
    /// Otherwise it runs once for each table, before the first row or after the last.
    pub(super) fn is_run_by_tasks(self, shared: &Shared) -> bool {
        match self {
            Self::PreSql => shared.has_hooks_around_each_task(),
            Self::PostSql => shared.has_post_sql_after_each_task(),
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::PreSql => "preSql",
            Self::PostSql => "postSql",
        }
    }

    pub fn statements(self, config: &Config, table: &str) -> Vec<String> {
        let written = if matches!(self, Self::PreSql) { &config.pre_sql } else { &config.post_sql };
        written.iter().map(|statement| statement.replace("@table", table)).collect()
    }

    /// Runs the statements in order on one new autocommit connection. None is ever repeated.
    pub(super) async fn run(self, shared: &Shared, endpoint: usize, table: &str) -> Result<()> {
        let statements = self.statements(&shared.config, table);
        if statements.is_empty() {
            return Ok(());
        }
        let server = shared.endpoint(endpoint)?;
        tracing::info!(target: "MysqlWriter", "Running {} for {table} on {server}.", self.key());
        let window = shared.run_options.retry_window;
        let mut conn = retrying(window, || self.connect(shared, endpoint)).await?;
        match conn.run_all(&shared.config.key(self.key()), &statements).await {
            Err(error) if error.kind == ErrorKind::Transient && conn.is_broken() => {
                // A run that takes the job over ends this connection.
                shared.ledger.as_ref().map_or(Ok(()), |ledger| ledger.check_job_lock())?;
                return Err(Error::fatal(format_args!(
                    "{error}. The statement may or may not have taken effect"
                )));
            }
            outcome => outcome.map_err(Error::fatal)?,
        }
        conn.close().await;
        Ok(())
    }

    async fn connect(self, shared: &Shared, endpoint: usize) -> Result<Connection> {
        let config = &shared.config;
        let mut conn = shared.connect(endpoint).await?;
        if let Some(ledger) = &shared.ledger {
            ledger.lock_hook_connection(&mut conn).await?;
        }
        self.set_up(&mut conn, config, shared.endpoint(endpoint)?, Purpose::Working).await?;
        Ok(conn)
    }

    /// Gives a new connection the session in which the statements run.
    pub async fn set_up(
        self,
        conn: &mut Connection,
        config: &Config,
        endpoint: &Endpoint,
        purpose: Purpose,
    ) -> Result<()> {
        prepare_as_jdbc(conn, endpoint).await?;
        // Java applies `session` to this one kind of hook.
        if matches!(self, Self::PreSql) && !config.has_one_table() {
            conn.run_session(&config.key("session"), &config.session, purpose).await?;
            conn.run(&format!(
                "SET character_set_client = utf8mb4, autocommit = 1, {KEEP_LITERALS}"
            ))
            .await?;
        }
        Ok(())
    }
}
