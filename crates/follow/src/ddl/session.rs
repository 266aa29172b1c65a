//! Runs a statement in the target with the settings of the source's session.

use datax_binlog::Statement;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbResult, system_offsets};
use datax_mysql_schema::{Dialect, Notes, Translator, prepare_to_define};

/// The bits of `sql_mode` that every server has, with the same meaning: those from REAL_AS_FLOAT to
/// IGNORE_SPACE, NO_UNSIGNED_SUBTRACTION, those from NO_AUTO_VALUE_ON_ZERO to ERROR_FOR_DIVISION_BY_ZERO,
/// and those from HIGH_NOT_PRECEDENCE to PAD_CHAR_TO_FULL_LENGTH.
const COMMON_MODES: u64 = 0b1111 | 1 << 6 | 0xFF << 19 | 0b111 << 29;

pub struct Dialects {
    source: Dialect,
    target: Dialect,
    /// A resync's comparison tells of what is adapted.
    unheard: Notes,
}

impl Dialects {
    pub async fn fetch([source, target]: [&mut Connection; 2]) -> DbResult<Self> {
        prepare_to_define(target).await?;
        let (source, target) =
            futures_util::try_join!(Dialect::fetch(source), Dialect::fetch(target))?;
        Ok(Self { source, target, unheard: Notes::default() })
    }

    pub fn translator(&self) -> Translator<'_> {
        Translator { from: &self.source, to: &self.target, notes: &self.unheard }
    }

    pub fn is_same_release(&self) -> bool {
        self.source.is_release_of(&self.target)
    }

    pub fn is_same_family(&self) -> bool {
        self.source.is_mariadb == self.target.is_mariadb
    }

    /// The target's name for the statement's time zone, and whether that is the same for all dates.
    pub async fn zone(
        statement: &Statement,
        [source, target]: [&mut Connection; 2],
    ) -> DbResult<(String, bool)> {
        let zone = statement.zone.as_deref().unwrap_or("+00:00");
        if zone != "SYSTEM" {
            return Ok((zone.to_owned(), true));
        }
        let instant = (statement.started / 1_000_000).cast_signed();
        let (own, other) = futures_util::try_join!(
            system_offsets(source, instant),
            system_offsets(target, instant)
        )?;
        if own == other {
            return Ok((zone.to_owned(), true));
        }
        let (sign, minutes) = (if own[0] < 0 { '-' } else { '+' }, own[0].abs() / 60);
        Ok((
            format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60),
            own.iter().all(|offset| *offset == own[0]),
        ))
    }

    /// Runs `sql` for the `statement`. The caller puts the session's settings back.
    pub async fn run(
        &self,
        target: &mut Connection,
        statement: &Statement,
        zone: &str,
        sql: &str,
    ) -> DbResult<()> {
        // Older servers let only a privileged login set it. The definitions are compared afterwards.
        let is_explicit =
            statement.has_explicit_defaults.unwrap_or(self.source.is_mariadb_from((10, 10, 0)));
        unless_refused(
            target.run(&format!("SET explicit_defaults_for_timestamp = {is_explicit}")).await,
        )?;
        let mode =
            statement.sql_mode & if self.is_same_release() { u64::MAX } else { COMMON_MODES };
        let (seconds, micros) = (statement.started / 1_000_000, statement.started % 1_000_000);
        // The clock is read as a double, which MariaDB cuts and MySQL rounds. A quarter more suits both.
        let mut settings = format!(
            "SET autocommit = 1, sql_mode = {mode}, time_zone = {}, timestamp = {seconds}.{micros:06}25, default_storage_engine = InnoDB",
            utf8_literal(zone)
        );
        if let Some(collation) = &statement.collation {
            settings += &format!(
                ", collation_connection = {}",
                identifier(&self.translator().collation(collation, ""))
            );
        }
        target.run(&settings).await?;
        target.run_ddl(sql).await
    }
}
