//! One table on one connection: it chooses the write path for each batch.

use std::sync::Arc;

use datax_engine::api::{Batch, Rejection};
use datax_mysql_client::{DbError, DbResult, RepeatedTimes};
use datax_record::Schema;
use tracing::info;

use super::binding::Binding;
use super::insert::Inserter;
use super::load::{self, Loader, Outcome};
use super::mapping::{Mapping, Screened, keeps_instant};
use super::quoting;
use super::shared::Shared;
use crate::target::{LoadObstacle, Placement, Table, TargetConnection, WriteTask, check_width};

const LARGE_BATCH_BYTES: usize = 100_000;
const KEEP_ZERO_IDS: &str = "NO_AUTO_VALUE_ON_ZERO";

/// After `n` doubtful loads in a row, this many batches go straight to INSERT.
fn batches_to_skip(n: u32) -> u32 {
    (1 << (2 * (n - 1)).min(8)) - 1
}

pub struct Destination {
    pub task: WriteTask,
    pub table: Table,
    pub placement: Placement,
    /// Whether any row so far may have left its AUTO_INCREMENT column to the server.
    pub has_generated_ids: bool,
    paths: Option<Paths>,
    doubtful_loads: u32,
    skipped_loads: u32,
    /// Unset until a batch is large enough to repay the asking.
    simple_quoting: Option<bool>,
}

/// Built for the first batch, when the source's columns are known.
struct Paths {
    schema: Arc<Schema>,
    mapping: Arc<Mapping>,
    inserter: Inserter,
    loader: Option<Loader>,
}

impl Destination {
    pub async fn open(
        shared: &Shared,
        connection: &mut TargetConnection,
        task: WriteTask,
    ) -> DbResult<Self> {
        let table = shared.describe(connection, task.endpoint, &task.table).await?;
        let names = task.columns.clone().unwrap_or_else(|| table.visible_columns());
        let placement = table
            .place(&names, shared.config.writes_star())
            .map_err(|cause| column_error(shared, &cause))?;
        Ok(Self {
            task,
            table,
            placement,
            has_generated_ids: false,
            paths: None,
            doubtful_loads: 0,
            skipped_loads: 0,
            simple_quoting: None,
        })
    }

    /// `follows_rows` says that the transaction holds earlier batches.
    pub async fn write(
        &mut self,
        shared: &Shared,
        connection: &mut TargetConnection,
        batch: &Arc<Batch>,
        follows_rows: bool,
    ) -> DbResult<Vec<Rejection>> {
        let schema = batch.rows.schema();
        if let Some(stale) = self
            .paths
            .take_if(|paths| !Arc::ptr_eq(&paths.schema, schema) && paths.schema != *schema)
        {
            stale.inserter.release(&mut connection.conn).await?;
        }
        let paths = match self.paths.take() {
            Some(paths) => paths,
            None => self.choose_paths(shared, connection, schema).await?,
        };
        let screened = self.paths.insert(paths).mapping.screen(&batch.rows);
        self.has_generated_ids |= screened.generates_ids;
        if !screened.has_zero_id {
            return self.send(shared, connection, batch, screened, follows_rows).await;
        }
        connection.set_mode(KEEP_ZERO_IDS, true).await?;
        let sent = self.send(shared, connection, batch, screened, follows_rows).await;
        let restored = connection.set_mode(KEEP_ZERO_IDS, false).await;
        sent.and_then(|rejections| restored.map(|()| rejections))
    }

