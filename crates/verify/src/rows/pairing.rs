//! Asks both servers for the columns and keys of a pair. Nothing is taken from a copy's plan.

use std::collections::HashMap;
use std::time::Duration;

use datax_engine::{Error, Result, retrying};
use datax_mask::TableMasks;
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::indexes::Index;
use datax_mysql_client::sql::{TableName, excerpt};
use datax_mysql_client::{TableColumn, charsets};
use datax_record::{ColumnType, TargetType};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::canonical::is_conversion;
use super::catalog::{Catalogs, table_of};
use super::described::{Described, DescribedColumn};
use super::pair::{ComparedColumn, TablePair};
use super::selected::{Hidden, Selected};

const MAX_DESCRIBED_AT_ONCE: usize = 8;
/// The servers' answers about this many pairs are held at once.
const PAIRS_PER_CATALOG: usize = 1000;

/// What is to be compared.
pub struct PairRequest {
    /// The pair as messages name it.
    pub name: String,
    pub target: QueryRunner,
    /// The table as a statement names it.
    pub table: String,
    pub sources: Vec<(QueryRunner, Query)>,
    /// What becomes of the values of a source that is paired by name.
    pub masks: TableMasks,
    /// By quoted source table, the columns that it lacks, each with the literal that the target is to have.
    pub constants: HashMap<String, Vec<(String, String)>>,
    pub pairing: Pairing,
    pub counts_extra: bool,
    pub is_small: bool,
}

pub enum Pairing {
    /// Every column of the source's table goes with the target's of that name.
    ByName,
    /// The query's columns go to these, or else to the target's visible ones.
    ByPosition(Option<Vec<String>>),
}

impl PairRequest {
    pub async fn describe_all(
        requests: &[Self],
        channels: usize,
        retry_window: Duration,
    ) -> Result<Vec<TablePair>> {
        let mut pairs = Vec::with_capacity(requests.len());
        for requests in requests.chunks(PAIRS_PER_CATALOG) {
            pairs.extend(Self::describe_together(requests, channels, retry_window).await?);
        }
        Ok(pairs)
    }

    async fn describe_together(
        requests: &[Self],
        channels: usize,
        retry_window: Duration,
    ) -> Result<Vec<TablePair>> {
        let loading = || Catalogs::load(requests.iter().flat_map(Self::tables));
        let catalogs = &retrying(retry_window, loading).await?;
        let describing = requests.iter().map(async |request| {
            let pair = retrying(retry_window, || request.describe(catalogs)).await;
            pair.map_err(|error| error.at(format_args!("verifying {}", request.name)))
        });
        stream::iter(describing)
            .buffered(channels.clamp(1, MAX_DESCRIBED_AT_ONCE))
            .try_collect()
            .await
    }

    /// The tables of both sides, each with its server.
    fn tables(&self) -> impl Iterator<Item = (&QueryRunner, &str)> {
        let sources =
            self.sources.iter().filter_map(|(runner, query)| match (&self.pairing, query) {
                (Pairing::ByName, Query::Table(query)) => Some((runner, query.table.as_str())),
                _ => Some((runner, table_of(query)?)),
            });
        sources.chain([(&self.target, self.table.as_str())])
    }

