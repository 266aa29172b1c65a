//! The survey of a followed pair. The caller keeps other writers out.

use datax_database::guard::Writes;
use datax_database::{Databases, Locking, Survey};
use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql_schema::Notes;
use datax_verify::{Verdict, leave_out_unreadable, report_redo_log};

pub const FOLLOWING: Writes = Writes { undone: "copied to", ..Writes::REPAIR };

/// Fails if the guard refuses the `writes`, or a table cannot be read. Also gives what is left out.
pub async fn for_writing(
    databases: &Databases,
    options: &RunOptions,
    writes: Writes,
) -> Result<(Survey, Vec<String>)> {
    let (survey, left_out) = take(databases, options, writes, None).await?;
    survey.require_readable().map(|()| (survey, left_out))
}

/// Goes on past a table that cannot be read, as DDL may have just taken it away.
pub async fn for_resync(databases: &Databases, options: &RunOptions) -> Result<Survey> {
    Ok(take(databases, options, FOLLOWING, None).await?.0)
}

/// Leaves out the tables that cannot be read, and tells the `verdict`.
pub async fn for_comparing(
    databases: &Databases,
    options: &RunOptions,
    verdict: &mut Verdict,
) -> Result<Survey> {
    let (mut survey, left_out) = take(databases, options, FOLLOWING, Some(verdict)).await?;
    verdict.not_compared = left_out;
    leave_out_unreadable(&mut survey, verdict);
    Ok(survey)
}

async fn take(
    databases: &Databases,
    options: &RunOptions,
    writes: Writes,
    verdict: Option<&mut Verdict>,
) -> Result<(Survey, Vec<String>)> {
    let (left_out, unheard) = (Notes::default(), Notes::default());
    let (mut survey, mut conns) =
        Survey::take(databases, options, Locking::None, [&left_out, &unheard]).await?;
    survey.require_target(databases)?;
    survey.ask_guard(&mut conns, databases, writes).await?;
    let [source, mut target] = conns;
    if let Some(verdict) = verdict {
        report_redo_log(&mut target, verdict).await?;
    }
    futures_util::join!(source.close(), target.close());
    survey.translate_objects(&unheard);
    Ok((survey, left_out.lines()))
}
