//! How a write on the target server can arrive at the source server.

use super::filters::Filters;
use super::replication::{self, Replication};
use super::server_facts::ServerFacts;
use crate::connection::Connection;
use crate::error::{DbResult, unless_refused};
use crate::identity::Identity;
use crate::sql::{TableName, utf8_literal};

pub const OTHER_TARGET: &str = "name another target";

pub enum Route {
    None,
    /// The source may be a replica of the target, but its login may not look.
    Unknown,
    SameServer,
    /// Both servers hold the same data, for this reason.
    Cluster(&'static str),
    /// A route by replication, with the filters of each channel on it.
    Replica(Vec<Filters>),
}

impl Route {
    pub async fn find(source: &mut Connection, target: &mut Connection) -> DbResult<Self> {
        if is_same_server(source, target).await? {
            return Ok(Self::SameServer);
        }
        let (from, to) =
            futures_util::try_join!(ServerFacts::fetch(source), ServerFacts::fetch(target))?;
        let share = |name| !from.get(name).is_empty() && from.get(name) == to.get(name);
        if share("wsrep_cluster_state_uuid") && from.is_on("wsrep_on") && to.is_on("wsrep_on") {
            return Ok(Self::Cluster("both are nodes of one Galera cluster"));
        } else if share("group_replication_group_name")
            && is_in_group(source, to.get("server_uuid")).await?
        {
            return Ok(Self::Cluster("both are members of one replication group"));
        } else if share("server_uuid") && from.is_on("innodb_read_only") {
            return Ok(Self::Cluster("the source is a reader of the target's storage"));
        }
        Ok(match replication::inspect(source, &from, target, &to).await? {
            Replication::Follows(filters) => Self::Replica(filters),
            Replication::Independent => Self::None,
            Replication::Unknown => Self::Unknown,
        })
    }

    /// Whether what this session of the target writes now takes the route.
    pub async fn is_followed_by(&self, target: &mut Connection) -> DbResult<bool> {
        match self {
            Self::Replica(_) => target.row("SELECT @@sql_log_bin").await,
            _ => Ok(true),
        }
    }

    /// The source's tables that a write to the target's `table` arrives at.
    pub fn carry(&self, table: &TableName) -> Vec<TableName> {
        match self {
            Self::None | Self::Unknown => Vec::new(),
            Self::SameServer | Self::Cluster(_) => vec![table.clone()],
            Self::Replica(channels) => {
                channels.iter().filter_map(|filters| filters.apply(table)).collect()
            }
        }
    }

    /// The cause and the remedy.
    pub fn explain(&self) -> (String, &'static str) {
        match self {
            Self::Replica(_) => (
                "the source is a replica of the target".to_owned(),
                "name another target, or detach the replica first with STOP REPLICA and RESET REPLICA ALL",
            ),
            Self::Cluster(reason) => ((*reason).to_owned(), OTHER_TARGET),
            _ => ("they are the same rows on one server".to_owned(), OTHER_TARGET),
        }
    }
}

/// However the URLs are spelt, a lock taken through one shows through the other.
async fn is_same_server(source: &mut Connection, target: &mut Connection) -> DbResult<bool> {
    let lock = format!("'datax-rs:{:032x}'", fastrand::u128(..));
    if unless_refused(source.row(&format!("SELECT GET_LOCK({lock}, 0)")).await)? == Some(Some(true))
        && let Some(is_seen) =
            unless_refused(target.row(&format!("SELECT IS_USED_LOCK({lock}) IS NOT NULL")).await)?
    {
        return Ok(is_seen);
    }
    let (source, target) = (Identity::fetch(source).await?, Identity::fetch(target).await?);
    Ok(source.zip(target).is_some_and(|(source, target)| source.name == target.name))
}

/// A server that has left its group keeps the group's name. Without the right to look, the name counts.
async fn is_in_group(source: &mut Connection, target_uuid: &str) -> DbResult<bool> {
    let query = format!(
        "SELECT COUNT(*) > 0 FROM performance_schema.replication_group_members WHERE MEMBER_ID = CONVERT({} USING ascii)",
        utf8_literal(target_uuid)
    );
    Ok(unless_refused(source.row(&query).await)?.unwrap_or(true))
}