    async fn describe(&self, catalogs: &Catalogs) -> Result<TablePair> {
        let mut target =
            Described::table(catalogs, &self.target, &self.table, None, &TableMasks::default())
                .await?;
        let mut sources = Vec::new();
        for (runner, query) in &self.sources {
            sources.push(match (&self.pairing, query) {
                // A subset's filter lists keys, which may be masked.
                (Pairing::ByName, Query::Table(TableQuery { table, filter, .. })) => async {
                    let own =
                        Described::table(catalogs, runner, table, filter.as_deref(), &self.masks)
                            .await?;
                    own.with_constants(self.constants.get(table).map_or(&[], Vec::as_slice)).await
                }
                .await
                .map_err(|error| error.at(format_args!("the source's {table}")))?,
                _ => Described::query(catalogs, runner, query)
                    .await
                    .map_err(|error| error.at(format_args!("[{}]", excerpt(&query.sql()))))?,
            });
        }
        let first = target
            .columns
            .first()
            .ok_or_else(|| Error::fatal("the server lists no column of it"))?;
        let resolved = TableName::new(&first.sent.schema_str(), &first.sent.org_table_str());
        let (own, lacking) = self.line_up(&mut sources, &mut target)?;
        let mut columns = Vec::with_capacity(target.columns.len());
        columns.extend((0..target.columns.len()).filter_map(|at| compared(at, &sources, &target)));
        if columns.is_empty() {
            return Err(Error::fatal("the two sides have no column in common"));
        }
        for (at, to) in columns.iter().enumerate() {
            // Text shows the error value, unless a member is empty too.
            if to.column.enum_error().is_some_and(|error| !error.is_ambiguous)
                && !sources.iter().all(|source| source.columns[at].is_enum())
            {
                sources
                    .iter_mut()
                    .chain([&mut target])
                    .for_each(|side| side.columns[at].take_as_text());
            }
        }
        let (key, unique) = keys(&target.indexes, &columns);
        let has_indexed_sources =
            key.first().is_some_and(|&at| sources.iter().all(|source| source.has_index_on(at)));
        // A JSON type is described alike on both sides, or equal documents would differ.
        let has_json_table =
            sources.iter().chain([&target]).all(|side| side.has_json_table || side.is_mariadb);
        let own_columns: Vec<_> =
            own.iter().filter_map(|own| own.stored.clone()).map(ComparedColumn::of).collect();
        let mut target = target.into_side(&columns, has_json_table);
        for (own, to) in own.into_iter().zip(&own_columns).filter(|(_, to)| !to.column.generated) {
            target.selected.push(Selected::new(
                own.readable(),
                &own.column,
                &to.column.kind,
                true,
                Hidden::Nothing,
            ));
        }
        let any_source =
            |holds: fn(&Query) -> bool| self.sources.iter().any(|(_, query)| holds(query));
        Ok(TablePair {
            name: self.name.clone(),
            table: self.table.clone(),
            resolved,
            sources: sources
                .into_iter()
                .map(|source| source.into_side(&columns, has_json_table))
                .collect(),
            target,
            columns,
            key,
            unique,
            own_columns,
            lacking,
            counts_extra: self.counts_extra,
            masks: self.masks.clone(),
            has_indexed_sources,
            is_volatile: any_source(Query::is_volatile),
            changes_values: any_source(Query::changes_values),
            is_small: self.is_small,
        })
    }

    /// Leaves all sides with the same columns in the same order. Returns the target's others, and
    /// the source's.
    fn line_up(
        &self,
        sources: &mut [Described],
        target: &mut Described,
    ) -> Result<(Vec<DescribedColumn>, Vec<TableColumn>)> {
        let is_named = |column: &DescribedColumn, name: &str| {
            column.column.name.to_lowercase() == name.to_lowercase()
        };
        let names_of = |columns: &mut dyn Iterator<Item = &DescribedColumn>| {
            columns.map(|column| column.column.name.clone()).collect()
        };
        let mut lacking = Vec::new();
        let names: Vec<String> = match (&self.pairing, &mut *sources) {
            (Pairing::ByName, sources @ [_, ..]) => {
                for source in &mut *sources {
                    let is_lacking = |own: &mut DescribedColumn| {
                        !target.columns.iter().any(|held| is_named(held, &own.column.name))
                    };
                    lacking.extend(
                        source
                            .columns
                            .extract_if(.., is_lacking)
                            .filter_map(|column| column.stored),
                    );
                }
                lacking.sort_by(|one, other| one.name.cmp(&other.name));
                lacking.dedup_by(|one, other| one.name == other.name);
                // Only some shards may have a generated column.
                let mut names: Vec<String> = names_of(&mut sources[0].columns.iter());
                let is_everywhere = |name: &str| {
                    sources
                        .iter()
                        .all(|source| source.columns.iter().any(|own| is_named(own, name)))
                };
                names.retain(|name| {
                    is_everywhere(name)
                        || !target
                            .columns
                            .iter()
                            .any(|held| is_named(held, name) && held.is_generated())
                });
                for source in sources {
                    let place =
                        |own: &DescribedColumn| names.iter().position(|name| is_named(own, name));
                    source.columns.retain(|own| place(own).is_some() || !own.is_generated());
                    source.columns.sort_by_cached_key(place);
                }
                names
            }
            (Pairing::ByPosition(Some(names)), _) => names.clone(),
            _ => names_of(
                &mut target
                    .columns
                    .iter()
                    .filter(|held| held.stored.as_ref().is_some_and(|stored| !stored.invisible)),
            ),
        };
        let mut others = std::mem::take(&mut target.columns);
        for name in &names {
            let found = others.iter().position(|held| is_named(held, name));
            target.columns.push(others.remove(
                found.ok_or_else(|| Error::fatal(format_args!("it has no column {name}")))?,
            ));
        }
        match sources.iter().all(|source| source.columns.len() == names.len()) {
            true => Ok((others, lacking)),
            false => Err(Error::fatal(
                "the reader and the writer no longer have as many columns as each other",
            )),
        }
    }
}

