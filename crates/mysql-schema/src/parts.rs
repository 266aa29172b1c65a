//! The parts of a definition that a table can hold its rows without, each as small as it can be.

use std::ops::Range;

use datax_mysql_client::DbError;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{ANY, Kind, Token};

use crate::clauses::{clauses, unmarked};
use crate::notes::Notes;
use crate::table::{Item, ItemKind, TableDefinition};

/// The rows, or other parts, depend on these clauses.
const ESSENTIAL: [&[&str]; 11] = [
    &["AUTO_INCREMENT"],
    &["CHARACTER"],
    &["COLLATE"],
    &["DEFAULT", "CHARSET"],
    &["DEFAULT", "NULL"],
    &["ENGINE", "=", "InnoDB"],
    &["GENERATED"],
    &["NOT", "NULL"],
    &["NULL"],
    &["WITH", "SYSTEM"],
    &["WITHOUT", "SYSTEM"],
];
/// Without one of these clauses, the table does or holds less. Other clauses only say how rows are stored.
const FELT: [&str; 8] =
    ["CHECK", "COMMENT", "DEFAULT", "ON", "REF_SYSTEM_ID", "SRID", "WITH", "WITHOUT"];

pub struct Part {
    /// The position of its column, index or constraint; `None` is the table's options.
    pub item: Option<usize>,
    tokens: Vec<Range<usize>>,
    /// The position of the part that it lies within.
    pub parent: Option<usize>,
    /// What the notes say when it is left out.
    change: String,
    is_loss: bool,
}

impl Part {
    fn clause(item: Option<usize>, sql: &Sql, tokens: Range<usize>, parent: Option<usize>) -> Self {
        let words = unmarked(sql, tokens.clone());
        let change = match words.after(&["ENGINE", "="]) {
            Some(engine) => format!("becomes InnoDB and not {}", engine.text),
            None => format!("{:.80} is left out", words.to_string()),
        };
        Self { item, tokens: vec![tokens], parent, change, is_loss: is_felt(&words) }
    }

    pub fn note(&self, table: &TableDefinition, subject: &str, error: &DbError, notes: &Notes) {
        let subject = match self.item.and_then(|at| table.items.get(at)) {
            Some(item) => format!("{subject} ({})", item.label()),
            None => subject.to_owned(),
        };
        let remark = format!("{}, as the target refuses it: {error}", self.change);
        notes.add_as(self.is_loss, subject, remark);
    }
}

/// Whether a table without this clause lacks more than a way of storing its rows.
pub fn is_felt(clause: &Sql) -> bool {
    let [first, .., last] = &clause.0[..] else { return false };
    let is_one_of = |token: &Token, words: &[&str]| {
        words.iter().any(|word| token.name().eq_ignore_ascii_case(word))
    };
    is_one_of(first, &FELT)
        || is_one_of(first, &["ENCRYPTION", "ENCRYPTED"]) && !is_one_of(last, &["N", "NO"])
}

