//! Compares each table of a job's plan.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use datax_engine::api::{
    JobServices, OtherRows, Plan, Plugin, Reader, RunOptions, TaskConfig, Verifier, Writer,
};
use datax_engine::{Error, Result, retrying};
use datax_mysql::reader::{Selection, SourceInspector};
use datax_mysql::writer::TargetInspector;
use datax_mysql::{MysqlReader, MysqlWriter, mysql_sides};
use futures_util::{StreamExt, TryStreamExt};

use crate::comparison::{Comparison, Verdict};

pub struct MysqlVerifier {
    source: SourceInspector,
    target: TargetInspector,
    retry_window: Duration,
}

impl MysqlVerifier {
    pub fn new(reader: &MysqlReader, writer: &MysqlWriter, retry_window: Duration) -> Self {
        Self { source: reader.inspector(), target: writer.inspector(), retry_window }
    }

    /// Each table's verdict, and whether it counted extra rows.
    async fn compare_tables(
        &self,
        plan: &Plan,
        other_rows: OtherRows,
    ) -> Result<Vec<(Verdict, bool)>> {
        let readers: Vec<_> = plan.tasks.iter().map(|task| &task.reader).collect();
        let selections = retrying(self.retry_window, || self.source.select(&readers)).await?;
        let mut tables: BTreeMap<_, (&TaskConfig, Vec<&Selection>)> = BTreeMap::new();
        for (task, selection) in plan.tasks.iter().zip(&selections) {
            tables
                .entry(&task.writer.summary)
                .or_insert((&task.writer, Vec::new()))
                .1
                .push(selection);
        }
        let ranges = plan.concurrent_channels() / tables.len().max(1);
        let comparing = tables.values().map(|(task_config, selections)| {
            self.compare(task_config, selections, ranges, other_rows)
        });
        futures_util::stream::iter(comparing)
            .buffered(plan.concurrent_channels())
            .try_collect()
            .await
    }

    async fn compare(
        &self,
        task_config: &TaskConfig,
        selections: &[&Selection],
        ranges: usize,
        other_rows: OtherRows,
    ) -> Result<(Verdict, bool)> {
        let (source, target, retry_window) = (&self.source, &self.target, self.retry_window);
        let comparing = async {
            let table = &retrying(retry_window, || target.describe(task_config, ranges)).await?;
            let counts_extra = match other_rows {
                OtherRows::ExtraIfTargetBeganEmpty => table.began_empty,
                chosen => chosen == OtherRows::Extra,
            };
            let comparison =
                Comparison { source, target, selections, table, counts_extra, retry_window };
            Ok((comparison.run().await?, counts_extra))
        };
        comparing
            .await
            .map_err(|error: Error| error.at(format_args!("verifying {}", task_config.summary)))
    }
}

#[async_trait(?Send)]
impl Verifier for MysqlVerifier {
    async fn verify(&self, plan: &Plan, other_rows: OtherRows) -> Result<String> {
        self.source.allow(plan.channels().min(plan.concurrent_channels()));
        self.target.allow(plan.concurrent_channels());
        let verdicts = self.compare_tables(plan, other_rows).await;
        self.source.close().await;
        self.target.close().await;

        let (mut verified, mut differences, mut ignored_others) = (0, Vec::new(), false);
        for (verdict, counted_extra) in verdicts? {
            ignored_others |= !counted_extra;
            match verdict {
                Verdict::Verified { rows } => verified += rows,
                Verdict::Differs(report) => differences.push(report),
            }
        }
        if !differences.is_empty() {
            return Err(Error::fatal(differences.join("\n")));
        }
        let others =
            if ignored_others { "Its other rows were not looked at" } else { "It holds no others" };
        Ok(format!(
            "Verified: the target holds all {verified} rows that the job would copy. {others}."
        ))
    }
}

pub const PLUGIN: Plugin = Plugin { readers: &[], writers: &[], add_services: Some(add_verifier) };

fn add_verifier(
    services: &mut JobServices,
    reader: &dyn Reader,
    writer: &dyn Writer,
    options: &RunOptions,
) {
    if let (true, (Some(reader), Some(writer))) = (options.verify, mysql_sides(reader, writer)) {
        services.verifier =
            Some(Box::new(MysqlVerifier::new(reader, writer, options.retry_window)));
    }
}
