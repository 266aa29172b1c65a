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
        let mut grants = Vec::new();
        for grant in listed.privileges() {
            let Some(pattern) = &grant.database else {
                grants.extend(self.global(grant, listed, name));
                continue;
            };
            let (plain, is_whole) = (pattern.replace('\\', ""), grant.object.is_none());
            let is_exact = |database: &str| {
                self.source.case.fold(database) == if is_whole { &plain } else { pattern }
            };
            let own = self.source.databases.iter().find(|database| is_exact(&database.name));
            // A pattern stays as it is, and may cover databases that come later.
            let is_kept = is_system_database(&plain)
                || is_whole
                    && (pattern.contains('%') || self.map.target_database(&plain) == Some(&plain));
            if is_kept {
                grants.push(grant.clone());
            } else if own.is_none() {
                self.notes
                    .add(name.label(), "its grants on databases that are not copied are left out");
            }
            let has_own_grant = |database: &str| {
                listed.privileges().any(|other| {
                    other.object.is_none()
                        && other
                            .database
                            .as_ref()
                            .is_some_and(|it| it.replace('\\', "") == database)
                })
            };
            let covered = self.source.databases.iter().filter(|database| {
                is_whole
                    && database.name != database.target
                    && is_database_among(pattern, &database.name)
                    && !has_own_grant(&database.name)
            });
            grants.extend(
                own.filter(|_| !is_kept)
                    .into_iter()
                    .chain(covered)
                    .filter_map(|database| self.relocate(grant, database, name)),
            );
        }
        grants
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