impl TableDefinition {
    /// The parts that the table can do without. Of two that exclude each other, the earlier matters more.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for (at, item) in self.items.iter().enumerate() {
            let is_essential = matches!(item.kind, ItemKind::Column | ItemKind::PrimaryKey)
                || item.sql.matches_at(0, &["PERIOD"])
                || self.counts_on(item) && self.items[..at].iter().all(|key| !self.counts_on(key));
            let parent = (!is_essential).then_some(parts.len());
            if !is_essential {
                let (tokens, change) = (0..item.sql.0.len(), "left out".to_owned());
                parts.push(Part {
                    item: Some(at),
                    tokens: vec![tokens],
                    parent: None,
                    change,
                    is_loss: true,
                });
            }
            parts.extend(item.attributes(at, parent));
        }
        let (options, start) = (&self.options, self.partitioning_start());
        if start < options.0.len() {
            let (parent, tokens) = (Some(parts.len()), start..options.0.len());
            let change = "its partitioning is left out".to_owned();
            parts.push(Part {
                item: None,
                tokens: vec![tokens],
                parent: None,
                change,
                is_loss: true,
            });
            let first = parts.len();
            // An option counts once, however many partitions have it.
            for found in options.find_all(&[ANY, "=", ANY]).filter(|found| found.start > start) {
                let name = &options.0[found.start].text;
                let is_same = |part: &&mut Part| options.0[part.tokens[0].start].is(name);
                match parts[first..].iter_mut().find(is_same) {
                    _ if name == "ENGINE" => {}
                    Some(part) => part.tokens.push(found),
                    None => {
                        let change = format!("its partitions' {name} is left out");
                        parts.push(Part { change, ..Part::clause(None, options, found, parent) });
                    }
                }
            }
        }
        parts.extend(
            optional(options, 0..start).map(|clause| Part::clause(None, options, clause, None)),
        );
        parts
    }

    pub(crate) fn without<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Self {
        let mut table = self.clone();
        for part in parts {
            let sql = part.item.map_or(&mut table.options, |at| &mut table.items[at].sql);
            // Emptied and not yet removed, so that the other parts' positions hold.
            part.tokens.iter().cloned().flatten().for_each(|at| sql.0[at].text.clear());
        }
        for sql in table.items.iter_mut().map(|item| &mut item.sql).chain([&mut table.options]) {
            sql.0.retain(|token| !token.text.is_empty());
        }
        table.items.retain(|item| !item.sql.0.is_empty());
        if table.engine().is_empty() && !self.engine().is_empty() {
            for found in table.options.find_all(&["ENGINE", "=", ANY]).collect::<Vec<_>>() {
                "InnoDB".clone_into(&mut table.options.0[found.end - 1].text);
            }
            table.options.0.first_mut().into_iter().for_each(|first| first.gap = " ".to_owned());
            table.options.replace(0..0, "ENGINE=InnoDB");
        }
        table
    }
}

impl Item {
    /// The parts that it can do without. It is at `position` in its table.
    pub(crate) fn attributes(&self, position: usize, parent: Option<usize>) -> Vec<Part> {
        let (sql, item) = (&self.sql, Some(position));
        let mut parts = Vec::new();
        if sql.matches_at(0, &["CONSTRAINT", ANY]) && sql.0[1].kind == Kind::Name {
            let kind = if self.kind == ItemKind::Check { "check" } else { "foreign key" };
            let change = format!("the target gives this {kind} a name of its own");
            parts.push(Part { change, ..Part::clause(item, sql, 0..2, parent) });
        }
        let start = match self.kind {
            ItemKind::Check => return parts,
            ItemKind::Column => 2,
            _ => sql.parentheses(0).map_or(sql.0.len(), |columns| columns.end),
        };
        parts.extend(
            optional(sql, start..sql.0.len()).map(|clause| Part::clause(item, sql, clause, parent)),
        );
        for (expression, tokens) in self.indexed_expressions() {
            parts.push(Part {
                tokens: vec![tokens],
                is_loss: true,
                ..Part::clause(item, sql, expression, parent)
            });
        }
        parts
    }

    /// The expressions that follow a column in an index that is not unique, each also with its comma.
    fn indexed_expressions(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let sql = &self.sql;
        let list = sql
            .parentheses(0)
            .filter(|list| self.kind == ItemKind::Key && !sql.matches_at(list.start + 1, &["("]));
        let commas = list
            .into_iter()
            .flatten()
            .filter(|&at| sql.0[at].depth == 1 && sql.matches_at(at, &[",", "("]));
        let with_comma = |comma: usize| {
            let expression = sql.parentheses(comma)?;
            let end = expression.end + usize::from(sql.matches_at(expression.end, &["DESC"]));
            Some((expression, comma..end))
        };
        commas.filter_map(with_comma).collect()
    }
}

fn optional(sql: &Sql, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let is_essential =
        |clause: &Range<usize>| ESSENTIAL.iter().any(|words| sql.matches_at(clause.start, words));
    clauses(sql, range).into_iter().filter(move |clause| !is_essential(clause))
}
