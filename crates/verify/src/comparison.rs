//! The verification for one target table: digests first, then the rows of the buckets that differ.

use std::str::FromStr;
use std::time::Duration;

use datax_engine::{Error, Result, retrying};
use datax_mysql::reader::{Selection, SourceInspector};
use datax_mysql::writer::{Target, TargetInspector};
use futures_util::future::{try_join, try_join_all};

use crate::difference::{Difference, Differences, Fingerprint};
use crate::relation::{BUCKETS, Relation};
use crate::report::{self, Detail};

/// Rows of both sides that are held at once, at 16 bytes each.
const ROWS_PER_PASS: u64 = 2_000_000;

pub struct Comparison<'a> {
    pub source: &'a SourceInspector,
    pub target: &'a TargetInspector,
    pub selections: &'a [&'a Selection],
    pub table: &'a Target,
    pub counts_extra: bool,
    pub retry_window: Duration,
}

pub enum Verdict {
    Verified { rows: u64 },
    Differs(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Digest {
    rows: u64,
    sum: i128,
}

type Cells = Vec<Option<String>>;

impl Comparison<'_> {
    pub async fn run(&self) -> Result<Verdict> {
        let [source, target] = self.digests().await?;
        let differs = |&bucket: &usize| {
            source[bucket] != target[bucket] && (self.counts_extra || source[bucket].rows > 0)
        };
        let mut suspects: Vec<_> = (0..BUCKETS).filter(differs).collect();
        while !suspects.is_empty() {
            let mut held = 0;
            let fitting = suspects.iter().take_while(|&&bucket| {
                held += source[bucket].rows + target[bucket].rows;
                held <= ROWS_PER_PASS
            });
            let count = fitting.count().max(1);
            let found = self.narrow(&suspects.drain(..count).collect::<Vec<_>>()).await?;
            if !found.examples.is_empty() {
                let details = self.details(&found).await?;
                let is_complete = suspects.is_empty();
                return Ok(Verdict::Differs(report::differences(
                    self.table,
                    self.selections,
                    &found,
                    is_complete,
                    &details,
                )));
            } else if self.counts_extra {
                return Err(Error::fatal(
                    "the rows changed while they were compared; stop the writes, or use --snapshot",
                ));
            }
        }
        Ok(Verdict::Verified { rows: source.iter().map(|digest| digest.rows).sum() })
    }

    async fn digests(&self) -> Result<[Vec<Digest>; 2]> {
        let parse = |cells: &Cells| {
            let digest =
                Digest { rows: number(cells, 1)?, sum: number(cells, 2).filter(|&sum| sum >= 0)? };
            Some((number::<usize>(cells, 0).filter(|&bucket| bucket < BUCKETS)?, digest))
        };
        Ok(self.ask_both(Relation::digests, parse).await?.map(|answers| {
            let mut totals = vec![Digest::default(); BUCKETS];
            for (bucket, Digest { rows, sum }) in answers {
                totals[bucket].rows += rows;
                totals[bucket].sum += sum;
            }
            totals
        }))
    }

    async fn narrow(&self, buckets: &[usize]) -> Result<Differences> {
        let print = |cells: &Cells| Some((number(cells, 0)?, number(cells, 1)?));
        let [source, target] = self.ask_both(|relation| relation.rows(buckets), print).await?;
        Ok(Differences::between(source, target, !self.table.key.is_empty(), self.counts_extra))
    }

    async fn details(&self, found: &Differences) -> Result<[Vec<Detail>; 2]> {
        let id = |difference: &Difference| -> Fingerprint {
            let (Difference::Missing(print)
            | Difference::Extra(print)
            | Difference::Doubled(print)
            | Difference::Changed { source: print, .. }) = difference;
            *print
        };
        let ids: Vec<_> = found.examples.iter().map(|difference| id(difference).0).collect();
        let detail = |cells: &Cells| {
            Some(Detail {
                hash: number(cells, 0)?,
                cell_hashes: cells.get(1)?.clone()?,
                shown: cells.get(2..)?.to_vec(),
            })
        };
        self.ask_both(|relation| relation.details(&ids), detail).await
    }

    /// Puts one question to every chunk of the source and of the target, in parallel.
    async fn ask_both<T: Send>(
        &self,
        question: impl Fn(&Relation) -> String,
        parse: impl Fn(&Cells) -> Option<T> + Sync,
    ) -> Result<[Vec<T>; 2]> {
        let mut of_source = Vec::new();
        for &selection in self.selections {
            of_source.push(self.ask(
                Some(selection),
                question(&Relation::of_source(selection, self.table)?),
                &parse,
            ));
        }
        let of_target = self.table.ranges.iter().map(|range| {
            self.ask(None, question(&Relation::of_target(self.table, range.as_deref())), &parse)
        });
        let (source, target) = try_join(try_join_all(of_source), try_join_all(of_target)).await?;
        Ok([source, target].map(|chunks| chunks.into_iter().flatten().collect()))
    }

    /// Without a `selection`, asks the target.
    async fn ask<T: Send>(
        &self,
        selection: Option<&Selection>,
        query: String,
        parse: &(impl Fn(&Cells) -> Option<T> + Sync),
    ) -> Result<Vec<T>> {
        let attempt = || async {
            let (mut answers, mut is_sound) = (Vec::new(), true);
            let take = |cells: Cells| match parse(&cells) {
                Some(answer) => answers.push(answer),
                None => is_sound = false,
            };
            match selection {
                Some(selection) => self.source.each_row(selection, &query, take).await?,
                None => self.target.each_row(self.table, &query, take).await?,
            }
            is_sound.then_some(answers).ok_or_else(|| {
                Error::fatal("no proof is possible, as a server cannot checksum a value: it is larger than max_allowed_packet, or not valid in its charset")
            })
        };
        retrying(self.retry_window, attempt).await
    }
}

fn number<T: FromStr>(cells: &Cells, index: usize) -> Option<T> {
    cells.get(index)?.as_deref()?.parse().ok()
}
