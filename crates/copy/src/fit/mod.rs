//! Whether the source's rows fit a target table that is defined otherwise, found out before the
//! table is emptied. A narrower column is no fault in itself, so the source is asked for such a row.

mod values;

use datax_engine::Result;
use datax_job::Severity;
use datax_mysql::writer::loss;
use datax_mysql_client::charsets::Collations;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, is_plain_word};
use datax_mysql_client::{Connection, DbResult, ResultColumn, TableColumn};
use datax_mysql_schema::{ItemKind, Notes, TableDefinition};
use datax_record::Formats;

use crate::pool::Pool;
use crate::table_copy::{TableAction, TableCopy};
use crate::target::Target;

/// A condition on the source's rows, and the refusal if one meets it.
struct Test {
    condition: String,
    subject: String,
    cause: String,
}

struct Fit<'a> {
    table: &'a TableCopy,
    held: &'a TableDefinition,
    own_columns: Vec<TableColumn>,
    held_columns: Vec<TableColumn>,
}

/// Notes the values that will be rounded. With `refusals`, adds to it the rows that will be refused.
pub async fn check(
    [from, to]: [&Pool; 2],
    tables: &[TableCopy],
    target: &Target,
    notes: &Notes,
    refusals: Option<&Notes>,
) -> Result<()> {
    let differing = tables.iter().filter_map(|table| {
        let held = &target.tables.get(&table.name)?.definition;
        // Even the same ENUM refuses the error value that a lenient source may hold.
        let has_enum = held.of_kind(ItemKind::Column).any(|column| column.type_name() == "enum");
        let is_doubtful = !held.is_like(&table.definition)
            || has_enum && refusals.is_some() && matches!(table.action, TableAction::Truncate);
        (is_doubtful && !table.columns.is_empty()).then_some((table, held))
    });
    let described = to.each(differing, async |conn, (table, held)| {
        Ok((table, held, TableColumn::list(conn, &identifier(&table.name)).await?))
    });
    let described = described.await?;
    if described.is_empty() {
        return Ok(());
    }
    let collations = from.with(async |conn| Ok(Collations::fetch(conn).await?)).await?;
    let checking = from.each(described, async |conn, (table, held, held_columns)| {
        let own_columns = TableColumn::list(conn, &identifier(&table.origin)).await?;
        let fit = Fit { table, held, own_columns, held_columns };
        fit.note_rounding(conn, &collations, notes).await?;
        if let Some(refusals) = refusals {
            fit.try_rows(conn, fit.tests(target), refusals).await?;
            fit.try_keys(conn, refusals).await?;
        }
        Ok(())
    });
    checking.await.map(drop)
}

