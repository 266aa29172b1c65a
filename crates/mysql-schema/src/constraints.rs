//! What a table's definition demands of its rows, as SQL that another server can try them with.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::ANY;

use crate::table::{Item, TableDefinition};

impl TableDefinition {
    /// The expressions of the checks that it enforces.
    pub fn checks(&self) -> Vec<String> {
        let expression = |item: &Item| {
            let sql = &item.sql;
            let found = sql.find(&["CHECK"]).filter(|_| !sql.has(&["NOT", "ENFORCED"]))?;
            Some(sql.part(sql.parentheses(found.end)?).to_string())
        };
        self.items.iter().filter_map(expression).collect()
    }

    /// The condition that a row belongs to none of its RANGE or LIST partitions.
    pub fn outside_partitions(&self) -> Option<String> {
        let sql = Sql::scan(&self.options.to_string());
        let start = sql.find(&["PARTITION", "BY"])?.end;
        let operand = sql.part(sql.parentheses(start)?);
        let lists = |words: &[&str]| -> Vec<Sql> {
            let list = |at: usize| {
                sql.parentheses(at).filter(|list| list.start == at).map(|list| sql.list(list))
            };
            sql.find_all(words).filter_map(|found| list(found.end)).flatten().collect()
        };
        let joined =
            |values: &[Sql]| values.iter().map(Sql::to_string).collect::<Vec<_>>().join(",");
        if sql.has_keyword(&["MAXVALUE"]) || sql.part(start..sql.0.len()).has_keyword(&["DEFAULT"])
        {
            None
        } else if sql.matches_at(start, &["RANGE"]) {
            let last = sql.find_all(&["LESS", "THAN"]).last()?.end;
            Some(format!("{operand} >= {}", sql.part(sql.parentheses(last)?)))
        } else {
            let values = lists(&["VALUES", "IN"]);
            (!values.is_empty()).then(|| format!("{operand} NOT IN ({})", joined(&values)))
        }
    }

    /// The table's unique keys under which two rows of `source` could collide. Each column has the length of
    /// its prefix, if it has one. `is_rounded` tells the columns whose type makes one value of several.
    pub fn stricter_keys(
        &self,
        source: &Self,
        is_rounded: impl Fn(&str) -> bool,
    ) -> Vec<Vec<(String, Option<String>)>> {
        let compares_alike = |name: &String| {
            let collation =
                |table: &Self| table.column(name).and_then(|column| table.collation_of(column));
            collation(self) == collation(source) && !is_rounded(name)
        };
        let is_stricter = |key: &&Item| {
            !source.unique_keys().any(|own| {
                key.covers(own) && own.columns().unwrap_or_default().iter().all(compares_alike)
            })
        };
        let parts = |key: &Item| {
            let prefix = |part: &Sql| {
                part.matches_at(1, &["("]).then(|| part.0.get(2).map(|length| length.text.clone()))
            };
            let prefixes = key.sql.list(key.sql.parentheses(0)?);
            Some(
                key.columns()?
                    .into_iter()
                    .zip(prefixes.iter().map(|part| prefix(part).flatten()))
                    .collect(),
            )
        };
        self.unique_keys().filter(is_stricter).filter_map(parts).collect()
    }

    /// Whether the two differ at most in their AUTO_INCREMENT counters.
    pub fn is_like(&self, other: &Self) -> bool {
        self.without_counter() == other.without_counter()
    }

    pub fn without_counter(&self) -> String {
        let mut table = self.clone();
        table.options.swap(&["AUTO_INCREMENT", "=", ANY], "");
        table.statement("t")
    }
}

impl Item {
    /// The SRID that a spatial column is held to.
    pub fn srid(&self) -> Option<u32> {
        self.sql.after(&["SRID"])?.text.parse().ok()
    }

    /// The literals of an ENUM's or a SET's members.
    pub fn members(&self) -> Vec<String> {
        let members = self.member_literals().into_iter();
        members.map(|member| self.sql.part(member.range).to_string()).collect()
    }
}
