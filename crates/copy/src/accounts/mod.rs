//! `--users`: the accounts and roles that use the database, and their grants on it.

mod definition;
mod grant;
mod shadowing;
mod survey;
mod update;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql_client::error::{SYNTAX_ERROR, unless_refused};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbError, DbResult, Fault};
use datax_mysql_schema::{Dialect, Notes, prepare_to_define};

use definition::Definition;
use grant::{AccountName, Grant, Privileges};
pub use update::update_accounts;

const ACCOUNT_EXISTS: u16 = 1396;
const PLUGIN_NOT_LOADED: u16 = 1524;

#[derive(Default)]
pub struct Accounts {
    accounts: Vec<Account>,
    /// The target's database.
    database: String,
    /// The places of the accounts that this run has created.
    created: Mutex<HashSet<usize>>,
}

struct Account {
    name: AccountName,
    definition: Definition,
    privileges: Vec<Privileges>,
    /// Each role, with whether the account may grant it.
    roles: Vec<(AccountName, bool)>,
    /// What it will lack if it is created.
    losses: Vec<&'static str>,
}

impl AccountName {
    fn label(&self) -> String {
        format!("account {self}")
    }
}

impl Accounts {
    /// Creates the accounts that the target lacks, and gives the places of all that it has now. Safe to
    /// repeat.
    pub async fn create(&self, conn: &mut Connection, notes: &Notes) -> DbResult<Vec<usize>> {
        let mut present = Vec::new();
        for (at, Account { name, definition, losses, .. }) in self.accounts.iter().enumerate() {
            // The target may have an account that it would refuse to create.
            let is_there =
                unless_refused(conn.run(&format!("SHOW GRANTS FOR {}", name.quoted())).await)?
                    .is_some();
            let outcome = if is_there {
                Ok(false)
            } else {
                conn.run(&definition.statement).await.map(|()| true)
            };
            match outcome.or_else(|error| {
                if error.code() == Some(ACCOUNT_EXISTS) { Ok(false) } else { Err(error) }
            }) {
                Ok(true) => {
                    self.created().insert(at);
                    losses.iter().for_each(|&loss| notes.add_loss(name.label(), loss));
                }
                Ok(false) if self.created().contains(&at) => {}
                Ok(false) => {
                    notes.add(name.label(), "exists in the target, and keeps its password there")
                }
                Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                    notes.add_loss(
                        name.label(),
                        format!(
                            "left out with its grants, as {}",
                            without_hash(&error, definition)
                        ),
                    );
                    continue;
                }
                Err(error) => return Err(error),
            }
            present.push(at);
        }
        Ok(present)
    }

    /// Gives their grants to the accounts that are `present`. Safe to repeat.
    pub async fn grant(
        &self,
        conn: &mut Connection,
        present: &[usize],
        target: &Dialect,
        notes: &Notes,
    ) -> DbResult<()> {
        if present.is_empty() {
            return Ok(());
        }
        // Otherwise an older server would create a missing account, with no password.
        unless_refused(conn.run("SET sql_mode = 'NO_AUTO_CREATE_USER'").await)?;
        let has_wildcards =
            unless_refused(conn.row::<bool>("SELECT @@partial_revokes").await)? != Some(true);
        let all: Vec<_> = present.iter().map(|&at| (at, &self.accounts[at])).collect();
        for &(at, account) in &all {
            let mut statements: Vec<_> = account
                .privileges
                .iter()
                .map(|grant| self.statement(account, grant, has_wildcards))
                .collect();
            let mut defaults = Vec::new();
            for (role, is_grantable) in account
                .roles
                .iter()
                .filter(|(role, _)| all.iter().any(|(_, other)| other.name == *role))
            {
                if !self.is_new(role) && reaches_further(conn, role).await? {
                    notes.add_loss(
                        account.name.label(),
                        format!("does not get the role {role}, which in the target may have global privileges"),
                    );
                } else {
                    statements.push(role_statement(account, role, *is_grantable));
                    defaults.extend(
                        account.definition.default_roles.contains(role).then(|| role.quoted()),
                    );
                }
            }
            if let Some(first) = defaults.first().filter(|_| self.created().contains(&at)) {
                statements.push(match target.is_mariadb {
                    true => format!("SET DEFAULT ROLE {first} FOR {}", account.name.quoted()),
                    false => format!(
                        "SET DEFAULT ROLE {} TO {}",
                        defaults.join(", "),
                        account.name.quoted()
                    ),
                });
            }
            for statement in statements {
                match conn.run(&statement).await {
                    Err(error) if error.fault() == Fault::Job => notes.add_loss(
                        account.name.label(),
                        format!("the target refuses {statement}: {error}"),
                    ),
                    outcome => outcome?,
                }
            }
        }
        prepare_to_define(conn).await
    }

    /// `None` if there are none.
    pub fn created_count(&self) -> Option<usize> {
        Some(self.created().len()).filter(|&count| count > 0)
    }

    pub fn creation_script(&self) -> String {
        let line = |account: &Account| {
            format!(
                "-- Unless it exists, {} is created with the source's password.",
                account.name.label()
            )
        };
        self.accounts
            .iter()
            .map(|account| line(account).replace(char::is_control, " ") + "\n")
            .collect()
    }

    pub fn grant_script(&self) -> String {
        let statements = self.accounts.iter().flat_map(|account| {
            let roles = account
                .roles
                .iter()
                .map(|(role, is_grantable)| role_statement(account, role, *is_grantable));
            account.privileges.iter().map(|grant| self.statement(account, grant, true)).chain(roles)
        });
        statements.map(|statement| format!("{statement};\n")).collect()
    }

    fn statement(&self, account: &Account, grant: &Privileges, has_wildcards: bool) -> String {
        let on = match &grant.object {
            Some(object) => {
                format!("{} {}.{}", grant.kind, identifier(&self.database), identifier(object))
            }
            None if has_wildcards => format!(
                "{}.*",
                identifier(
                    &self.database.replace('\\', "\\\\").replace('_', "\\_").replace('%', "\\%")
                )
            ),
            None => format!("{}.*", identifier(&self.database)),
        };
        let option = if grant.is_grantable { " WITH GRANT OPTION" } else { "" };
        format!(
            "GRANT {} ON {} TO {}{option}",
            grant.list.join(", "),
            on.trim_start(),
            account.name.quoted()
        )
    }

    fn is_new(&self, name: &AccountName) -> bool {
        self.created().iter().any(|&at| self.accounts[at].name == *name)
    }

    fn created(&self) -> MutexGuard<'_, HashSet<usize>> {
        self.created.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn role_statement(account: &Account, role: &AccountName, is_grantable: bool) -> String {
    format!(
        "GRANT {} TO {}{}",
        role.quoted(),
        account.name.quoted(),
        if is_grantable { " WITH ADMIN OPTION" } else { "" }
    )
}

