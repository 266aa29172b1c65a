//! `--dry-run`: what the target would refuse, as far as it can be asked without a write.

use datax_engine::{Error, Result};
use datax_mysql_client::error::{SYNTAX_ERROR, TRUST_CREATORS};
use datax_mysql_client::{Connection, DbError, DbResult, Grants};
use datax_mysql_schema::{Notes, ObjectKind, TableDefinition, prepare_to_define, syntax_error_in};

use crate::database_copy::DatabaseCopy;
use crate::table_copy::TableAction;

pub const UNPREDICTABLE: &str = "A dry run cannot know whether the target has room, takes every row, finds a key or row too long, has \
each definer and function that an object names, or takes each account.";

impl DatabaseCopy {
    /// Adds the losses that it foresees to the notes, and fails if the copy would.
    pub async fn predict(&self) -> Result<()> {
        let endpoint = &self.request.databases.target.endpoint;
        let (mut conn, refusals) =
            (Connection::connect(&endpoint.without_database()).await?, Notes::default());
        let asking = async {
            prepare_to_define(&mut conn).await?;
            // A routine is read only within some database.
            conn.run("USE information_schema").await?;
            let grants = Grants::fetch(&mut conn).await;
            self.predict_tables(&mut conn, &grants, &refusals).await?;
            self.predict_objects(&mut conn, &grants).await
        };
        asking.await.map_err(|error| Error::from(error).at(endpoint.place()))?;
        conn.close().await;
        self.predict_orphans().await?;
        if self.request.is_bulk {
            crate::bulk::log_steps(self).await?;
        }
        match refusals.lines().join("\n") {
            lines if lines.is_empty() => Ok(()),
            lines => Err(Error::fatal(format_args!("A copy to {endpoint} would fail.\n{lines}"))),
        }
    }

    async fn predict_tables(
        &self,
        conn: &mut Connection,
        grants: &Grants,
        refusals: &Notes,
    ) -> DbResult<()> {
        let (is_read_only, binds_all): (bool, bool) =
            conn.row("SELECT @@read_only, FALSE /*!50708 OR @@super_read_only */").await?;
        let is_exempt = ["SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"]
            .iter()
            .any(|privilege| grants.has_globally(privilege));
        if binds_all || is_read_only && !is_exempt {
            refusals.add("the target", "is read-only; turn read_only off there");
            return Ok(());
        }
        let created =
            self.first_tables().filter(|table| matches!(table.action, TableAction::Create(_)));
        let created = Vec::from_iter(
            created.map(|table| (table, table.definition.statement(&table.target.quoted()))),
        );
        let proven =
            conn.prepares_each(&Vec::from_iter(created.iter().map(|(_, sql)| sql.as_str()))).await;
        for ((table, statement), is_proven) in created.iter().zip(proven) {
            let name = table.target.quoted();
            if is_proven || complaint(conn, statement).await?.is_none() {
                continue;
            }
            let mut bare: TableDefinition = table.definition.clone();
            let parts = bare.strip();
            if let Some(error) = complaint(conn, &bare.statement(&name)).await? {
                refusals.add(&table.name, error.to_string());
                continue;
            }
            for (part, clause) in parts {
                if let Some(error) = complaint(conn, &format!("ALTER TABLE {name} {clause}"))
                    .await?
                    .filter(|error| !error.is_denial())
                {
                    self.notes.add_loss(format!("{} ({part})", table.name), refused(error));
                }
            }
        }
        Ok(())
    }

    async fn predict_objects(&self, conn: &mut Connection, grants: &Grants) -> DbResult<()> {
        let distrusts: bool =
            conn.row("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").await?;
        let is_trusted = ["SUPER", "SET_USER_ID", "SET_ANY_DEFINER"]
            .iter()
            .any(|privilege| grants.has_globally(privilege));
        for object in self.objects.iter().filter(|object| !self.target.has_object(object)) {
            let privilege = match object.kind {
                ObjectKind::Function | ObjectKind::Procedure => "CREATE ROUTINE",
                ObjectKind::View => "CREATE VIEW",
                ObjectKind::Trigger => "TRIGGER",
                ObjectKind::Event => "EVENT",
            };
            let cause = if !grants
                .has_on_database(privilege, self.target.fold(self.target.around_object(object).0))
            {
                Some(format!("would be left out; grant the target's login {privilege}"))
            } else if distrusts
                && (object.needs_trust() && !is_trusted || object.is_unsafe_to_log())
            {
                Some(format!("would be left out, as the target has a binary log; {TRUST_CREATORS}"))
            } else {
                syntax_error_in(conn, object).await?.map(refused)
            };
            cause.into_iter().for_each(|cause| self.notes.add_loss(object.label(), cause));
        }
        Ok(())
    }
}

/// Preparing a statement tries only its syntax and the login's privileges.
async fn complaint(conn: &mut Connection, statement: &str) -> DbResult<Option<DbError>> {
    match conn.describe(statement).await {
        Err(error) if conn.is_broken() => Err(error),
        outcome => Ok(outcome
            .err()
            .filter(|error| error.is_denial() || error.code() == Some(SYNTAX_ERROR))),
    }
}

fn refused(error: DbError) -> String {
    format!("would be left out, as the target refuses it: {error}")
}