    async fn send(
        &mut self,
        shared: &Shared,
        connection: &mut TargetConnection,
        batch: &Arc<Batch>,
        mut screened: Screened,
        follows_rows: bool,
    ) -> DbResult<Vec<Rejection>> {
        let paths =
            self.paths.as_mut().ok_or(DbError::Other("no write path is chosen".to_owned()))?;
        let conn = &mut connection.conn;
        if self.skipped_loads > 0 {
            self.skipped_loads -= 1;
        } else if let Some(loader) =
            paths.loader.as_ref().filter(|_| !screened.needs_insert && !screened.rows.is_empty())
        {
            if follows_rows {
                conn.run("SAVEPOINT datax_rs_batch").await?;
            }
            match loader.load(conn, batch, &screened.rows).await? {
                Outcome::Clean => {
                    self.doubtful_loads = 0;
                    shared.notices.report_changes(&screened, &paths.mapping);
                    return Ok(screened.rejections);
                }
                Outcome::Doubtful => {
                    self.doubtful_loads += 1;
                    self.skipped_loads = batches_to_skip(self.doubtful_loads);
                    say_once(
                        shared,
                        "A batch did not load cleanly; such batches are rolled back and written with INSERT.",
                    );
                }
                Outcome::Unavailable => {
                    paths.loader = None;
                    say_once(
                        shared,
                        "Write path: INSERT, because the target refused LOAD DATA LOCAL.",
                    );
                }
            }
            conn.run(if follows_rows { "ROLLBACK TO datax_rs_batch" } else { "ROLLBACK" }).await?;
        }
        let is_large = batch.rows.held_bytes() >= LARGE_BATCH_BYTES && !batch.is_whole_task();
        if self.simple_quoting.is_none() && is_large && !connection.conn.is_compressed() {
            self.simple_quoting = Some(quoting::simplify(connection, &self.table).await?);
        }
        let conn = &mut connection.conn;
        let refused =
            paths.inserter.insert(conn, &self.table, batch, &screened, &shared.notices).await?;
        screened.rejections.extend(refused);
        screened.rejections.sort_by_key(|rejection| rejection.row);
        shared.notices.report_changes(&screened, &paths.mapping);
        Ok(screened.rejections)
    }

    /// The columns' bindings; empty until the first batch.
    pub fn bindings(&self) -> &[Binding] {
        self.paths.as_ref().map_or(&[], |paths| &paths.mapping.bindings)
    }

    pub async fn release(self, connection: &mut TargetConnection) -> DbResult<()> {
        if self.simple_quoting == Some(true) {
            quoting::restore(connection).await?;
        }
        match self.paths {
            Some(paths) => paths.inserter.release(&mut connection.conn).await,
            None => Ok(()),
        }
    }

    async fn choose_paths(
        &self,
        shared: &Shared,
        connection: &mut TargetConnection,
        schema: &Arc<Schema>,
    ) -> DbResult<Paths> {
        let (table, rules) = (&self.table, &connection.rules);
        check_width(schema.len(), &self.placement, &table.name)
            .map_err(|cause| column_error(shared, &cause))?;
        let formats = Arc::clone(&shared.formats);
        let mut pairs = schema.iter().zip(&self.placement);
        let has_instants =
            pairs.any(|(from, to)| to.as_ref().is_some_and(|to| keeps_instant(from, to)));
        let repeated_times = match has_instants && !rules.is_zone_chosen {
            true => shared.repeated_times(&mut connection.conn, self.task.endpoint).await?,
            false => RepeatedTimes::default(),
        };
        let mapping = Arc::new(Mapping::new(
            schema,
            &self.placement,
            rules,
            shared.config.empty_as_null,
            formats,
            repeated_times,
        ));
        let obstacle = load::obstacle(&self.task.mode, table, &self.placement, rules);
        match obstacle {
            _ if !table.can_roll_back() && !shared.config.options.stops_at_bad_row => say_once(
                shared,
                "Write path: INSERT, one row at a time, because the target is not known to roll back.",
            ),
            Some(obstacle @ LoadObstacle { reason, .. }) => {
                shared.notices.note_obstacle(obstacle);
                say_once(shared, &format!("Write path: INSERT, because {reason}."))
            }
            None => say_once(shared, "Write path: LOAD DATA LOCAL."),
        }
        Ok(Paths {
            schema: Arc::clone(schema),
            inserter: Inserter::new(
                &self.task.mode,
                table,
                Arc::clone(&mapping),
                connection.conn.round_trip,
                &shared.config,
            ),
            loader: obstacle.is_none().then(|| Loader::new(&table.name, Arc::clone(&mapping))),
            mapping,
        })
    }
}

fn column_error(shared: &Shared, cause: &str) -> DbError {
    DbError::Other(format!("{}: {cause}", shared.config.key("column")))
}

fn say_once(shared: &Shared, message: &str) {
    if shared.notices.is_new(message) {
        info!(target: "MysqlWriter", "{message}");
    }
}
