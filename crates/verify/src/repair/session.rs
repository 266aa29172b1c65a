//! The connection through which one table is repaired.

use std::fs::File;

use datax_database::apply::{Applier, Output};
use datax_engine::Result;
use datax_mysql::target::Fence;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, Purpose};
use datax_mysql_schema::EXACT_MODE;

use crate::rows::TablePair;

/// If the session is dropped, the server rolls back what it has not committed.
pub struct RepairSession<'a> {
    pub conn: Connection,
    /// The table's quoted name, in this session and as the command's locks know it.
    pub(super) table: String,
    locked_name: String,
    /// Whether rows may be updated by INSERT statements: the login may insert, and no trigger would fire.
    pub may_upsert: bool,
    /// How many connections may update rows at once, if the destination admits several.
    pub connections: usize,
    max_packet: usize,
    pub(super) destination: Destination<'a>,
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Target(&'a dyn Fence),
    Script(&'a File),
}

impl<'a> RepairSession<'a> {
    pub async fn open(pair: &TablePair, destination: Destination<'a>) -> Result<Self> {
        let runner = &pair.target.runner;
        let mut conn = Connection::connect(runner.endpoint()?).await?;
        conn.run_session("the writer's session", runner.session(), Purpose::Inspecting).await?;
        let query =
            "SELECT @@max_allowed_packet, @@time_zone, FIND_IN_SET('ANSI_QUOTES', @@sql_mode) > 0";
        let (max_packet, zone, has_ansi_quotes): (usize, String, bool) = conn.row(query).await?;
        // Without foreign key checks no cascade fires, and the tables may come in any order.
        let settings = format!(
            "SET NAMES utf8mb4, sql_mode = '{EXACT_MODE}{}', time_zone = {}, foreign_key_checks = 0, \
             unique_checks = 1, sql_safe_updates = 0, autocommit = 0;\nUSE {}",
            if has_ansi_quotes { ",ANSI_QUOTES" } else { "" },
            utf8_literal(&zone),
            identifier(&pair.resolved.database)
        );
        conn.run(&settings).await?;
        let table = identifier(&pair.resolved.table);
        let mut session = Self {
            conn,
            table,
            locked_name: pair.table.clone(),
            may_upsert: false,
            connections: 1,
            max_packet,
            destination,
        };
        let mut applier = session.applier();
        if applier.is_script() {
            applier.add(&settings, 0).await?;
            applier.send().await?;
        }
        Ok(session)
    }

    pub(super) fn applier(&mut self) -> Applier<'_> {
        let output = match self.destination {
            Destination::Target(fence) => Output::Fenced(fence, &self.locked_name),
            Destination::Script(file) => Output::Script(file),
        };
        Applier::new(&mut self.conn, self.max_packet, output)
    }
}
