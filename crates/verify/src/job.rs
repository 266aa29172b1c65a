//! What a job would copy, as pairs to compare, and `--verify` after a run.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datax_engine::api::{JobServices, Plan, Plugin, Reader, RunOptions, Verifier, Writer};
use datax_engine::{Error, Result};
use datax_mysql::mysql_sides;
use datax_mysql::reader::{Query, QueryRunner, Read, SourceQueries, TableQuery};
use datax_mysql::target::{Config, WriteTask};
use datax_mysql_client::sql::only_shapes_session;

use crate::rows::{Comparer, Findings, PairRequest, Pairing, TablePair, count};
use crate::verdict::{Subject, Verdict};

pub const PLUGIN: Plugin = Plugin { readers: &[], writers: &[], add_services: Some(add_verifier) };

/// One entry of a job from MySQL to MySQL.
pub struct JobSides {
    pub sources: SourceQueries,
    pub targets: Arc<Config>,
    pub options: RunOptions,
}

pub struct JobPairs {
    pub pairs: Vec<TablePair>,
    /// The whole queries, if some pair has to be read through the plan's own ranges.
    unsplit: Vec<(QueryRunner, Query)>,
    runners: Vec<QueryRunner>,
}

fn add_verifier(
    services: &mut JobServices,
    reader: &dyn Reader,
    writer: &dyn Writer,
    options: &RunOptions,
) {
    if let Some(sides) = JobSides::of(reader, writer, options).filter(|_| options.verify) {
        services.verifier = Some(Box::new(sides));
    }
}

impl JobSides {
    pub fn of(reader: &dyn Reader, writer: &dyn Writer, options: &RunOptions) -> Option<Self> {
        let (reader, writer) = mysql_sides(reader, writer);
        Some(Self {
            sources: reader?.queries(),
            targets: writer?.config(),
            options: options.clone(),
        })
    }

    /// The plan says only which query goes to which table. `counts_extra` is told whether a table
    /// began empty.
    pub async fn pairs(
        &self,
        plan: &Plan,
        counts_extra: impl Fn(bool) -> bool,
    ) -> Result<JobPairs> {
        self.pairs_among(plan, |_| true, counts_extra).await
    }

    /// The pairs of the target tables that `is_chosen` takes, by their names in the job.
    pub async fn pairs_among(
        &self,
        plan: &Plan,
        is_chosen: impl Fn(&str) -> bool,
        counts_extra: impl Fn(bool) -> bool,
    ) -> Result<JobPairs> {
        let (reads, sources) = self
            .sources
            .of_tasks(&plan.tasks.iter().map(|task| &task.reader).collect::<Vec<_>>())?;
        let mut tables: BTreeMap<_, (WriteTask, Vec<Read>)> = BTreeMap::new();
        let mut destinations = HashMap::new();
        let mut is_spread = false;
        for (task, read) in plan.tasks.iter().zip(&reads) {
            let write: WriteTask = task.writer.config()?;
            if !is_chosen(&write.table) {
                continue;
            }
            let table = (write.endpoint, write.table.clone());
            if let Some(whole) = without_range(read) {
                is_spread |=
                    *destinations.entry((read.0, whole.sql())).or_insert(table.clone()) != table;
            }
            tables.entry(table).or_insert((write, Vec::new())).1.push(read.clone());
        }
        let session: Vec<_> =
            self.targets.session.iter().filter(|text| only_shapes_session(text)).cloned().collect();
        let runner = |endpoint| QueryRunner::new(endpoint, session.clone(), std::iter::empty());
        let targets: Vec<_> = self.targets.endpoints.iter().map(runner).collect();
        let with_runners = |reads: Vec<Read>| {
            reads.into_iter().map(|(at, query)| (sources[at].clone(), query)).collect()
        };
        let unsplit = |chosen: &[Read]| self.sources.unsplit(&sources, &reads, chosen);
        let mut requests = Vec::new();
        for (write, reads) in tables.into_values() {
            let target = targets
                .get(write.endpoint)
                .ok_or_else(|| Error::fatal("the plan names a connection that the job lacks"))?;
            requests.push(PairRequest {
                name: if targets.len() > 1 {
                    format!("{} in {}", write.table, target.endpoint()?)
                } else {
                    write.table.clone()
                },
                target: target.clone(),
                table: write.table,
                masks: reads
                    .first()
                    .map(|(_, query)| self.sources.masks_of(query))
                    .unwrap_or_default(),
                constants: reads
                    .iter()
                    .filter_map(|(_, query)| self.sources.constants_of(query))
                    .collect(),
                sources: with_runners(if is_spread { reads } else { unsplit(&reads) }),
                pairing: if self.targets.options.pairs_by_source {
                    Pairing::ByName
                } else {
                    Pairing::ByPosition(write.columns)
                },
                is_small: false,
                counts_extra: counts_extra(
                    write.initial_state.is_some_and(|state| state.was_empty),
                ),
            });
        }
        let pairs = PairRequest::describe_all(
            &requests,
            plan.concurrent_channels(),
            self.options.retry_window,
        )
        .await?;
        let unsplit = with_runners(if is_spread { unsplit(&reads) } else { Vec::new() });
        Ok(JobPairs { pairs, unsplit, runners: [sources, targets].concat() })
    }
}

impl JobPairs {
    /// The findings are in the order of the pairs.
    pub async fn compare(&self, comparer: &Comparer) -> Result<Vec<Findings>> {
        let found = comparer.compare_all(&self.pairs).await?;
        let (seen, mut rows) = (found.iter().map(|found| found.source_rows).sum::<u64>(), 0);
        for (runner, query) in &self.unsplit {
            rows += count(
                runner,
                &match query {
                    Query::Table(query) => query.select("COUNT(*)", None),
                    Query::Verbatim(sql) => format!("SELECT COUNT(*) FROM ({sql}\n) datax_rs_rows"),
                },
            )
            .await?;
        }
        match self.unsplit.is_empty() || rows == seen {
            true => Ok(found),
            false => Err(Error::fatal(format_args!(
                "the source has {rows} rows, and the ranges of splitPk hold {seen}; stop the writes, or use --snapshot"
            ))),
        }
    }

    pub async fn close(&self) {
        futures_util::future::join_all(self.runners.iter().map(QueryRunner::close)).await;
    }
}

#[async_trait(?Send)]
impl Verifier for JobSides {
    async fn verify(&self, plan: &Plan) -> Result<String> {
        let job = self.pairs(plan, |began_empty| began_empty).await?;
        let comparer = Comparer::new(&job.pairs, plan.concurrent_channels(), &self.options, false);
        let mut verdict = Verdict::new(Subject::Job);
        let comparing = async {
            for (pair, found) in job.pairs.iter().zip(job.compare(&comparer).await?) {
                verdict.add(pair, &found, None).await?;
            }
            Ok::<_, Error>(())
        };
        let outcome = comparing.await;
        job.close().await;
        outcome?;
        if verdict.is_equal() { Ok(verdict.text()) } else { Err(Error::fatal(verdict.text())) }
    }
}

/// The whole query, if this is one range of it.
fn without_range((_, query): &Read) -> Option<Query> {
    match query {
        Query::Table(part) if part.range.is_some() => {
            Some(Query::Table(TableQuery { range: None, ..part.clone() }))
        }
        _ => None,
    }
}