impl Fit<'_> {
    async fn note_rounding(
        &self,
        conn: &mut Connection,
        collations: &Collations,
        notes: &Notes,
    ) -> DbResult<()> {
        let names: Vec<_> = self.table.columns.iter().map(|name| identifier(name)).collect();
        for sent in conn.describe(&self.select(&names.join(","), "TRUE")).await? {
            let from = ResultColumn::from(&sent).to_column(collations, None)?;
            if let Some(to) = named(&self.held_columns, &from.name)
                && let Some((Severity::Warning, loss)) = loss(&from, to, &Formats::default())
            {
                notes.add_loss(
                    self.subject(to),
                    format!("is {} in the target, so {loss}", to.declared),
                );
            }
        }
        Ok(())
    }

    fn tests(&self, target: &Target) -> Vec<Test> {
        const REMEDY: &str = "make it as the source has it, or drop the target's table";
        let mut tests = Vec::new();
        for to in self.held_columns.iter().filter(|column| !column.generated) {
            let (subject, required) =
                (self.subject(to), if to.nullable { "" } else { " NOT NULL" });
            match named(&self.own_columns, &to.name).zip(self.held.column(&to.name)) {
                Some(_) if self.table.rules.masks.get(&to.name).is_some() => {}
                Some((from, held)) => {
                    for (condition, value) in values::misfits(from, to, held, &target.dialect) {
                        let cause = format!(
                            "is {}{required} in the target, and the source has {value}; {REMEDY}",
                            to.declared
                        );
                        tests.push(Test { condition, subject: subject.clone(), cause });
                    }
                }
                None if to.nullable
                    || to.has_default
                    || to.auto_increment
                    || to.type_name() == "enum" => {}
                None => {
                    let cause =
                        "is NOT NULL with no default in the target, and the source lacks it; give it a default".to_owned();
                    tests.push(Test { condition: "TRUE".to_owned(), subject, cause });
                }
            }
        }
        let mut add = |condition, cause| {
            tests.push(Test { condition, subject: self.table.name.clone(), cause })
        };
        let own_checks = self.table.definition.checks();
        for check in self.held.checks().into_iter().filter(|check| !own_checks.contains(check)) {
            add(
                format!("NOT {check}"),
                format!(
                    "has the check {check} in the target, which a row of the source fails; drop the check, or the table"
                ),
            );
        }
        let outside = self.held.outside_partitions();
        if let Some(condition) = outside
            .filter(|outside| Some(outside) != self.table.definition.outside_partitions().as_ref())
        {
            add(condition, "has no partition in the target for a row of the source; add one, or drop the table".to_owned());
        }
        tests
    }

    /// One scan tries them all. If the source cannot evaluate some, each other is tried alone.
    async fn try_rows(
        &self,
        conn: &mut Connection,
        tests: Vec<Test>,
        refusals: &Notes,
    ) -> DbResult<()> {
        let mut groups = vec![&tests[..]];
        while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
            let cases = group
                .iter()
                .enumerate()
                .map(|(at, test)| format!("WHEN {} THEN {at}", test.condition));
            let failed = format!("CASE {} END", cases.collect::<Vec<_>>().join(" "));
            let query =
                format!("{} LIMIT 1", self.select(&failed, &format!("{failed} IS NOT NULL")));
            match unless_refused(conn.rows::<usize>(&query).await)? {
                Some(found) => found
                    .iter()
                    .filter_map(|&at| group.get(at))
                    .for_each(|test| refusals.add(&test.subject, &test.cause)),
                None if group.len() > 1 => groups.extend(group.chunks(1)),
                None => {}
            }
        }
        Ok(())
    }

    async fn try_keys(&self, conn: &mut Connection, refusals: &Notes) -> DbResult<()> {
        let rounded = |name: &str| {
            values::rounded(named(&self.own_columns, name)?, named(&self.held_columns, name)?)
        };
        let value = |(name, prefix): &(String, Option<String>)| {
            let own = identifier(&named(&self.own_columns, name)?.name);
            let mut value = rounded(name).unwrap_or(own);
            let collation = named(&self.held_columns, name)?
                .collation
                .as_deref()
                .filter(|name| is_plain_word(name));
            if let Some((collation, (charset, _))) =
                collation.and_then(|name| Some((name, name.split_once('_')?)))
            {
                value = format!("CONVERT({value} USING {charset}) COLLATE {collation}");
            }
            Some(prefix.as_ref().map_or(value.clone(), |length| format!("LEFT({value}, {length})")))
        };
        for key in &self.held.stricter_keys(&self.table.definition, |name| rounded(name).is_some())
        {
            let Some(values) = key.iter().map(value).collect::<Option<Vec<_>>>() else { continue };
            let are_given = values
                .iter()
                .map(|value| format!("NOT {value} <=> NULL"))
                .collect::<Vec<_>>()
                .join(" AND ");
            let query = format!(
                "{} GROUP BY {} HAVING COUNT(*) > 1 LIMIT 1",
                self.select("1", &are_given),
                values.join(",")
            );
            if unless_refused(conn.rows::<u8>(&query).await)?.is_some_and(|found| !found.is_empty())
            {
                let names: Vec<_> = key.iter().map(|(name, _)| name.as_str()).collect();
                refusals.add(
                    &self.table.name,
                    format!(
                        "has a unique key on {} in the target, in which two rows of the source are duplicates; make the keys alike, or drop the table",
                        names.join(", ")
                    ),
                );
            }
        }
        Ok(())
    }

    /// From the rows that the copy reads.
    fn select(&self, what: &str, condition: &str) -> String {
        let filter = self.table.read_filter().unwrap_or("TRUE".to_owned());
        format!(
            "SELECT {what} FROM {} WHERE {filter} AND {condition}",
            identifier(&self.table.origin)
        )
    }

    fn subject(&self, column: &TableColumn) -> String {
        format!("{}.{}", self.table.name, column.name)
    }
}

fn named<'a>(columns: &'a [TableColumn], name: &str) -> Option<&'a TableColumn> {
    columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase())
}
