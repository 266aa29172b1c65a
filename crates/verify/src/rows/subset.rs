//! A part of a pair's rows, which is the same on both sides.

use datax_engine::Result;

use super::conditions::{has_key, integer_keys};
use super::pair::{Side, TablePair};
use super::row::ComparedRow;

/// Below this many keys, one stream is as quick as several.
const MIN_RANGE_KEYS: i128 = 50_000;
/// One stream of each side keeps two cores busy, and ranges cost a count of all rows.
const MIN_CHANNELS: usize = 3;
/// Smaller ranges let the channels end together.
const RANGES_PER_CHANNEL: usize = 4;
/// A query keeps a MyISAM table's writers waiting, so it reads only about this many rows.
const LOCKED_RANGE_ROWS: usize = 10_000;

#[derive(Clone)]
pub enum Subset {
    All,
    /// A range of the key's first column, an integer: from `start` up to but not including `end`. Without a
    /// start it holds NULL too.
    Range {
        start: Option<i128>,
        end: Option<i128>,
    },
    /// The rows with the keys of these.
    Keys(Vec<ComparedRow>),
    /// The rows that meet a condition, for sides whose columns have the same names.
    Where(String),
}

impl Subset {
    /// Ranges that together hold every row.
    pub async fn ranges(pair: &TablePair, channels: usize) -> Result<Vec<Self>> {
        let is_integer = |&&at: &&usize| pair.sides().all(|side| side.selected[at].is_integer);
        let key = pair.key.first().filter(is_integer);
        let Some(&key) =
            key.filter(|_| pair.has_indexed_sources && !pair.is_volatile && !pair.is_small)
        else {
            return Ok(vec![Self::All]);
        };
        if let [source] = &pair.sources[..]
            && source.runner.locks_table(&source.from).await?
        {
            return Ok(Self::between(short_bounds(source, key).await?));
        } else if channels < MIN_CHANNELS {
            return Ok(vec![Self::All]);
        }
        let name = &pair.target.selected[key].name;
        let query = pair.target.select(&format!("MIN({name}), MAX({name})"), None);
        let span = pair
            .target
            .runner
            .ask(async |conn| conn.row::<(Option<i128>, Option<i128>)>(&query).await)
            .await?;
        let (Some(min), Some(max)) = span else { return Ok(vec![Self::All]) };
        let count = ((max - min) / MIN_RANGE_KEYS).min((channels * RANGES_PER_CHANNEL) as i128);
        Ok(Self::between((1..count).map(|index| min + (max - min) * index / count).collect()))
    }

    /// The ranges before, between and after the ascending `bounds`.
    fn between(bounds: Vec<i128>) -> Vec<Self> {
        let ends = || bounds.iter().copied().map(Some);
        let ranges = [None].into_iter().chain(ends()).zip(ends().chain([None]));
        ranges.map(|(start, end)| Self::Range { start, end }).collect()
    }

    pub(crate) fn condition(&self, pair: &TablePair, side: &Side) -> Option<String> {
        let name = |part: usize| Some(&side.selected[*pair.key.get(part)?].name);
        Some(match self {
            Self::All | Self::Range { start: None, end: None } => return None,
            Self::Range { start: None, end: Some(end) } => {
                format!("({0} < {end} OR {0} <=> NULL)", name(0)?)
            }
            Self::Range { start: Some(start), end: None } => format!("{} >= {start}", name(0)?),
            Self::Range { start: Some(start), end: Some(end) } => {
                format!("{0} >= {start} AND {0} < {end}", name(0)?)
            }
            Self::Where(condition) => format!("({condition})"),
            Self::Keys(rows) => {
                if let Some(list) = integer_keys(pair, side, rows) {
                    return Some(format!("{} IN ({list})", name(0)?));
                }
                let has_key = |row| has_key(pair, side, row);
                format!("({})", rows.iter().map(has_key).collect::<Option<Vec<_>>>()?.join(" OR "))
            }
        })
    }
}

/// Walks the index of the `key` column in short steps.
async fn short_bounds(side: &Side, key: usize) -> Result<Vec<i128>> {
    let (name, mut bounds) = (&side.selected[key].name, Vec::new());
    loop {
        let after = bounds.last().map(|last| format!("{name} > {last}"));
        let query = format!(
            "{} ORDER BY {name} LIMIT {LOCKED_RANGE_ROWS}, 1",
            side.select(name, Some(&after.unwrap_or(format!("{name} IS NOT NULL"))))
        );
        match side.runner.ask(async |conn| conn.rows::<i128>(&query).await).await?.pop() {
            Some(bound) => bounds.push(bound),
            None => return Ok(bounds),
        }
    }
}
