//! Points the names in a view, routine or trigger at the new databases.

use std::collections::{HashMap, HashSet};

use datax_mysql_client::NameCase;
use datax_mysql_client::sql::tokens::{ANY, Kind};
use datax_mysql_client::sql::{Sql, identifier};

pub struct Relocation<'a> {
    /// Each database of the source, with the target's name for it.
    pub moves: Vec<[&'a str; 2]>,
    /// How the source treats the case of names. It knows its databases, and every name in the objects.
    pub case: &'a NameCase,
    /// The source's tables as they are stored, by folded name, if only the target minds their case.
    pub stored_names: Option<HashMap<&'a str, &'a str>>,
}

impl Relocation<'_> {
    /// Gives a remark on the names that it has changed, and on those that it has left in doubt.
    pub(crate) fn apply(&self, sql: &mut Sql) -> Vec<String> {
        let tables: HashSet<_> = sql.table_references().iter().map(|table| table.at).collect();
        let (mut changes, mut remarks) = (Vec::new(), Vec::new());
        // All are found first, as one database may take the name of another.
        for &[from, to] in self.moves.iter().filter(|[from, to]| from != to || self.case.is_ignored)
        {
            let [moved, left] = self.qualifiers(sql, &tables, from);
            let differs = |places: &[usize]| places.iter().any(|&at| sql.0[at].name() != to);
            if differs(&left) {
                remarks.push(format!("{from}.NAME is left where {from} may be a table or an alias; check whether it means the source database"));
            }
            if differs(&moved) {
                remarks.push(format!("names {to}, where the source's names {from}"));
            }
            if from != to && self.is_in_strings_of(sql, from) {
                remarks.push(format!("a string in it names {from}, and is not changed"));
            }
            changes.extend(moved.into_iter().map(|at| (at, to)));
        }
        self.match_case(sql, &tables);
        for (at, to) in changes {
            if sql.0[at].name() != to {
                sql.0[at].text = identifier(to);
            }
        }
        remarks
    }

    /// The places that name the `database`, and those that may name something else.
    fn qualifiers(&self, sql: &Sql, tables: &HashSet<usize>, database: &str) -> [Vec<usize>; 2] {
        let from = self.case.fold(database);
        let has_same_name =
            |&at: &usize| sql.0[at].may_be_name() && self.case.fold(&sql.0[at].name()) == from;
        let (qualifiers, others): (Vec<_>, Vec<_>) =
            (0..sql.0.len()).filter(has_same_name).partition(|&at| is_qualifier(sql, at));
        // If a table or alias is named as the database is, `name.x` may be its column.
        let is_ambiguous = others.iter().any(|&at| sql.0[at].kind != Kind::Text)
            || ["new", "old"].contains(&from.to_lowercase().as_str());
        let names_database = |&at: &usize| {
            !is_ambiguous
                || sql.matches_at(at + 3, &["."])
                || sql.matches_at(at + 3, &["("])
                || tables.contains(&(at + 2))
                || at > 0 && sql.0[at - 1].is_any(&["VIEW", "CALL"])
        };
        let leading = qualifiers.into_iter().filter(|&at| at == 0 || !sql.0[at - 1].is("."));
        leading.partition(names_database).into()
    }

    /// Whether a string, such as a statement to prepare, seems to name the old database.
    fn is_in_strings_of(&self, sql: &Sql, database: &str) -> bool {
        let spelt = |text: &str| {
            let bare = text.replace('`', "");
            if self.case.is_ignored { bare.to_lowercase() } else { bare }
        };
        let qualifier = spelt(&format!("{database}."));
        let mut strings = sql.0.iter().filter(|token| token.kind == Kind::Text);
        strings.any(|token| spelt(&token.text).contains(&qualifier))
    }

    /// Spells each table and alias in one way. Columns keep their case, which a result shows.
    fn match_case(&self, sql: &mut Sql, tables: &HashSet<usize>) {
        let Some(stored_names) = &self.stored_names else { return };
        let folded = |at: usize| self.case.fold(&sql.0[at].name()).to_owned();
        let is_use = |&at: &usize| {
            tables.contains(&at) || is_qualifier(sql, at) && !sql.0[at].is_any(&["NEW", "OLD"])
        };
        let used: HashSet<_> = (0..sql.0.len()).filter(is_use).map(folded).collect();
        let is_alias = |&at: &usize| {
            let before = at.saturating_sub(1 + usize::from(at > 0 && sql.0[at - 1].is("AS")));
            let is_defined = tables.contains(&before)
                || ends_subquery(sql, before)
                || sql.matches_at(at + 1, &["AS", "("]);
            is_defined && sql.0[at].may_be_name() && used.contains(&folded(at))
        };
        let names: Vec<_> = (0..sql.0.len())
            .filter(|at| is_use(at) || is_alias(at))
            .map(|at| (at, folded(at)))
            .collect();
        for (at, folded) in names {
            let (token, name) =
                (&mut sql.0[at], stored_names.get(folded.as_str()).copied().unwrap_or(&folded));
            token.text = if token.kind == Kind::Word { name.to_owned() } else { identifier(name) };
        }
    }
}

pub fn is_qualifier(sql: &Sql, at: usize) -> bool {
    sql.0[at].may_be_name() && sql.matches_at(at + 1, &[".", ANY])
}

pub fn ends_subquery(sql: &Sql, at: usize) -> bool {
    let opens = |&start: &usize| sql.0[start].is("(") && sql.0[start].depth == sql.0[at].depth;
    sql.0[at].is(")")
        && (0..at).rfind(opens).is_some_and(|start| sql.matches_at(start + 1, &["SELECT"]))
}
