//! What a statement of preSql does to the rows of tables.

use datax_mysql_client::sql::{Sql, TableReference, identifier};

const VERBS: [&str; 14] = [
    "TRUNCATE", "DROP", "DELETE", "RENAME", "ALTER", "CREATE", "INSERT", "REPLACE", "LOAD", "CALL",
    "PREPARE", "EXECUTE", "UPDATE", "SELECT",
];

pub enum Effect {
    /// The name is left with no rows, or with no table.
    Empties(TableReference),
    /// Like `Empties`, but row by row, so that foreign keys cascade.
    Deletes(TableReference),
    Removes(TableReference, Selection),
    DropsDatabase(String),
    Fills(TableReference),
    /// A call of a routine, with its arguments.
    Calls(TableReference, Vec<Sql>),
    /// Runs the statement that this expression gives.
    Executes(String),
}

/// The rows that a statement removes from one table, as clauses of a SELECT.
#[derive(Clone, PartialEq, Eq)]
pub struct Selection {
    /// The select list that gives one result row for each removed row.
    pub rows: String,
    pub from: String,
    pub condition: Option<String>,
    pub limit: Option<String>,
}

/// `statement` may open with the `BEGIN`, `IF ... THEN` or label of a procedure's body.
pub fn of(statement: &Sql) -> Vec<Effect> {
    let is_verb = |&at: &usize| {
        statement.0[at].depth == 0
            && statement.is_keyword_at(at, &VERBS)
            && !statement.matches_at(at + 1, &["("])
    };
    let Some(start) = (0..statement.0.len()).find(is_verb) else { return Vec::new() };
    let sql = statement.part(start..statement.0.len());
    let starts = |words: &[&str]| sql.matches_at(0, words);
    let rest = |from: usize| sql.part(from..sql.0.len()).to_string();
    let mut tables = sql.table_references().into_iter();
    let mut effects = Vec::new();
    if starts(&["TRUNCATE"]) || starts(&["DROP", "TABLE"]) || starts(&["DROP", "TABLES"]) {
        effects.extend(tables.map(Effect::Empties));
    } else if starts(&["DROP", "DATABASE"])
        || starts(&["DROP", "SCHEMA"])
        || starts(&["CREATE", "OR", "REPLACE", "DATABASE"])
    {
        let at = sql.find(&["EXISTS"]).or(sql.find(&["DATABASE"])).map_or(2, |found| found.end);
        effects.extend(sql.0.get(at).map(|name| Effect::DropsDatabase(name.name())));
    } else if starts(&["RENAME"]) {
        while let (Some(old), Some(new)) = (tables.next(), tables.next()) {
            effects.extend([Effect::Empties(old), Effect::Fills(new)]);
        }
    } else if starts(&["DELETE"]) {
        effects = of_delete(&sql);
    } else if starts(&["ALTER"]) && sql.has(&["TABLE"]) {
        effects = of_alter(&sql);
    } else if starts(&["CREATE", "OR", "REPLACE", "TABLE"]) || starts(&["CREATE", "TABLE"]) {
        let table = || sql.table_references().into_iter().next();
        effects.extend(table().filter(|_| starts(&["CREATE", "OR"])).map(Effect::Empties));
        effects.extend(table().filter(|_| sql.has_keyword(&["SELECT"])).map(Effect::Fills));
    } else if starts(&["INSERT"]) || starts(&["REPLACE"]) || starts(&["LOAD"]) {
        effects.extend(tables.next().map(Effect::Fills));
    } else if starts(&["CALL"]) {
        let arguments = sql.parentheses(0).map(|list| sql.list(list)).unwrap_or_default();
        effects.extend(sql.reference_at(1).map(|procedure| Effect::Calls(procedure, arguments)));
    } else if starts(&["PREPARE"]) {
        effects.push(Effect::Executes(rest(3)));
    } else if starts(&["EXECUTE", "IMMEDIATE"]) {
        effects.push(Effect::Executes(rest(2)));
    }
    effects
}

fn of_delete(sql: &Sql) -> Vec<Effect> {
    let start_of = |words: &[&[&str]]| {
        words
            .iter()
            .filter_map(|words| sql.find(words))
            .map(|found| found.start)
            .min()
            .unwrap_or(sql.0.len())
    };
    let (from, end) =
        (start_of(&[&["FROM"]]), start_of(&[&["ORDER", "BY"], &["LIMIT"], &["RETURNING"]]));
    let condition = start_of(&[&["WHERE"]]).min(end);
    let heading = sql.part(0..condition);
    let using = heading.find(&["USING"]).filter(|found| !sql.matches_at(found.end, &["("]));
    let joined = sql.part(using.as_ref().map_or(from, |found| found.start)..condition);
    let selection = |rows: String| Selection {
        rows,
        from: joined.part(1..joined.0.len()).to_string(),
        condition: (condition < end).then(|| sql.part(condition + 1..end).to_string()),
        limit: sql.after(&["LIMIT"]).map(|count| count.text.clone()),
    };
    let mut joined_tables = Sql::scan(&format!("FROM {}", joined.part(1..joined.0.len())));
    let mut tables = joined_tables.table_references();
    let is_join = [",", "JOIN", "STRAIGHT_JOIN"].iter().any(|word| joined_tables.has(&[word]));
    if tables.len() == 1 && !is_join {
        let (table, selection) = (tables.remove(0), selection("1".to_owned()));
        let is_whole = selection.condition.is_none()
            && selection.limit.is_none()
            && !heading.has(&["PARTITION"]);
        return vec![if is_whole {
            Effect::Deletes(table)
        } else {
            Effect::Removes(table, selection)
        }];
    }
    let deleted = using.map_or(sql.part(1..from), |found| sql.part(from + 1..found.start)).names();
    joined_tables.0.retain(|token| !token.is("AS"));
    let effect = |table: TableReference| {
        let names = joined_tables.part(table.at..table.at + 2).names();
        let name = names.iter().rfind(|name| deleted.contains(name))?;
        Some(Effect::Removes(table, selection(format!("DISTINCT {}.*", identifier(name)))))
    };
    joined_tables.table_references().into_iter().filter_map(effect).collect()
}

fn of_alter(sql: &Sql) -> Vec<Effect> {
    let Some(table) = sql.table_references().into_iter().next() else { return Vec::new() };
    let partitions = sql.find(&["TRUNCATE", "PARTITION"]).or(sql.find(&["DROP", "PARTITION"]));
    if let Some(found) = partitions {
        let first = sql.find(&["EXISTS"]).map_or(found.end, |exists| exists.end.max(found.end));
        let name = sql.part(table.at - 2 * usize::from(table.database.is_some())..table.at + 1);
        if sql.matches_at(first, &["ALL"]) {
            return vec![Effect::Empties(table)];
        }
        let effect = |partition: &String| {
            let from = format!("{name} PARTITION ({})", identifier(partition));
            let selection = Selection { rows: "1".to_owned(), from, condition: None, limit: None };
            Effect::Removes(table.clone(), selection)
        };
        return sql.part(first..sql.0.len()).names().iter().map(effect).collect();
    }
    let Some(at) = sql.find(&["RENAME"]).map(|found| found.end) else { return Vec::new() };
    if sql.is_keyword_at(at, &["COLUMN", "INDEX", "KEY"]) {
        return Vec::new();
    }
    let new = sql.reference_at(at + usize::from(sql.is_keyword_at(at, &["TO", "AS"])));
    std::iter::once(Effect::Empties(table)).chain(new.map(Effect::Fills)).collect()
}
