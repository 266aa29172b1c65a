//! Finds the source's accounts that belong to what is copied, and points their grants at the target.

use std::collections::BTreeMap;

use datax_database::{Databases, Source, SourceDatabase, Survey, TableMap, Target};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, is_database_among};
use datax_mysql_schema::{Dialect, Notes};

use super::definition::Definition;
use super::grant::{AccountName, Grant, Privileges};
use super::{Account, Accounts};

const MARIADB_PRIVILEGES: [&str; 2] = ["DELETE HISTORY", "SHOW CREATE ROUTINE"];

/// An account as a server lists it.
pub(super) struct Listed {
    pub name: AccountName,
    pub is_role: bool,
    pub grants: Vec<Grant>,
}

pub(super) struct Relocation<'a> {
    pub map: &'a TableMap,
    pub source: &'a Source,
    pub target: &'a Target,
    pub notes: &'a Notes,
}

impl Accounts {
    /// Leaves out those that could lock an account of the target's out.
    pub async fn survey(survey: &Survey, databases: &Databases, notes: &Notes) -> Result<Self> {
        let surveying = survey.source_pool.with(async |conn| {
            let mut accounts =
                Self::of_source(conn, databases, &survey.source, &survey.target, notes).await?;
            let mut target =
                Connection::connect(&databases.target.endpoint.without_database()).await?;
            accounts.avoid_shadowing([conn, &mut target], notes).await?;
            target.close().await;
            Ok(accounts)
        });
        surveying.await
    }

    async fn of_source(
        conn: &mut Connection,
        databases: &Databases,
        source: &Source,
        target: &Target,
        notes: &Notes,
    ) -> Result<Self> {
        let all = list(conn, &source.dialect)
            .await
            .map_err(|error| Error::from(error).at("--users, which needs SELECT on mysql.*"))?;
        let relocation = Relocation { map: &databases.map, source, target, notes };
        let is_definer = |name: &AccountName| {
            source.objects.iter().any(|found| found.object.definer() == Some(name.to_string()))
        };
        let (mut chosen, mut others): (Vec<_>, Vec<_>) =
            all.iter().partition(|listed| match databases.map.is_server() {
                true => !listed.name.is_system(),
                false => is_definer(&listed.name) || !relocation.own_grants(listed).is_empty(),
            });
        for anonymous in chosen.extract_if(.., |listed| listed.name.user.is_empty()) {
            notes.add(
                anonymous.name.label(),
                "left out, as it is anonymous and would let any name log in",
            );
        }
        others.retain(|listed| !listed.name.user.is_empty() && !databases.map.is_server());
        let query = "SELECT CONCAT(User, '@', Host) FROM mysql.user WHERE User_attributes LIKE '%additional_password%'";
        let with_two_passwords =
            unless_refused(conn.rows::<String>(query).await)?.unwrap_or_default();
        // A role's members have its grants.
        while let Some(at) = others.iter().position(|other| {
            other.roles().any(|(role, _)| chosen.iter().any(|listed| listed.name == *role))
        }) {
            chosen.push(others.remove(at));
        }
        let in_target = |name: &AccountName| {
            chosen
                .iter()
                .find(|listed| listed.name == *name)
                .map(|listed| listed.name_in(&target.dialect))
        };
        // Otherwise a hash may hold any byte.
        unless_refused(conn.run("SET print_identified_with_as_hex = ON").await)?;
        let mut accounts = Vec::new();
        for listed in &chosen {
            let name = listed.name_in(&target.dialect);
            let mut definition = match listed.is_role {
                true => Definition::of_role(&name),
                false => Definition::of_user(
                    &conn
                        .row::<Vec<u8>>(&format!("SHOW CREATE USER {}", listed.name.quoted()))
                        .await?,
                    &target.dialect,
                ),
            };
            let defaults = listed.grants.iter().filter_map(|grant| {
                if let Grant::DefaultRole(role) = grant { Some(role) } else { None }
            });
            definition.default_roles =
                definition.default_roles.iter().chain(defaults).filter_map(in_target).collect();
            let mut roles = Vec::new();
            for (role, is_grantable) in listed.roles() {
                match in_target(role) {
                    Some(role) => roles.push((role, is_grantable)),
                    None => notes.add(
                        name.label(),
                        match role.is_system() {
                            true => format!(
                                "does not get the role {role}, which belongs to the source's server"
                            ),
                            false => format!(
                                "does not get the role {role}, which has no grant on this database"
                            ),
                        },
                    ),
                }
            }
            let relies_on_globals = !databases.map.is_server()
                && is_definer(&listed.name)
                && listed.privileges().any(|grant| grant.database.is_none())
                && relocation.own_grants(listed).iter().all(|grant| grant.object.is_some());
            let losses = [
                (
                    relies_on_globals,
                    "defines views, routines or triggers that may fail without its global privileges; grant it what they need on the database",
                ),
                (
                    with_two_passwords.contains(&listed.name.to_string()),
                    "has only its current password, not the retained one; have its clients use the current one",
                ),
            ];
            accounts.push(Account {
                losses: losses
                    .into_iter()
                    .filter_map(|(applies, loss)| applies.then_some(loss))
                    .collect(),
                privileges: relocation.for_target(match databases.map.is_server() {
                    true => relocation.on_server(listed, &name),
                    false => relocation.on_database(listed, &name),
                }),
                name,
                definition,
                roles,
            });
        }
        Ok(Self {
            accounts,
            databases: target.databases.keys().cloned().collect(),
            is_server: databases.map.is_server(),
            created: Default::default(),
        })
    }
}