/// Whether a role of the target's has a global privilege, itself or through its roles, or cannot be asked.
async fn reaches_further(conn: &mut Connection, role: &AccountName) -> DbResult<bool> {
    let (mut seen, mut waiting) = (Vec::new(), vec![role.clone()]);
    while let Some(role) = waiting.pop() {
        let Some(lines) = unless_refused(
            conn.rows::<Vec<u8>>(&format!("SHOW GRANTS FOR {}", role.quoted())).await,
        )?
        else {
            return Ok(true);
        };
        for grant in lines.iter().filter_map(|line| Grant::parse(line, &role)) {
            match grant {
                Grant::Privileges(grant) if grant.database.is_none() && !grant.is_empty() => {
                    return Ok(true);
                }
                Grant::Roles { roles, .. } => {
                    waiting.extend(roles.into_iter().filter(|role| !seen.contains(role)))
                }
                _ => {}
            }
        }
        seen.push(role);
    }
    Ok(false)
}

/// The server's own words may quote the statement.
fn without_hash(error: &DbError, definition: &Definition) -> String {
    match (error.code(), &definition.plugin) {
        _ if error.is_denial() => "the target's login lacks CREATE USER".to_owned(),
        (Some(PLUGIN_NOT_LOADED | SYNTAX_ERROR), Some(plugin)) => {
            format!(
                "the target does not take its {plugin} login; turn that plugin on, or create the account there with a password"
            )
        }
        (code, _) => format!(
            "the target refuses its definition (MySQL error {}); create the account there",
            code.unwrap_or_default()
        ),
    }
}
