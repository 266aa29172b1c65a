//! A task group starts its tasks in assignment order as its channels become free.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::channel::Channel;
use super::state::Run;
use crate::api::TaskGroup;
use crate::error::{Error, ErrorKind};
use crate::events::Event;

#[derive(Clone, Copy)]
struct Attempt {
    task: usize,
    number: u64,
}

pub async fn run_group(run: &Arc<Run>, group: &TaskGroup, mut idle: Vec<Channel>) {
    run.report(Event::GroupStarted {
        group: group.id,
        channels: group.channels,
        tasks: group.tasks.len(),
    });
    let (enqueue, waiting) = crossbeam_channel::unbounded();
    let enqueue = |attempt| _ = enqueue.send(attempt);
    group.tasks.iter().for_each(|&task| enqueue(Attempt { task, number: 1 }));

    let mut running = JoinSet::new();
    loop {
        while !idle.is_empty()
            && !run.cancel.is_cancelled()
            && let Ok(attempt) = waiting.try_recv()
        {
            let channel = idle.remove(0);
            run.report(Event::TaskStarted {
                group: group.id,
                channel: channel.number,
                task: attempt.task,
                attempt: attempt.number,
            });
            running.spawn(run_attempt(Arc::clone(run), group.id, channel, attempt));
        }
        match running.join_next().await {
            Some(Ok((channel, again))) => {
                idle.push(channel);
                again.map(enqueue);
            }
            Some(Err(panic)) => run.fail(Error::fatal(panic).at("internal error")),
            None => break,
        }
    }
    join_all(idle.iter_mut().map(Channel::close)).await;
    if !run.cancel.is_cancelled() {
        run.report(Event::GroupFinished { group: group.id });
    }
}

/// Gives the channel back, with the task's next attempt if it is to have one.
async fn run_attempt(
    run: Arc<Run>,
    group: usize,
    mut channel: Channel,
    Attempt { task, number }: Attempt,
) -> (Channel, Option<Attempt>) {
    let started = Instant::now();
    let Err(error) = channel.run_task(group, task).await else {
        run.report(Event::TaskFinished { group, task, took: started.elapsed() });
        return (channel, None);
    };
    let retry = run.settings.task_retry;
    let may_fail_over = run.supports_fail_over
        && number < retry.attempts
        && error.kind != ErrorKind::InDoubt
        && !run.cancel.is_cancelled();
    if !may_fail_over || !channel.can_fail_over(task).await {
        run.fail(error.at(format_args!("task {task}")));
        channel.close().await;
        return (channel, None);
    }
    run.restart_task(group, task, error);
    channel.close().await;
    run.cancel.run_until_cancelled(tokio::time::sleep(retry.pause)).await;
    (channel, Some(Attempt { task, number: number + 1 }))
}
