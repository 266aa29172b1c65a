//! `--users` between whole servers: every account but the servers' own, with its global grants too.

use datax_database::is_system_database;
use datax_mysql_client::is_database_among;

use super::grant::{AccountName, Grant, Privileges};
use super::survey::{Listed, Relocation};

/// The accounts and roles with which a package or a provider manages its server.
const PROVIDERS: [&str; 16] = [
    "debian-sys-maint",
    "healthcheck",
    "rdsadmin",
    "rdsrepladmin",
    "rdsrepladmin_priv_checks_user",
    "rdsproxyadmin",
    "rds_superuser_role",
    "azure_superuser",
    "aliyun_root",
    "aurora",
    "doadmin",
    "ociadmin",
    "ocirpl",
    "oracle-cloud-agent",
    "tencentroot",
    "mysql_innodb_cluster_metadata",
];
const PROVIDER_PREFIXES: [&str; 4] =
    ["cloudsql", "AWS_", "mysql_innodb_cluster_", "mysql_innodb_rs_"];

impl AccountName {
    /// Whether the server's installer or provider has made it.
    pub(super) fn is_system(&self) -> bool {
        let is_local = self
            .host
            .as_deref()
            .is_some_and(|host| ["localhost", "127.0.0.1", "::1"].contains(&host));
        let user = self.user.as_str();
        is_local && ["root", "mysql"].contains(&user)
            || PROVIDERS.contains(&user)
            || PROVIDER_PREFIXES.iter().any(|prefix| user.starts_with(prefix))
    }
}

impl Relocation<'_> {
    /// The account's grants, with the target's names for their objects. Notes those that it leaves.
    pub(super) fn on_server(&self, listed: &Listed, name: &AccountName) -> Vec<Privileges> {
        let (mut kept, mut relocated) = (Vec::new(), Vec::new());
        for grant in listed.privileges() {
            match &grant.database {
                None => kept.extend(self.global(grant, listed, name)),
                Some(pattern) if self.stays(grant, pattern) => kept.push(grant.clone()),
                Some(pattern) if grant.object.is_none() && pattern.contains('%') => {
                    self.notes.add(name.label(), format!("its grant on {pattern} would cover a renamed database, so it gets one on each database that this covers in the source"));
                }
                Some(pattern)
                    if !self.source.databases.iter().any(|database| {
                        is_database_among(pattern, self.source.case.fold(&database.name))
                    }) =>
                {
                    self.notes.add(
                        name.label(),
                        "its grants on databases that are not copied are left out",
                    );
                }
                Some(_) => {}
            }
        }
        for database in &self.source.databases {
            let is_there = |grant: &&Privileges| {
                database.name == database.target
                    && grant.database.as_ref().is_some_and(|pattern| self.stays(grant, pattern))
            };
            let own = self.grants_on(listed, database).into_iter().filter(|grant| !is_there(grant));
            relocated.extend(own.filter_map(|grant| self.relocate(grant, database, name)));
        }
        [kept, self.common_to_shards(relocated, name)].concat()
    }

    /// Whether a grant means the same in the target as it stands. A pattern may cover databases that come later.
    fn stays(&self, grant: &Privileges, pattern: &str) -> bool {
        let plain = pattern.replace('\\', "");
        let covers_new_name = self.source.databases.iter().any(|database| {
            database.name != database.target && is_database_among(pattern, &database.target)
        });
        let is_chosen = pattern.contains('%') || self.map.target_database(&plain) == Some(&plain);
        is_system_database(&plain) || grant.object.is_none() && is_chosen && !covers_new_name
    }

    /// Without its exceptions, a privilege would reach further in the target than in the source.
    fn global(
        &self,
        grant: &Privileges,
        listed: &Listed,
        name: &AccountName,
    ) -> Option<Privileges> {
        if grant.list == ["PROXY"] {
            self.notes
                .add_loss(name.label(), "its PROXY grant is not copied; grant that in the target");
            return None;
        }
        let is_revoked = |privilege: &String| {
            listed
                .grants
                .iter()
                .any(|grant| matches!(grant, Grant::Revoked(list) if list.contains(privilege)))
        };
        let (revoked, list): (Vec<_>, Vec<_>) = grant.list.iter().cloned().partition(is_revoked);
        if !revoked.is_empty() {
            let remark = format!(
                "does not get {} ON *.*, which the source revokes for some databases; grant and revoke that in the target",
                revoked.join(", ")
            );
            self.notes.add_loss(name.label(), remark);
        }
        Some(Privileges { list, ..grant.clone() })
    }
}
