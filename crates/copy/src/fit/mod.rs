//! Whether the source's rows fit a target table that is defined otherwise, found out before the
//! table is emptied or written. A narrower column is no fault in itself, so the source is asked for such a row.

mod constants;
mod rounding;
mod values;

pub use constants::check_constants;
use datax_database::{Pool, Target};
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{identifier, is_plain_word};
use datax_mysql_client::{Connection, DbResult, TableColumn};
use datax_mysql_schema::{Notes, TableDefinition};

use crate::table_copy::TableCopy;

/// A condition on the source's rows, and the refusal if one meets it.
struct Test {
    condition: String,
    subject: String,
    cause: String,
    /// The target would take the row all the same, so this test is the only guard.
    is_silent: bool,
}

struct Fit<'a> {
    table: &'a TableCopy,
    held: &'a TableDefinition,
    own_columns: Vec<TableColumn>,
    /// The target table's columns; empty if the target's table is as the source's.
    held_columns: Vec<TableColumn>,
}

/// Adds to the `refusals` the rows that the target would refuse or alter.
pub async fn check(
    [from, to]: [&Pool; 2],
    tables: &[TableCopy],
    target: &Target,
    is_handed_over: bool,
    refusals: &Notes,
) -> Result<()> {
    let doubtful = tables.iter().filter(|table| !table.columns.is_empty()).filter_map(|table| {
        let held =
            target.tables.get(&table.target).map_or(&table.definition, |held| &held.definition);
        let differs = target.tables.contains_key(&table.target) && !held.is_like(&table.definition);
        let is_zoned = !held.zone_dependents().is_empty()
            || held.checks().iter().any(|check| held.depends_on_zone(check));
        (differs || is_zoned).then_some((table, held, differs))
    });
    // The target is asked only for tables that it has, as its database may not exist yet.
    let (unlike, alike): (Vec<_>, Vec<_>) = doubtful.partition(|(_, _, differs)| *differs);
    let described = to.each(unlike, async |conn, (table, held, _)| {
        Ok((table, held, TableColumn::list(conn, &table.quoted).await?))
    });
    let mut described = described.await?;
    described.extend(alike.into_iter().map(|(table, held, _)| (table, held, Vec::new())));
    let checking = from.each(described, async |conn, (table, held, held_columns)| {
        conn.enter(&table.source.database).await?;
        let own_columns = TableColumn::list(conn, &table.source.quoted()).await?;
        let fit = Fit { table, held, own_columns, held_columns };
        fit.try_rows(conn, fit.tests(target, is_handed_over), refusals).await?;
        Ok(fit.try_keys(conn, refusals).await?)
    });
    checking.await.map(drop)
}

impl Fit<'_> {
    fn tests(&self, target: &Target, is_handed_over: bool) -> Vec<Test> {
        const REMEDY: &str = "make it as the source has it, or drop the target's table";
        let mut tests = Vec::new();
        for to in self.held_columns.iter().filter(|column| !column.generated) {
            let (subject, required) =
                (self.subject(to), if to.nullable { "" } else { " NOT NULL" });
            match named(&self.own_columns, &to.name).zip(self.held.column(&to.name)) {
                Some(_) if self.table.rules.masks.get(&to.name).is_some() => {}
                Some((from, held)) => {
                    let refused = values::misfits(from, to, held, &target.dialect)
                        .into_iter()
                        .map(|misfit| (misfit, false));
                    let altered = rounding::altered(from, to).map(|misfit| (misfit, true));
                    for ((condition, value), is_silent) in refused.chain(altered) {
                        let cause = format!(
                            "is {}{required} in the target, and the source has {value}; {REMEDY}",
                            to.declared
                        );
                        tests.push(Test { condition, subject: subject.clone(), cause, is_silent });
                    }
                }
                None if to.nullable
                    || to.has_default
                    || to.auto_increment
                    || to.type_name() == "enum" => {}
                None => {
                    let cause =
                        "is NOT NULL with no default in the target, and the source lacks it; give it a default".to_owned();
                    tests.push(Test {
                        condition: "TRUE".to_owned(),
                        subject,
                        cause,
                        is_silent: false,
                    });
                }
            }
        }
        for dependent in self.held.zone_dependents() {
            let is_copied =
                named(&self.own_columns, &dependent.name).is_some_and(|own| own.generated);
            if is_copied || !dependent.is_column {
                let (subject, cause) = (
                    format!("{}.{}", self.table.name, dependent.name),
                    dependent.refusal(is_handed_over),
                );
                tests.push(Test { condition: dependent.changes, subject, cause, is_silent: true });
            }
        }
        let mut add = |condition, cause| {
            tests.push(Test {
                condition,
                subject: self.table.name.clone(),
                cause,
                is_silent: false,
            })
        };
        let own_checks = self.table.definition.checks();
        for check in self.held.checks() {
            let cause = match self.held.depends_on_zone(&check) {
                true => {
                    "fails in UTC, the zone in which rows are written; give the target's table no such check until the rows are in"
                }
                false if own_checks.contains(&check) => continue,
                false => "fails; drop the check, or the table",
            };
            add(
                format!("NOT {check}"),
                format!("has the check {check} in the target, which a row of the source {cause}"),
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

    /// One scan tries all the tests. If the source cannot evaluate some, each other is tried alone.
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
            let found =
                self.select(&failed, self.table.read_filter(), &format!("{failed} IS NOT NULL"));
            let query = format!("{found} LIMIT 1");
            match unless_refused(conn.rows::<usize>(&query).await)? {
                Some(found) => found
                    .iter()
                    .filter_map(|&at| group.get(at))
                    .for_each(|test| refusals.add(&test.subject, &test.cause)),
                None if group.len() > 1 => groups.extend(group.chunks(1)),
                None => group.iter().filter(|test| test.is_silent).for_each(|test| {
                    refusals.add(
                        &test.subject,
                        format!("the source cannot rule out that it {}", test.cause),
                    )
                }),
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
                // A changed row can collide with one that an earlier run has copied.
                self.select("1", self.table.rules.filter(), &are_given),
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

    fn select(&self, what: &str, filter: Option<String>, condition: &str) -> String {
        let filter = filter.unwrap_or("TRUE".to_owned());
        format!("SELECT {what} FROM {} WHERE {filter} AND {condition}", self.table.source.quoted())
    }

    fn subject(&self, column: &TableColumn) -> String {
        format!("{}.{}", self.table.name, column.name)
    }
}

fn named<'a>(columns: &'a [TableColumn], name: &str) -> Option<&'a TableColumn> {
    columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase())
}
