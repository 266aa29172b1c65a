//! Gives the target's accounts their grants and roles.

use datax_mysql_client::error::{ACCESS_DENIED, unless_refused};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Fault};
use datax_mysql_schema::{Dialect, Notes, prepare_to_define};

use super::definition::Definition;
use super::grant::{AccountName, Grant, Privileges};
use super::{Account, Accounts};

impl Accounts {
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
        let all = Vec::from_iter(present.iter().map(|&at| &self.accounts[at]));
        for account in &all {
            let is_new = self.is_new(&account.name);
            let held = if is_new {
                Vec::new()
            } else {
                grants_of(conn, &account.name).await?.unwrap_or_default()
            };
            for grant in &account.privileges {
                if is_new
                    || grant.database.is_some()
                    || may_gain(conn, account, grant, &held, target, notes).await?
                {
                    give(conn, account, grant, has_wildcards, notes).await?;
                }
            }
            let (mut statements, mut defaults) = (Vec::new(), Vec::new());
            let has = |role| {
                held.iter().any(
                    |grant| matches!(grant, Grant::Roles { roles, .. } if roles.contains(role)),
                )
            };
            for (role, is_grantable) in
                account.roles.iter().filter(|(role, _)| all.iter().any(|other| other.name == *role))
            {
                // An account that was there may be someone else's, and a server's role has global privileges.
                let is_trusted = self.is_new(role) && (is_new || !self.is_server);
                if !is_trusted && !has(role) && reaches_further(conn, role).await? {
                    notes.add_loss(account.name.label(), format!("does not get the role {role}, which in the target may have global privileges"));
                } else {
                    statements.push(role_statement(account, role, *is_grantable));
                    defaults.extend(
                        account.definition.default_roles.contains(role).then(|| role.quoted()),
                    );
                }
            }
            if let Some(first) = defaults.first().filter(|_| is_new) {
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
                run_or_lose(conn, account, &statement, notes).await?;
            }
        }
        prepare_to_define(conn).await
    }

    pub fn grant_script(&self) -> String {
        let statements = self.accounts.iter().flat_map(|account| {
            let roles = account
                .roles
                .iter()
                .map(|(role, is_grantable)| role_statement(account, role, *is_grantable));
            account.privileges.iter().map(|grant| statement(account, grant, true)).chain(roles)
        });
        statements.map(|statement| format!("{statement};\n")).collect()
    }
}

/// A login may hold some of the privileges, and those are given.
async fn give(
    conn: &mut Connection,
    account: &Account,
    grant: &Privileges,
    has_wildcards: bool,
    notes: &Notes,
) -> DbResult<()> {
    let of = |list: &[String]| {
        statement(account, &Privileges { list: list.to_vec(), ..grant.clone() }, has_wildcards)
    };
    if grant.list.len() > 1 && unless_refused(conn.run(&of(&grant.list)).await)?.is_some() {
        return Ok(());
    }
    let mut refused = Vec::new();
    for privilege in grant.list.chunks(1) {
        if unless_refused(conn.run(&of(privilege)).await)?.is_none() {
            refused.extend_from_slice(privilege);
        }
    }
    if refused.is_empty() { Ok(()) } else { run_or_lose(conn, account, &of(&refused), notes).await }
}

async fn run_or_lose(
    conn: &mut Connection,
    account: &Account,
    statement: &str,
    notes: &Notes,
) -> DbResult<()> {
    match conn.run(statement).await {
        Err(error) if error.fault() == Fault::Job => {
            let cause = match error.is_denial() || error.code() == Some(ACCESS_DENIED) {
                true => "its login needs that WITH GRANT OPTION".to_owned(),
                false => error.to_string(),
            };
            notes
                .add_loss(account.name.label(), format!("the target refuses {statement}: {cause}"));
            Ok(())
        }
        outcome => outcome,
    }
}

/// Whether an account that the target had already is to get a global `grant`. Under another password, it
/// may be someone else's.
async fn may_gain(
    conn: &mut Connection,
    account: &Account,
    grant: &Privileges,
    held: &[Grant],
    target: &Dialect,
    notes: &Notes,
) -> DbResult<bool> {
    let globals = held.iter().filter_map(|held| match held {
        Grant::Privileges(held)
            if held.database.is_none() && held.is_grantable >= grant.is_grantable =>
        {
            Some(&held.list)
        }
        _ => None,
    });
    let has = |privilege: &&String| {
        globals.clone().flatten().any(|own| own == *privilege || own == "ALL PRIVILEGES")
    };
    let lacking = Vec::from_iter(grant.list.iter().filter(|privilege| !has(privilege)).cloned());
    if lacking.is_empty()
        || conn.row::<String>("SELECT CURRENT_USER()").await? == account.name.to_string()
    {
        return Ok(false);
    }
    unless_refused(conn.run("SET print_identified_with_as_hex = ON").await)?;
    let printed = unless_refused(
        conn.row::<Vec<u8>>(&format!("SHOW CREATE USER {}", account.name.quoted())).await,
    )?;
    if printed.is_some_and(|printed| {
        Definition::of_user(&printed, target).has_login_of(&account.definition)
    }) {
        return Ok(true);
    }
    let statement = statement(account, &Privileges { list: lacking, ..grant.clone() }, true);
    notes.add_loss(account.name.label(), format!("may be someone else's in the target, so it gets no global privilege; if it is the same, run {statement}"));
    Ok(false)
}

/// `None` if the login may not ask.
async fn grants_of(conn: &mut Connection, name: &AccountName) -> DbResult<Option<Vec<Grant>>> {
    let lines =
        unless_refused(conn.rows::<Vec<u8>>(&format!("SHOW GRANTS FOR {}", name.quoted())).await)?;
    Ok(lines.map(|lines| lines.iter().filter_map(|line| Grant::parse(line, name)).collect()))
}

fn statement(account: &Account, grant: &Privileges, has_wildcards: bool) -> String {
    let on = match (&grant.database, &grant.object) {
        (None, _) => "*.*".to_owned(),
        (Some(database), Some(object)) => {
            format!("{} {}.{}", grant.kind, identifier(database), identifier(object))
        }
        (Some(database), None) => format!(
            "{}.*",
            identifier(&match (has_wildcards, grant.is_pattern) {
                (true, false) =>
                    database.replace('\\', "\\\\").replace('_', "\\_").replace('%', "\\%"),
                (false, true) => database.replace('\\', ""),
                _ => database.clone(),
            })
        ),
    };
    let option = if grant.is_grantable { " WITH GRANT OPTION" } else { "" };
    format!(
        "GRANT {} ON {} TO {}{option}",
        grant.list.join(", "),
        on.trim_start(),
        account.name.quoted()
    )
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
        let Some(grants) = grants_of(conn, &role).await? else { return Ok(true) };
        for grant in grants {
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
