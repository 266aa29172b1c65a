//! How a command finds a followed target, and takes it over.

use std::cell::RefCell;

use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;

use crate::apply::Replay;
use crate::lag::Progress;
use crate::owner::{Owner, Role};
use crate::resync::drop_triggers;
use crate::source::SourceServer;
use crate::state::{Phase, Record};
use crate::survey::{self, FOLLOWING};

/// The target's record, and whether a follower is running.
pub async fn look(databases: &Databases) -> Result<Option<(Record, bool)>> {
    let target = &databases.target;
    let mut conn = Connection::connect(&target.endpoint.without_database()).await?;
    let looking = async {
        Ok(Record::read(&mut conn, &target.database)
            .await?
            .zip(Some(Role::Follower.is_present(&mut conn, target).await?)))
    };
    let found = looking.await.map_err(|error: Error| error.at(target.endpoint.place()));
    conn.close().await;
    found
}

pub fn not_followed(databases: &Databases) -> Error {
    Error::fatal(format_args!(
        "{} is not followed; check the URLs, or start datax-rs copy with --follow",
        databases.target.endpoint
    ))
}

pub fn is_cut_over(databases: &Databases, flag: &str) -> Error {
    Error::fatal(format_args!(
        "{flag}: {} has been cut over, and this would undo its newer writes; add --restart to make it equal to the source all the same",
        databases.target.endpoint
    ))
}

/// The caller holds the lock of its `role`.
pub async fn take_over<'a>(
    databases: &Databases,
    options: &'a RunOptions,
    role: Role,
    progress: &'a RefCell<Progress>,
) -> Result<Replay<'a>> {
    let mut owned = Owner::take_over(&databases.target, role)
        .await
        .map_err(|error| error.at(databases.target.endpoint.place()))?;
    owned.1.state.rules.load_key()?;
    let server = SourceServer::connect(&databases.source.endpoint).await?;
    let mut replay = Replay::new(databases, options, server, owned, progress);
    if replay.record.phase != Phase::CutOver {
        replay.server.check(&replay.record).await?;
    }
    if replay.record.phase == Phase::CuttingOver {
        undo_cutover(&mut replay).await?;
    }
    Ok(replay)
}

pub async fn undo_cutover(replay: &mut Replay<'_>) -> Result<()> {
    let (survey, _) = survey::for_writing(&replay.databases, replay.options, FOLLOWING).await?;
    drop_triggers(&survey, &replay.databases.target).await?;
    survey.close().await;
    replay.record.phase = Phase::Following;
    replay.commit("").await
}
