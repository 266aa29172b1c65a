//! One side's columns and indexes, as its server describes them.

use std::collections::HashSet;

use datax_engine::{Error, Result};
use datax_mask::{Mask, TableMasks};
use datax_mysql::reader::{Query, QueryRunner};
use datax_mysql_client::TableColumn;
use datax_mysql_client::indexes::Index;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::TableDefinition;
use datax_record::Column;
use mysql_async::consts::{ColumnFlags, ColumnType as Wire};

use super::catalog::{Catalogs, table_of};
use super::pair::{ComparedColumn, Side};
use super::selected::{Hidden, Selected};

const LONGEST_NAME: usize = 64;

/// A side's columns, before it is known how they are compared.
pub struct Described {
    pub runner: QueryRunner,
    pub from: String,
    pub filter: Option<String>,
    pub columns: Vec<DescribedColumn>,
    pub indexes: Vec<Index>,
    pub has_json_table: bool,
    pub is_mariadb: bool,
}

#[derive(Clone)]
pub struct DescribedColumn {
    /// Quoted, as `from` calls it, or else the input of its mask.
    pub name: String,
    pub mask: Option<Mask>,
    pub column: Column,
    pub sent: mysql_async::Column,
    /// The table's column that it is, if that is known.
    pub stored: Option<TableColumn>,
}

impl Described {
    /// Describes a table with all its columns, invisible and generated ones too. One that is generated from a
    /// masked one is left out, as it would show what the `masks` hide.
    pub async fn table(
        catalogs: &Catalogs,
        runner: &QueryRunner,
        table: &str,
        filter: Option<&str>,
        masks: &TableMasks,
    ) -> Result<Self> {
        let input = |name: &str| {
            masks.get(name).map_or_else(|| identifier(name), |mask| mask.input(&identifier(name)))
        };
        let (stored, sent) = runner
            .ask(async |conn| {
                let mut stored = catalogs.columns(runner, table)?.to_vec();
                if let Some(sent) = catalogs.sent(runner, table).filter(|_| masks.is_empty()) {
                    return Ok((stored, sent));
                }
                if !masks.is_empty() && stored.iter().any(|column| column.generated) {
                    let derived = (TableDefinition::outline(conn, table).await?)
                        .map(|table| table.derived_columns(|name| masks.get(name).is_some()));
                    let is_free = |name: &str| {
                        derived.as_ref().is_some_and(|all| !all.contains(&name.to_lowercase()))
                    };
                    stored.retain(|column| !column.generated || is_free(&column.name));
                }
                let names: Vec<_> = stored
                    .iter()
                    .map(|column| {
                        format!("{} AS {}", input(&column.name), identifier(&column.name))
                    })
                    .collect();
                Ok((
                    stored,
                    conn.describe(&format!("SELECT {} FROM {table}", names.join(","))).await?,
                ))
            })
            .await?;
        let mut described =
            Self::of(catalogs, runner, table.to_owned(), Some(table), sent, stored).await?;
        for own in &mut described.columns {
            (own.name, own.mask) = (input(&own.column.name), masks.get(&own.column.name).cloned());
        }
        Ok(Self { filter: filter.map(str::to_owned), ..described })
    }

    /// Adds columns, each a name and the literal that all rows have.
    pub async fn with_constants(mut self, constants: &[(String, String)]) -> Result<Self> {
        if constants.is_empty() {
            return Ok(self);
        }
        let list = Vec::from_iter(
            constants.iter().map(|(name, literal)| format!("{literal} AS {}", identifier(name))),
        );
        let query = format!("SELECT {}", list.join(","));
        for (sent, (_, literal)) in self
            .runner
            .ask(async |conn| conn.describe(&query).await)
            .await?
            .into_iter()
            .zip(constants)
        {
            let column = self.runner.column(&sent).await?;
            // A bare number in ORDER BY would be taken for a position.
            self.columns.push(DescribedColumn {
                name: format!("COALESCE({literal})"),
                mask: None,
                stored: None,
                column,
                sent,
            });
        }
        Ok(self)
    }

