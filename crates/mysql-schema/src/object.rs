//! Views, routines, triggers and events, read from the source and rewritten for the target.

use std::collections::HashSet;

use datax_mysql_client::sql::tokens::{ANY, Kind, Token};
use datax_mysql_client::sql::{Sql, TableName, TableReference, identifier};
use datax_mysql_client::{Connection, DbResult};
use serde::{Deserialize, Serialize};

use crate::literal::is_wide;
use crate::relocation::Relocation;
use crate::translate::Translator;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    Function,
    Procedure,
    View,
    Trigger,
    Event,
}

#[derive(Clone)]
pub struct Object {
    pub kind: ObjectKind,
    /// `None` in a command on one database.
    pub database: Option<String>,
    pub name: String,
    /// The settings that it was created under, and runs under.
    pub sql_mode: String,
    pub collation: String,
    pub time_zone: Option<String>,
    /// The database's default when it was created, if that has changed since.
    pub(crate) database_collation: Option<String>,
    pub(crate) sql: Sql,
}

impl ObjectKind {
    /// All kinds, in an order in which each may need those before it.
    pub const ALL: [Self; 5] =
        [Self::Function, Self::Procedure, Self::View, Self::Trigger, Self::Event];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Procedure => "procedure",
            Self::View => "view",
            Self::Trigger => "trigger",
            Self::Event => "event",
        }
    }

    pub fn label(self, name: &str) -> String {
        format!("{} {name}", self.keyword())
    }
}

impl Object {
    pub(crate) fn has_escapes(&self) -> bool {
        !self.sql_mode.contains("NO_BACKSLASH_ESCAPES")
    }

    pub fn parse(
        kind: ObjectKind,
        name: &str,
        statement: &[u8],
        sql_mode: String,
        collation: String,
    ) -> Self {
        let sql = Sql::parse_with(statement, !sql_mode.contains("NO_BACKSLASH_ESCAPES"));
        Self {
            kind,
            database: None,
            name: name.to_owned(),
            sql_mode,
            collation,
            time_zone: None,
            database_collation: None,
            sql,
        }
    }

    /// Every word and quoted name in it.
    pub fn names(&self) -> Vec<String> {
        self.sql.names()
    }

    /// Its name in messages and records, with its database if it has one.
    pub fn full_name(&self) -> String {
        match &self.database {
            Some(database) => TableName::new(database, &self.name).dotted(),
            None => self.name.clone(),
        }
    }

    pub fn label(&self) -> String {
        self.kind.label(&self.full_name())
    }

    /// Makes its database the current one.
    pub async fn enter(&self, conn: &mut Connection) -> DbResult<()> {
        match &self.database {
            Some(database) => conn.enter(database).await,
            None => Ok(()),
        }
    }

    pub fn translate(&mut self, translator: Translator<'_>, relocation: &Relocation<'_>) {
        let (label, notes) = (self.label(), translator.notes);
        translator.named_collations(&mut self.sql, &label);
        crate::reserved_words::quote(&mut self.sql, translator.from, translator.to);
        if translator.to.is_mysql_from((8, 0, 0)) && self.mask_wide_comments() {
            notes.add(
                &label,
                "has ? for each four-byte character in its comments, which the target refuses",
            );
        }
        let [was_narrow, is_narrow] =
            [translator.from, translator.to].map(|server| server.is_mysql_from((8, 0, 0)));
        if was_narrow != is_narrow && self.has_wide_parameters() {
            notes.add_as(
                is_narrow,
                &label,
                "MySQL 8 and later read ? for each four-byte character in its parameters"
                    .to_owned(),
            );
        }
        self.collation = translator.collation(&self.collation, &label);
        self.database_collation =
            self.database_collation.as_ref().map(|name| translator.collation(name, &label));
        if self.kind == ObjectKind::Trigger {
            self.unqualify_heading();
        }
        let remarks = relocation.apply(&mut self.sql);
        for remark in remarks.into_iter().filter(|_| self.kind != ObjectKind::View) {
            notes.add(&label, remark);
        }
        if self.kind == ObjectKind::Event {
            let body = self.sql.find(&["DO"]).map_or(0, |found| found.start);
            if let Some(found) = self.sql.find(&["ENABLE"]).filter(|found| found.start < body) {
                self.sql.replace(found, "DISABLE");
            }
        }
    }

    fn has_wide_parameters(&self) -> bool {
        let is_routine = matches!(self.kind, ObjectKind::Function | ObjectKind::Procedure);
        let parameters = self.sql.parentheses(0).filter(|_| is_routine).unwrap_or_default();
        self.sql.0[parameters].iter().any(|token| token.text.contains(is_wide))
    }

    /// Says whether there were any.
    fn mask_wide_comments(&mut self) -> bool {
        let wide = self.sql.0.iter_mut().filter(|token| token.gap.contains(is_wide));
        wide.map(|token| token.gap = token.gap.replace(is_wide, "?")).count() > 0
    }

    pub fn statement(&self) -> String {
        self.sql.to_string()
    }