pub(super) async fn list(conn: &mut Connection, dialect: &Dialect) -> DbResult<Vec<Listed>> {
    let is_role = match () {
        () if dialect.is_mariadb => "is_role = 'Y'",
        () if dialect.is_mysql_from((8, 0, 0)) => {
            "account_locked = 'Y' AND password_expired = 'Y' AND authentication_string = ''"
        }
        () => "FALSE",
    };
    let query = format!(
        "SELECT User, Host, {is_role} FROM mysql.user WHERE User NOT IN ('PUBLIC', 'mariadb.sys') AND User NOT LIKE 'mysql.%' ORDER BY 1, 2"
    );
    let mut all = Vec::new();
    for (user, host, is_role) in conn.rows::<(String, String, bool)>(&query).await? {
        let name =
            AccountName { user, host: Some(host).filter(|_| !(is_role && dialect.is_mariadb)) };
        let lines = match conn.rows::<Vec<u8>>(&format!("SHOW GRANTS FOR {}", name.quoted())).await
        {
            // Such as an account that skip_name_resolve has switched off.
            Err(error) if error.code() == Some(1141) => continue,
            lines => lines?,
        };
        all.push(Listed {
            grants: lines.iter().filter_map(|line| Grant::parse(line, &name)).collect(),
            name,
            is_role,
        });
    }
    Ok(all)
}