    pub async fn query(catalogs: &Catalogs, runner: &QueryRunner, query: &Query) -> Result<Self> {
        if runner.endpoint()?.options().max_rows.is_some() {
            return Err(Error::fatal(
                "no proof is possible, as maxRows in jdbcUrl leaves it to chance which rows are read",
            ));
        }
        let sql = query.sql();
        let table = table_of(query);
        let sent = runner.ask(async |conn| conn.describe(&sql).await).await?;
        let stored = table
            .and_then(|table| catalogs.columns(runner, table).ok())
            .unwrap_or_default()
            .to_vec();
        // The line break ends a trailing comment.
        let body = format!("{}\n", sql.trim_end_matches([';', ' ', '\n', '\r', '\t']));
        let mut described =
            Self::of(catalogs, runner, format!("({body}) datax_rs_rows"), table, sent, stored)
                .await?;
        if !described.has_usable_names() {
            // The one way to rename columns that every server has. It costs a temporary table.
            described
                .columns
                .iter_mut()
                .enumerate()
                .for_each(|(at, column)| column.name = format!("c{at}"));
            let heading: Vec<_> =
                described.columns.iter().map(|column| format!("NULL AS {}", column.name)).collect();
            described.from = format!(
                "(SELECT {} FROM DUAL WHERE FALSE UNION ALL ({body})) datax_rs_rows",
                heading.join(",")
            );
            described.indexes.clear();
            // There an ENUM becomes plain text.
            described.columns.iter_mut().for_each(DescribedColumn::take_as_text);
        }
        let probe = format!("SELECT 1 FROM {}", described.from);
        let probing = runner.ask(async |conn| conn.describe(&probe).await).await;
        probing.map_err(|error| {
            error.at("no proof is possible, as the source cannot checksum what is no plain SELECT")
        })?;
        Ok(described)
    }

    /// `table` is the one that it reads, if that is known.
    async fn of(
        catalogs: &Catalogs,
        runner: &QueryRunner,
        from: String,
        table: Option<&str>,
        sent: Vec<mysql_async::Column>,
        stored: Vec<TableColumn>,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        for sent in sent {
            let column = runner.column(&sent).await?;
            let name = if table == Some(&from) { sent.name_str() } else { sent.org_name_str() };
            let stored =
                stored.iter().find(|stored| stored.name.to_lowercase() == name.to_lowercase());
            columns.push(DescribedColumn {
                name: identifier(&column.name),
                mask: None,
                stored: stored.cloned(),
                column,
                sent,
            });
        }
        let indexes =
            table.map(|table| catalogs.indexes(runner, table).to_vec()).unwrap_or_default();
        let (has_json_table, is_mariadb) =
            runner.ask(async |conn| Ok((conn.is_mysql_8_or_9(), conn.is_mariadb()))).await?;
        Ok(Self {
            runner: runner.clone(),
            from,
            filter: None,
            columns,
            indexes,
            has_json_table,
            is_mariadb,
        })
    }

    /// A derived table's columns need distinct names, and an expression's may change inside one.
    fn has_usable_names(&self) -> bool {
        let mut seen = HashSet::new();
        !self.columns.is_empty()
            && self.columns.iter().map(|column| &column.column.name).all(|name| {
                (1..=LONGEST_NAME).contains(&name.len())
                    && name.trim() == name
                    && name.chars().all(|c| c.is_alphanumeric() || " _$-".contains(c))
                    && seen.insert(name.to_lowercase())
            })
    }

    pub fn has_index_on(&self, at: usize) -> bool {
        let name = self.columns[at].stored.as_ref().map(|stored| stored.name.as_str());
        name.is_some()
            && self.columns[at].mask.is_none()
            && self.indexes.iter().any(|index| index.is_ordered && index.columns().next() == name)
    }

    pub fn into_side(self, columns: &[ComparedColumn], has_json_table: bool) -> Side {
        let select = |(own, to): (DescribedColumn, &ComparedColumn)| {
            let hidden = match own.sent.column_type() {
                Wire::MYSQL_TYPE_JSON if has_json_table => Hidden::JsonTypes,
                Wire::MYSQL_TYPE_JSON => Hidden::AnyJsonType,
                _ if own.is_enum() && to.column.type_name() == "enum" => Hidden::EnumErrorValue,
                _ if to.compares_bits => Hidden::SetBits,
                _ => Hidden::Nothing,
            };
            let keeps_charset = to.charset.as_ref().is_some_and(|charset| charset != "utf8mb4");
            Selected {
                mask: own.mask.clone(),
                ..Selected::new(own.readable(), &own.column, &to.column.kind, keeps_charset, hidden)
            }
        };
        let mut selected: Vec<_> = self.columns.into_iter().zip(columns).map(select).collect();
        // It has taken over the far larger buffer of the columns, and lasts for the whole comparison.
        selected.shrink_to_fit();
        Side { runner: self.runner, from: self.from, filter: self.filter, selected }
    }
}

impl DescribedColumn {
    /// The SQL for its value. The driver that streams rows cannot read a VECTOR.
    pub fn readable(&self) -> String {
        match self.sent.column_type() {
            Wire::MYSQL_TYPE_VECTOR => format!("CAST({} AS BINARY)", self.name),
            _ => self.name.clone(),
        }
    }

    /// Treats an ENUM column as plain text.
    pub fn take_as_text(&mut self) {
        self.sent = self.sent.clone().with_flags(ColumnFlags::empty());
    }

    pub fn is_generated(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.generated)
    }

    pub fn is_enum(&self) -> bool {
        self.sent.flags().contains(ColumnFlags::ENUM_FLAG)
    }
}
