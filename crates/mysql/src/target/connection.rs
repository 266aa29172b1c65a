//! A connection to a target, set up as the job asks, and what its session allows.

use datax_engine::{Error, Result};
use datax_mysql_client::sql::{KEEP_LITERALS, utf8_literal};
use datax_mysql_client::{Connection, DbResult, Endpoint, Purpose, job_sets};

use super::config::Config;
use super::lookup::TableLookup;

/// A server may hide a key that it generates, and generated ids decide the write path.
const SHOW_GENERATED_KEYS: &str =
    "/*!80030 , show_gipk_in_create_table_and_information_schema = ON */";

/// Under this mode of MariaDB's, no statement can store `''`.
const EMPTY_IS_NULL: &str = "EMPTY_STRING_IS_NULL";
/// Under these modes a zero date would become NULL. They stay on only if the job has set the mode.
const REFUSE_ZERO_DATES: [&str; 2] = ["NO_ZERO_DATE", "TRADITIONAL"];

pub struct TargetConnection {
    pub conn: Connection,
    pub rules: SessionRules,
    pub tables: TableLookup,
}

pub struct SessionRules {
    pub max_packet: usize,
    pub is_strict: bool,
    pub refuses_zero_dates: bool,
    /// Whether the job has set the session's time zone.
    pub is_zone_chosen: bool,
    /// Whether 0 in an AUTO_INCREMENT column is stored rather than replaced.
    pub keeps_zero_ids: bool,
    /// Whether two loads into a table with an AUTO_INCREMENT column can overlap.
    pub interleaves_ids: bool,
    /// Why this session cannot use LOAD DATA at all.
    pub load_obstacle: Option<LoadObstacle>,
}

impl TargetConnection {
    pub async fn open(config: &Config, endpoint: &Endpoint, purpose: Purpose) -> Result<Self> {
        Self::on(Connection::connect(endpoint).await?, config, endpoint, purpose).await
    }

    pub async fn on(
        mut conn: Connection,
        config: &Config,
        endpoint: &Endpoint,
        purpose: Purpose,
    ) -> Result<Self> {
        // Without a session of the job's between them, the settings go in one round trip.
        let mut settings = Vec::from_iter(jdbc_setting(endpoint).map(str::to_owned));
        if !config.session.is_empty() {
            settings.clear();
            prepare_as_jdbc(&mut conn, endpoint).await?;
            conn.run_session(&config.key("session"), &config.session, purpose).await?;
        }
        settings.push(format!(
            "SET character_set_client = utf8mb4, character_set_results = utf8mb4, autocommit = 0, \
             {KEEP_LITERALS} {SHOW_GENERATED_KEYS}; \
             SELECT @@max_allowed_packet, @@sql_mode, @@local_infile, IF(@@log_bin AND \
             @@sql_log_bin, @@binlog_format, 'NONE'), @@innodb_autoinc_lock_mode"
        ));
        let facts =
            conn.rows_among::<(usize, String, bool, String, u8)>(&settings.join("; ")).await?.pop();
        let (max_packet, sql_mode, local_infile, log_format, lock_mode) =
            facts.ok_or_else(|| Error::fatal("the target does not show its settings"))?;
        let sets = |variable| job_sets(variable, endpoint, &config.session);
        let mut changes = Vec::new();
        // Under REPEATABLE READ a refused row leaves gap locks, on which other writers deadlock.
        if purpose == Purpose::Working
            && matches!(log_format.as_str(), "ROW" | "NONE")
            && !sets("isolation")
        {
            changes.push("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED".to_owned());
        }
        let is_kept = |mode: &&str| {
            *mode != EMPTY_IS_NULL && (!REFUSE_ZERO_DATES.contains(mode) || sets("sql_mode"))
        };
        let modes: Vec<_> = sql_mode.split(',').filter(is_kept).collect();
        if modes.join(",") != sql_mode {
            changes.push(format!("SET sql_mode = {}", utf8_literal(&modes.join(","))));
        }
        conn.run_each(&changes).await?.into_iter().collect::<DbResult<()>>()?;
        let has_mode = |wanted: &str| modes.contains(&wanted);
        let is_strict = has_mode("STRICT_TRANS_TABLES") || has_mode("STRICT_ALL_TABLES");
        let load_obstacle = LoadObstacle::first(&[
            (
                !local_infile,
                "local_infile is off on the target",
                Some("turn local_infile on in the target, which allows LOAD DATA"),
            ),
            (
                !endpoint.options().allow_load_data,
                "jdbcUrl sets allowLoadLocalInfile=false",
                Some("take allowLoadLocalInfile=false out of the target's URL"),
            ),
            (log_format == "STATEMENT", "the binary log is in statement format", None),
        ]);
        let rules = SessionRules {
            max_packet,
            is_strict,
            refuses_zero_dates: is_strict && has_mode("NO_ZERO_DATE"),
            is_zone_chosen: sets("time_zone"),
            keeps_zero_ids: has_mode("NO_AUTO_VALUE_ON_ZERO"),
            interleaves_ids: lock_mode == 2,
            load_obstacle,
        };
        Ok(Self { conn, rules, tables: TableLookup::default() })
    }

    /// Turns one part of the session's sql_mode on or off.
    pub async fn set_mode(&mut self, mode: &str, is_on: bool) -> DbResult<()> {
        let others = format!("REPLACE(CONCAT(',', @@sql_mode, ','), ',{mode},', ',')");
        let all = if is_on { format!("CONCAT({others}, '{mode}')") } else { others };
        self.conn.run(&format!("SET sql_mode = TRIM(BOTH ',' FROM {all})")).await
    }
}

pub async fn prepare_as_jdbc(conn: &mut Connection, endpoint: &Endpoint) -> Result<()> {
    if let Some(setting) = jdbc_setting(endpoint) {
        conn.run(setting).await?;
    }
    Ok(())
}

/// Turns strict mode on, as Connector/J does unless the URL says otherwise.
fn jdbc_setting(endpoint: &Endpoint) -> Option<&'static str> {
    let strict = "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_TRANS_TABLES')";
    endpoint.options().strict.then_some(strict)
}

/// Why LOAD DATA is not used.
#[derive(Clone, Copy)]
pub struct LoadObstacle {
    pub reason: &'static str,
    pub remedy: Option<&'static str>,
}

impl LoadObstacle {
    /// Each candidate says whether it applies, with its reason and remedy.
    pub fn first(candidates: &[(bool, &'static str, Option<&'static str>)]) -> Option<Self> {
        candidates
            .iter()
            .find_map(|&(applies, reason, remedy)| applies.then_some(Self { reason, remedy }))
    }
}