impl Listed {
    /// A role has no host in MariaDB, and always has one in MySQL.
    fn name_in(&self, target: &Dialect) -> AccountName {
        let host = Some(self.name.host.clone().unwrap_or("%".to_owned()));
        AccountName {
            user: self.name.user.clone(),
            host: host.filter(|_| !(self.is_role && target.is_mariadb)),
        }
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = (&AccountName, bool)> {
        self.grants.iter().flat_map(|grant| match grant {
            Grant::Roles { roles, is_grantable } => {
                roles.iter().map(|role| (role, *is_grantable)).collect()
            }
            _ => Vec::new(),
        })
    }

    pub(super) fn privileges(&self) -> impl Iterator<Item = &Privileges> {
        let all = self.grants.iter().filter_map(|grant| {
            if let Grant::Privileges(privileges) = grant { Some(privileges) } else { None }
        });
        all.filter(|privileges| !privileges.is_empty())
    }
}

impl Relocation<'_> {
    /// The grants on the one database that is copied.
    fn own_grants<'a>(&self, listed: &'a Listed) -> Vec<&'a Privileges> {
        self.source
            .databases
            .first()
            .map(|database| self.grants_on(listed, database))
            .unwrap_or_default()
    }

    /// The grants on a `database` and within it. Of several patterns that match it, the server takes the most
    /// specific.
    pub fn grants_on<'a>(
        &self,
        listed: &'a Listed,
        database: &SourceDatabase,
    ) -> Vec<&'a Privileges> {
        let database = self.source.case.fold(&database.name);
        let (on_objects, on_databases): (Vec<_>, Vec<_>) =
            listed.privileges().partition(|grant| grant.object.is_some());
        let patterns =
            on_databases.into_iter().filter_map(|grant| Some((grant, grant.database.as_deref()?)));
        let whole = patterns
            .filter(|(_, pattern)| is_database_among(pattern, database))
            .max_by_key(|(_, pattern)| (pattern.replace('\\', "") == database, pattern.find('%')));
        let on_objects =
            on_objects.into_iter().filter(|grant| grant.database.as_deref() == Some(database));
        whole.map(|(grant, _)| grant).into_iter().chain(on_objects).collect()
    }

    /// The account's grants, with the target's names for their objects. Notes those that it leaves.
    fn on_database(&self, listed: &Listed, name: &AccountName) -> Vec<Privileges> {
        let own = self.own_grants(listed);
        for grant in
            listed.privileges().filter(|grant| !own.iter().any(|own| std::ptr::eq(*own, *grant)))
        {
            self.notes.add(
                name.label(),
                if grant.database.is_none() {
                    "its global privileges are not copied"
                } else {
                    "its grants on other databases are not copied"
                },
            );
        }
        let relocated = own
            .into_iter()
            .filter_map(|grant| self.relocate(grant, self.source.databases.first()?, name));
        self.common_to_shards(relocated.collect(), name)
    }

    /// A grant on merged tables reaches the rows of all, so only what the account has on each of them stays.
    pub fn common_to_shards(
        &self,
        grants: Vec<Privileges>,
        account: &AccountName,
    ) -> Vec<Privileges> {
        let mut subjects = BTreeMap::<_, Vec<_>>::new();
        for grant in grants {
            subjects
                .entry((grant.database.clone(), grant.kind.clone(), grant.object.clone()))
                .or_default()
                .push(grant);
        }
        let common = |((database, kind, object), grants): (
            (Option<String>, String, Option<String>),
            Vec<Privileges>,
        )| {
            let name = TableName::new(&database?, object.as_deref().unwrap_or_default());
            let shards = match self
                .source
                .tables
                .iter()
                .filter(|table| kind.is_empty() && table.target == name)
                .count()
            {
                0 => self.source.databases.iter().filter(|own| own.target == name.database).count(),
                count => count,
            };
            let mut kept = grants[0].clone();
            kept.list.retain(|privilege| {
                grants.len() >= shards && grants.iter().all(|grant| grant.list.contains(privilege))
            });
            kept.is_grantable = grants.iter().all(|grant| grant.is_grantable);
            if grants
                .iter()
                .any(|grant| (&grant.list, grant.is_grantable) != (&kept.list, kept.is_grantable))
            {
                let subject = format!("{}.{}", name.database, object.as_deref().unwrap_or("*"));
                self.notes.add_loss(account.label(), format!("does not get the privileges on {subject} that it has for only some of its shards; grant them in the target if all may be reached"));
            }
            Some(kept)
        };
        subjects.into_iter().filter_map(common).collect()
    }

    /// A `grant` on that `database` or within it, with the target's names. `None` if its object is not copied.
    pub fn relocate(
        &self,
        grant: &Privileges,
        database: &SourceDatabase,
        account: &AccountName,
    ) -> Option<Privileges> {
        let object = grant
            .object
            .as_ref()
            .map(|object| self.copied_name(&TableName::new(&database.name, object), grant));
        if let (Some(old), Some(None)) = (&grant.object, &object) {
            self.notes.add(
                account.label(),
                format!("its grant on {} is left out with that object", identifier(old)),
            );
            return None;
        }
        Some(Privileges {
            database: Some(database.target.clone()),
            is_pattern: false,
            object: object.flatten(),
            ..grant.clone()
        })
    }

    /// Without the privileges that only MariaDB has, unless the target is one.
    fn for_target(&self, mut grants: Vec<Privileges>) -> Vec<Privileges> {
        for grant in grants.iter_mut().filter(|_| !self.target.dialect.is_mariadb) {
            grant.list.retain(|privilege| !MARIADB_PRIVILEGES.contains(&privilege.as_str()));
        }
        grants.retain(|grant| !grant.list.is_empty());
        grants
    }

    fn copied_name(&self, name: &TableName, grant: &Privileges) -> Option<String> {
        let table =
            self.source.tables.iter().find(|table| grant.kind.is_empty() && table.source == *name);
        let objects = self.source.objects.iter().map(|found| (&found.database, &found.object.name));
        let mut others = objects.chain(
            self.source.sequences.iter().map(|sequence| (&sequence.databases[0], &sequence.name)),
        );
        let other = others.find(|(database, own)| {
            **database == name.database && own.to_lowercase() == name.table.to_lowercase()
        });
        table.map(|table| &table.target.table).or(other.map(|(_, own)| own)).cloned()
    }
}