    pub fn drop_statement(&self) -> String {
        format!("DROP {} IF EXISTS {}", self.kind.keyword().to_uppercase(), identifier(&self.name))
    }

    /// Whether a server with a binary log takes it only from a login that it trusts.
    pub fn needs_trust(&self) -> bool {
        matches!(self.kind, ObjectKind::Trigger | ObjectKind::Function)
    }

    /// Whether it is a function that such a server refuses from any login.
    pub fn is_unsafe_to_log(&self) -> bool {
        let is_deterministic =
            self.sql.has(&["DETERMINISTIC"]) && !self.sql.has(&["NOT", "DETERMINISTIC"]);
        self.kind == ObjectKind::Function
            && !(is_deterministic
                || self.sql.has(&["NO", "SQL"])
                || self.sql.has(&["READS", "SQL"]))
    }

    /// Whether the two differ in no more than their definers, quotes and layout.
    pub fn is_like(&self, other: &Self) -> bool {
        let words = |object: &Self| {
            let mut sql = object.sql.clone();
            sql.replace(object.definer_clause().unwrap_or_default(), "");
            // Some servers keep the delimiter that followed the body.
            while sql.0.pop_if(|token| token.is(";")).is_some() {}
            let word = |token: &Token| {
                if token.kind == Kind::Text {
                    token.text.clone()
                } else {
                    token.name().to_lowercase()
                }
            };
            sql.0.iter().map(word).collect::<Vec<_>>()
        };
        words(self) == words(other)
    }

    /// A trigger's time and event, such as `BEFORE INSERT`.
    pub fn moment(&self) -> Option<String> {
        let at = (0..self.sql.0.len()).find(|&at| self.sql.0[at].is_any(&["BEFORE", "AFTER"]))?;
        Some(format!("{} {}", self.sql.0[at].text, self.sql.0.get(at + 1)?.text).to_uppercase())
    }

    /// Whether it may call the routine of that name.
    pub fn mentions(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.sql
            .0
            .iter()
            .any(|token| token.kind != Kind::Text && token.name().to_lowercase() == name)
    }

    pub fn definer(&self) -> Option<String> {
        let clause = self.definer_clause()?;
        Some(
            self.sql
                .0
                .get(clause.start + 2..clause.end)?
                .iter()
                .map(|token| token.name())
                .collect(),
        )
    }

    /// The statement that makes the login the definer.
    pub fn statement_without_definer(&self) -> String {
        let mut sql = self.sql.clone();
        sql.replace(self.definer_clause().unwrap_or_default(), "");
        sql.to_string()
    }

    fn definer_clause(&self) -> Option<std::ops::Range<usize>> {
        let start = self.sql.find(&["DEFINER", "=", ANY])?.start;
        // A MariaDB role has no host.
        Some(start..start + if self.sql.matches_at(start + 3, &["@", ANY]) { 5 } else { 3 })
    }

    /// Older servers keep a trigger's heading as it was typed, perhaps in another database.
    pub(crate) fn unqualify_heading(&mut self) {
        let end = self.sql.find(&["FOR", "EACH", "ROW"]).map_or(0, |found| found.start);
        let start = self.sql.find(&["TRIGGER"]).map_or(end, |found| found.end);
        for dot in (start + 1..end).rev() {
            if self.sql.matches_at(dot, &[".", ANY]) {
                self.sql.0[dot + 1].gap = " ".to_owned();
                self.sql.0.drain(dot - 1..=dot);
            }
        }
    }

    /// The tables and views that it names.
    pub fn tables(&self) -> Vec<TableReference> {
        self.sql.table_references()
    }
}

/// Orders them by kind, and puts each view after the views that it reads.
pub fn in_dependency_order(mut ordered: Vec<Object>) -> Vec<Object> {
    let name =
        |view: &Object| TableName::new(view.database.as_deref().unwrap_or_default(), &view.name);
    let with_sources = |view: Object| {
        // Within one database, a name's qualifier can be only that database or one that is not copied.
        let source = |table: TableReference| match &view.database {
            Some(database) => table.in_database(database),
            None => TableName::new("", &table.table),
        };
        (Vec::from_iter(view.tables().into_iter().map(source)), view)
    };
    let views = ordered.extract_if(.., |object| object.kind == ObjectKind::View);
    let mut waiting = Vec::from_iter(views.map(with_sources));
    while !waiting.is_empty() {
        let names: HashSet<_> = waiting.iter().map(|(_, view)| name(view)).collect();
        let is_ready = |(sources, view): &mut (Vec<TableName>, Object)| {
            sources.iter().all(|source| *source == name(view) || !names.contains(source))
        };
        let before = ordered.len();
        ordered.extend(waiting.extract_if(.., is_ready).map(|(_, view)| view));
        if ordered.len() == before {
            // Views of the same name in other databases can look like a cycle.
            ordered.push(waiting.remove(0).1);
        }
    }
    ordered.sort_by_key(|object| ObjectKind::ALL.iter().position(|kind| *kind == object.kind));
    ordered
}
