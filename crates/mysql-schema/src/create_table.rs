//! Creates tables, without the parts that the target will not take.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::{Connection, DbError, DbResult};

use crate::notes::Notes;
use crate::parts::Part;
use crate::refused_parts::{DUPLICATE_MEMBER, Trials, refusal};
use crate::table::{Item, TableDefinition};

const DUPLICATE_ROW: u16 = 1062;

/// `table` is quoted, and `subject` is its name in the notes.
pub async fn create_table(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    definition: &TableDefinition,
    notes: &Notes,
) -> DbResult<()> {
    let mut creation = Creation { conn, table, subject, notes };
    let created = match creation.run(&definition.statement(table)).await? {
        None => definition.clone(),
        Some(error) => creation.create_fitted(definition.clone(), &error).await?,
    };
    creation.check_values(&created).await
}

/// `held` is the table as it is. `parts` holds each one's name, and its clause of ALTER TABLE.
pub async fn add_parts(
    conn: &mut Connection,
    table: &str,
    subject: &str,
    held: &TableDefinition,
    parts: &[(String, String)],
    notes: &Notes,
) -> DbResult<()> {
    let mut creation = Creation { conn, table, subject, notes };
    let kept = held.clauses_that_keep_defaults();
    let clauses: Vec<_> = parts.iter().map(|(_, clause)| clause.as_str()).collect();
    match creation.run(&format!("ALTER TABLE {table} {}{kept}", clauses.join(", "))).await? {
        Some(_) => creation.add_each(parts, &kept).await,
        None => Ok(()),
    }
}

impl TableDefinition {
    /// Whether a server may store one of its values otherwise than it is given, without a word.
    pub fn has_delicate_values(&self) -> bool {
        self.items.iter().any(|item| !item.delicate_values().is_empty())
    }
}

struct Creation<'a> {
    conn: &'a mut Connection,
    table: &'a str,
    subject: &'a str,
    notes: &'a Notes,
}

impl Creation<'_> {
    /// Gives the target's objection, or notes its warnings.
    async fn run(&mut self, statement: &str) -> DbResult<Option<DbError>> {
        let found = refusal(self.conn, statement).await?;
        if found.is_none() {
            self.notes.add_warnings(self.conn, self.subject).await?;
        }
        Ok(found)
    }

    /// Creates what it can of a table that was refused with the `error`. Gives what it has created at once.
    async fn create_fitted(
        &mut self,
        mut whole: TableDefinition,
        error: &DbError,
    ) -> DbResult<TableDefinition> {
        if let Some(mut trials) = Trials::start(self.conn, self.table).await? {
            if error.code() == Some(DUPLICATE_MEMBER) {
                for column in trials.separate_members(&mut whole).await? {
                    self.notes.add_loss(
                        format!("{}.{column}", self.subject),
                        "takes a binary collation, as its own holds two of its members equal",
                    );
                }
            }
            whole.unmark_partitioning();
            let parts = whole.parts();
            if let Some(refused) = trials.refused_parts(&whole, &parts).await? {
                let fitted = whole.without(refused.iter().map(|(at, _)| &parts[*at]));
                if self.run(&fitted.statement(self.table)).await?.is_none() {
                    refused.iter().for_each(|(at, error)| {
                        parts[*at].note(&whole, self.subject, error, self.notes)
                    });
                    return Ok(fitted);
                }
            }
        }
        // Without trials, the table is made bare and then altered.
        let additions = whole.strip();
        whole.unmark_partitioning();
        let mut options = whole.parts();
        options.retain(|part| part.item.is_none());
        options.reverse();
        let table = self.table;
        match self.run_without_fewest(&whole, &options, |fitted| fitted.statement(table)).await? {
            Some(error) => Err(with_remedy(error, &whole)),
            None => {
                self.add_each(&additions, &whole.clauses_that_keep_defaults()).await.map(|()| whole)
            }
        }
    }

    /// `kept` ends each statement.
    async fn add_each(&mut self, parts: &[(String, String)], kept: &str) -> DbResult<()> {
        let table = self.table;
        for (name, clause) in parts {
            let item =
                clause.strip_prefix("ADD ").and_then(|text| Item::new(Sql::parse(text.as_bytes())));
            let refused = match item {
                Some(item) => {
                    let attributes = item.attributes(0, None);
                    let alone = TableDefinition { items: vec![item], options: Sql::default() };
                    let statement = |fitted: &TableDefinition| {
                        let clause: String = fitted.items.iter().map(Item::addition).collect();
                        format!("ALTER TABLE {table} {clause}{kept}")
                    };
                    self.run_without_fewest(&alone, &attributes, statement).await?
                }
                None => self.run(&format!("ALTER TABLE {table} {clause}{kept}")).await?,
            };
            if let Some(error) = refused {
                let subject = format!("{} ({name})", self.subject);
                self.notes
                    .add_loss(subject, format!("left out, as the target refuses it: {error}"));
            }
        }
        Ok(())
    }

    /// Tries without none of the `parts`, then without each, each two, and all. Gives the last
    /// objection if nothing helps.
    async fn run_without_fewest(
        &mut self,
        whole: &TableDefinition,
        parts: &[Part],
        statement: impl Fn(&TableDefinition) -> String,
    ) -> DbResult<Option<DbError>> {
        let Some(first) = self.run(&statement(whole)).await? else { return Ok(None) };
        if first.code() == Some(DUPLICATE_ROW) {
            return Ok(Some(first));
        }
        let singles = parts.iter().map(|part| vec![part]);
        let pairs = parts
            .iter()
            .enumerate()
            .flat_map(|(at, one)| parts[..at].iter().map(move |other| vec![one, other]));
        let all = (parts.len() > 2).then(|| parts.iter().collect());
        let mut last = None;
        for omitted in singles.chain(pairs).chain(all).collect::<Vec<_>>() {
            last = self.run(&statement(&whole.without(omitted.iter().copied()))).await?;
            if last.is_none() {
                omitted.iter().for_each(|part| part.note(whole, self.subject, &first, self.notes));
                return Ok(None);
            }
        }
        Ok(last.or(Some(first)))
    }

    /// A server may take a value and store another, with no warning.
    async fn check_values(&mut self, created: &TableDefinition) -> DbResult<()> {
        if !created.has_delicate_values() {
            return Ok(());
        }
        let mut held = TableDefinition::fetch(self.conn, self.table).await?;
        held.assume_members_of(created);
        let stored: Vec<_> = held.items.iter().flat_map(Item::delicate_values).collect();
        for item in &created.items {
            if let Some(value) = item.delicate_values().iter().find(|value| !stored.contains(value))
            {
                self.notes.add_loss(
                    format!("{} ({})", self.subject, item.label()),
                    format!("the target has stored another value in place of {value:.80}"),
                );
            }
        }
        Ok(())
    }
}

/// Says what would let a refused table in.
fn with_remedy(error: DbError, table: &TableDefinition) -> DbError {
    let setting = match error.code() {
        Some(1118) => "turn innodb_strict_mode off",
        Some(1173) => "turn innodb_force_primary_key off",
        Some(1709 | 1071) => {
            "turn innodb_large_prefix on, or set innodb_default_row_format to DYNAMIC"
        }
        Some(3161) => "take the engine out of disabled_storage_engines",
        Some(3750) => "turn sql_require_primary_key off",
        _ if table.items.iter().any(Item::is_generated) => {
            return DbError::Other(format!(
                "{error}; if a generated column is the cause, create the table in the target with an ordinary column, which a copy fills"
            ));
        }
        _ => return error,
    };
    DbError::Other(format!("{error}; to let it in, {setting} in the target"))
}
