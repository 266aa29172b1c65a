//! `--users`: the accounts and roles that use the database, and their grants on it, or all of a server's.

mod definition;
mod grant;
mod granting;
mod server;
mod shadowing;
mod survey;
mod update;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql_client::error::{SYNTAX_ERROR, unless_refused};
use datax_mysql_client::{Connection, DbError, DbResult, Fault};
use datax_mysql_schema::Notes;
use definition::Definition;
use grant::{AccountName, Privileges};
pub use update::update_accounts;

const ACCOUNT_EXISTS: u16 = 1396;
const PLUGIN_NOT_LOADED: u16 = 1524;

#[derive(Default)]
pub struct Accounts {
    accounts: Vec<Account>,
    /// The target's databases.
    databases: Vec<String>,
    is_server: bool,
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

    fn is_new(&self, name: &AccountName) -> bool {
        self.created().iter().any(|&at| self.accounts[at].name == *name)
    }

    fn created(&self) -> MutexGuard<'_, HashSet<usize>> {
        self.created.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
