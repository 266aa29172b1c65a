//! One table, the way to copy it, and the interruptions on the way.

use datax_testdb::Fault;

use super::column::Types;
use super::host::Pairing;
use super::random::{Choose, Rng};
use super::schema::{self, Needs};
use super::table::{Column, Table};

/// Paddings large enough for several of `copy`'s batches, and for `copy` to split the table.
const LARGE_PADDINGS: [usize; 2] = [3 << 20, 12 << 20];
/// Padding enough for most cuts to land among the rows, and not in a task's login.
const SMALL_PADDING: usize = 64 << 10;

#[derive(Clone)]
pub struct Case {
    pub table: Table,
    pub method: Method,
    pub channels: usize,
    pub resumes: bool,
    /// Each interruption is armed when the one before it has landed.
    pub interruptions: Vec<Interruption>,
    pub reach: Reach,
}

/// What the URLs of a copy name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Database,
    /// Whole servers, of which one database is chosen and renamed.
    Server,
    /// The same, and a twin of the table with the same rows is merged with it.
    Merge,
}

/// What a twin's name ends with.
pub const TWIN: &str = "_twin";

#[derive(Clone)]
pub enum Method {
    /// `datax-rs copy`. With an action for `--if-exists`, it runs over an earlier copy.
    Copy {
        if_exists: Option<&'static str>,
    },
    /// The rows replace earlier ones after the first copy, and so travel through the binary log.
    Follow,
    Job {
        split_key: Option<String>,
        batch_size: usize,
        write_mode: &'static str,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    pub kind: InterruptionKind,
    /// The share of the table's bytes that passes first, so that it scales when a case is shrunk.
    pub after: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InterruptionKind {
    CutReader,
    Writer(Fault),
    Kill,
}

impl Case {
    pub fn draw(rng: &mut Rng, pairing: Pairing) -> Self {
        let follows = pairing.source.is_followed;
        let (is_job, resumes) = (rng.percent(65) && !follows, rng.percent(30) || follows);
        let if_exists = rng.pick(&[None, None, Some("upsert"), Some("truncate")]);
        let upserts = !is_job && if_exists == Some("upsert");
        let count = rng.pick(&[0, 2, 3, 5]);
        let padding = match count {
            _ if !is_job && rng.percent(20) => rng.pick(&LARGE_PADDINGS),
            0 => 0,
            _ => SMALL_PADDING,
        };
        // Under another collation, an upsert would rightly keep both spellings of a key.
        let types = Types { pairing, with_foreign_collations: !upserts && rng.percent(25) };
        let needs = Needs { unique_key: upserts, transactions: resumes, padding };
        let table = schema::draw(rng, types, &needs);
        let method = if is_job {
            let any = rng.pick(&table.columns).name;
            let first = table.columns[0].name.clone();
            Method::Job {
                split_key: rng.pick(&[Some(&first), Some(&first), Some(&any), None]).cloned(),
                batch_size: rng.pick(&[3, 10, 40]),
                write_mode: rng.word("insert insert insert replace update"),
            }
        } else if follows {
            Method::Follow
        } else {
            Method::Copy { if_exists }
        };
        let interruptions = (0..count)
            .map(|_| Interruption {
                kind: InterruptionKind::draw(rng, resumes),
                after: rng.f64() * 1.5 / f64::from(count),
            })
            .collect();
        let channels = rng.usize(1..=4);
        let reach = match rng.u8(..4) {
            0 if !is_job => Reach::Server,
            1 if !is_job && !upserts => Reach::Merge,
            _ => Reach::Database,
        };
        Self { table, method, channels, resumes, interruptions, reach }
    }

    /// The source's tables.
    pub fn tables(&self) -> Vec<Table> {
        let twin = Table { name: format!("{}{TWIN}", self.table.name), ..self.table.clone() };
        std::iter::once(self.table.clone())
            .chain((self.reach == Reach::Merge).then_some(twin))
            .collect()
    }

    /// A job names only the columns that can be written, and its target gets no others.
    pub fn copied_columns(&self) -> impl Iterator<Item = &Column> {
        let is_copy = !matches!(self.method, Method::Job { .. });
        self.table.columns.iter().filter(move |column| is_copy || !column.is_generated)
    }
}

impl InterruptionKind {
    fn draw(rng: &mut Rng, resumes: bool) -> Self {
        match rng.u8(..10) {
            0..3 if resumes => Self::Kill,
            3 if resumes => Self::Writer(rng.pick(&[Fault::LoseCommit, Fault::LoseCommitReply])),
            4 | 5 => Self::Writer(Fault::Cut),
            _ => Self::CutReader,
        }
    }
}