impl ComparedColumn {
    fn of(column: TableColumn) -> Self {
        let charset = match &column.kind {
            TargetType::Text { charset, .. } => Some(charset.clone()),
            TargetType::Parsed => Some("utf8mb4".to_owned()),
            _ => None,
        };
        Self {
            column,
            charset,
            lost_detail: None,
            is_targets_own: false,
            is_converted: false,
            compares_bits: false,
        }
    }
}

fn compared(at: usize, sources: &[Described], target: &Described) -> Option<ComparedColumn> {
    let mut to = ComparedColumn::of(target.columns[at].stored.clone()?);
    let any = |holds: &dyn Fn(&DescribedColumn) -> bool| {
        sources.iter().any(|source| holds(&source.columns[at]))
    };
    // Text of one charset is compared by its own bytes, as a conversion can make two of them alike.
    let has_other_charset = any(&|from| match &from.column.kind {
        ColumnType::Text(own) => Some(charsets::name_of(own)) != to.charset.as_deref(),
        _ => true,
    });
    to.charset =
        to.charset.map(|charset| if has_other_charset { "utf8mb4".to_owned() } else { charset });
    to.is_targets_own = to.column.generated
        && any(&|from| !from.stored.as_ref().is_some_and(|stored| stored.generated));
    to.is_converted = any(&|from| is_conversion(&from.column, &to.column.kind));
    to.compares_bits = to.column.has_empty_set_member()
        && !any(&|from| {
            from.stored.as_ref().is_none_or(|stored| stored.declared != to.column.declared)
        });
    to.lost_detail = match to.column.kind {
        TargetType::Float | TargetType::Double
            if target.is_mariadb || to.column.declared.contains(',') =>
        {
            Some("-0 has become 0, as the target cannot store it")
        }
        TargetType::Float | TargetType::Double => None,
        _ if ["enum", "set"].contains(&to.column.type_name()) => None,
        _ => Some(
            "a value inside JSON prints as in the source, but has lost its SQL type, such as DECIMAL or DATE",
        ),
    };
    Some(to)
}

/// The places of the key that identifies rows, and of the columns in the other unique keys.
fn keys(indexes: &[Index], columns: &[ComparedColumn]) -> (Vec<usize>, Vec<usize>) {
    let place =
        |name: &str| columns.iter().position(|to| to.column.name == name && !to.is_targets_own);
    let places = |index: &Index| index.columns().map(place).collect::<Option<Vec<_>>>();
    let key = indexes.iter().find(|index| index.identifies_rows() && places(index).is_some());
    let mut unique = Vec::new();
    for index in indexes
        .iter()
        .filter(|index| index.is_unique && key.is_none_or(|key| key.name != index.name))
    {
        let is_stored =
            |name: &str| columns.iter().any(|to| to.column.name == name && !to.column.generated);
        // An expression or a generated column may be made of any other.
        match index.parts.iter().all(|part| part.column.as_deref().is_some_and(is_stored)) {
            true => unique.extend(places(index).unwrap_or_default()),
            false
                if index.name == "PRIMARY" && index.columns().all(|name| place(name).is_none()) => {
            }
            false => unique.extend(0..columns.len()),
        }
    }
    (key.and_then(places).unwrap_or_default(), unique)
}
