//! Brings the accounts up to date at a cutover. It only adds, as an account in the target may serve
//! other databases too, and it names all else that differs.

use datax_database::{Databases, Survey};
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult, is_database_among};
use datax_mysql_schema::{Dialect, Notes};

use super::definition::Definition;
use super::grant::Privileges;
use super::survey::list;
use super::{Account, Accounts};

/// Gives a line for what it has created, and one for each difference that is left.
pub async fn update_accounts(survey: &Survey, databases: &Databases) -> Result<Vec<String>> {
    let (notes, differences, dialect) =
        (Notes::default(), Notes::default(), &survey.target.dialect);
    let accounts = Accounts::survey(survey, databases, &notes).await?;
    let updating = survey.target_pool.with(async |conn| {
        let present = accounts.create(conn, &notes).await?;
        accounts.grant(conn, &present, dialect, &notes).await?;
        if unless_refused(accounts.compare(conn, dialect, &differences).await)?.is_none() {
            differences.add(
                "any in the target",
                "not compared, as the target's login lacks SELECT on mysql.*",
            );
        }
        Ok(())
    });
    updating.await?;
    for &at in accounts.created().iter() {
        differences.add(accounts.accounts[at].name.label(), "created");
    }
    Ok([notes.remarks().lost, differences.lines()].concat())
}

impl Accounts {
    async fn compare(
        &self,
        conn: &mut Connection,
        dialect: &Dialect,
        differences: &Notes,
    ) -> DbResult<()> {
        let login: String = conn.row("SELECT CURRENT_USER()").await?;
        unless_refused(conn.run("SET print_identified_with_as_hex = ON").await)?;
        let is_here = |grant: &&Privileges| {
            grant.database.as_ref().is_some_and(|pattern| {
                self.databases.iter().any(|database| is_database_among(pattern, database))
            })
        };
        for held in list(conn, dialect).await?.iter().filter(|held| {
            held.name.to_string() != login && !(self.is_server && held.name.is_system())
        }) {
            let differ = |remark: String| differences.add(held.name.label(), remark);
            let Some(account) = self.accounts.iter().find(|account| account.name == held.name)
            else {
                if held.privileges().any(|grant| is_here(&grant)) {
                    differ("has grants on the database only in the target; drop it there, or revoke them".to_owned());
                }
                continue;
            };
            let surplus = held
                .privileges()
                .filter(|grant| self.is_server && grant.list != ["PROXY"] || is_here(grant))
                .flat_map(|grant| account.lacks(grant));
            let roles = held.roles().map(|(role, _)| role);
            let roles = roles.filter(|role| account.roles.iter().all(|(own, _)| own != *role));
            let surplus =
                Vec::from_iter(surplus.chain(roles.map(|role| format!("the role {role}"))));
            if !surplus.is_empty() {
                differ(format!("has {} only in the target; revoke that there", surplus.join(", ")));
            }
            if !held.is_role {
                let printed: Vec<u8> =
                    conn.row(&format!("SHOW CREATE USER {}", held.name.quoted())).await?;
                if !Definition::of_user(&printed, dialect).has_login_of(&account.definition) {
                    differ(
                        "has another password or lock in the target; run ALTER USER there"
                            .to_owned(),
                    );
                }
            }
        }
        Ok(())
    }
}

impl Account {
    /// The parts of a `grant` on the database that the source has not given it.
    fn lacks(&self, grant: &Privileges) -> Vec<String> {
        let alike = || {
            self.privileges.iter().filter(|own| {
                (&own.kind, &own.object) == (&grant.kind, &grant.object)
                    && match (&own.database, &grant.database) {
                        (Some(own), Some(held)) => own == held || is_database_among(held, own),
                        (own, held) => own == held,
                    }
            })
        };
        let is_given = |privilege: &&String| {
            alike()
                .flat_map(|own| &own.list)
                .any(|own| own == *privilege || own == "ALL PRIVILEGES")
        };
        let option =
            (grant.is_grantable && !alike().any(|own| own.is_grantable)).then_some("GRANT OPTION");
        let privileges =
            grant.list.iter().filter(|privilege| !is_given(privilege)).map(String::as_str);
        let object = grant.object.as_deref().unwrap_or(if grant.database.is_some() {
            "the database"
        } else {
            "*.*"
        });
        privileges.chain(option).map(|privilege| format!("{privilege} on {object}")).collect()
    }
}
