//! The job container: DataX's lifecycle, in steps that can be called separately.

use std::sync::Arc;

use crossbeam_channel::Sender;
use datax_job::{ChannelSource, Diagnostics, Settings};
use futures_util::future::{OptionFuture, join, join_all};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::data::{Counters, TaskProgress};
use crate::plan::{Plan, Recovery, Sharing, Task, TaskGroup};
use crate::plugin::{CheckLevel, Reader, Writer};
use crate::run::{Channel, error_limit, run_group};
use crate::{
    Backoff, Error, Event, Intent, Ledger, RecordedRun, Result, Run, RunOptions, Share,
    Transformers,
};

/// What a run starts from.
pub struct Start {
    pub plan: Plan,
    /// By task.
    pub progress_by_task: Vec<TaskProgress>,
    /// More than the plan's, where other workers have some.
    pub job_channels: usize,
}

pub struct JobContainer {
    settings: Settings,
    run_options: RunOptions,
    reader: Box<dyn Reader>,
    transformers: Arc<Transformers>,
    writer: Box<dyn Writer>,
}

/// Checks whichever sides a job has, so that a fault in one does not hide those of the other.
pub async fn check_plugins(
    reader: Option<&mut (dyn Reader + 'static)>,
    transformers: &Transformers,
    mut writer: Option<&mut (dyn Writer + 'static)>,
    level: CheckLevel,
    problems: &Diagnostics,
) {
    // The sides are checked at once, but the reader's problems are listed first.
    let of_writer = Diagnostics::default();
    let reading = OptionFuture::from(reader.map(|reader| reader.check(level, problems)));
    let writing = writer.as_mut().map(|writer| writer.check(level, &of_writer));
    let mut sources = join(reading, OptionFuture::from(writing)).await.0.unwrap_or_default();
    for source in &mut sources {
        transformers.check(source, problems);
    }
    problems.append(&of_writer);
    if let Some(writer) = writer {
        writer.check_fit(&sources, problems);
    }
}

impl JobContainer {
    pub fn new(
        settings: Settings,
        run_options: RunOptions,
        reader: Box<dyn Reader>,
        transformers: Transformers,
        writer: Box<dyn Writer>,
    ) -> Self {
        Self { settings, run_options, reader, transformers: Arc::new(transformers), writer }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn run_options(&self) -> &RunOptions {
        &self.run_options
    }

    pub fn ledger(&self) -> Option<Arc<dyn Ledger>> {
        self.writer.ledger()
    }

    pub fn reader_name(&self) -> &'static str {
        self.reader.name()
    }

    pub fn writer_name(&self) -> &'static str {
        self.writer.name()
    }

    pub fn has_transformers(&self) -> bool {
        !self.transformers.is_empty()
    }

    /// Checks both sides, changing nothing.
    pub async fn check(&mut self, level: CheckLevel, problems: &Diagnostics) {
        check_plugins(
            Some(self.reader.as_mut()),
            &self.transformers,
            Some(self.writer.as_mut()),
            level,
            problems,
        )
        .await;
    }

    /// Splits the job and assigns its tasks, changing nothing.
    pub async fn plan(&mut self) -> Result<Plan> {
        let mut plan = self.plan_without_extra_writers().await?;
        if plan.idle_channels() > 0 {
            let writers: Vec<_> = plan.tasks.iter().map(|task| task.writer.clone()).collect();
            for (task, sharing) in plan.tasks.iter_mut().zip(self.writer.sharing(&writers).await?) {
                task.sharing = sharing;
            }
        }
        let is_keyless = |task: &&mut Task| task.reader.recovery != Recovery::FromPosition;
        for task in plan.tasks.iter_mut().filter(is_keyless).filter(|_| self.run_options.resume) {
            task.sharing =
                Sharing::refused("--resume writes a task without a key in one transaction");
        }
        plan.lend_idle_channels();
        Ok(plan)
    }

    /// Asks the target nothing, so it need not exist yet.
    pub async fn plan_without_extra_writers(&mut self) -> Result<Plan> {
        let readers = self.reader.split(self.settings.channels).await?;
        let writers = self.writer.split(&readers).await?;
        if writers.len() != readers.len() {
            return Err(Error::fatal(
                "the reader and the writer split into different numbers of tasks",
            ));
        }
        let task = |(id, (reader, writer))| Task {
            id,
            reader,
            writer,
            extra_writers: 0,
            sharing: Sharing::default(),
        };
        let tasks = readers.into_iter().zip(writers).enumerate().map(task).collect();
        Ok(Plan::new(tasks, self.settings.channels, self.settings.channels_per_group))
    }

    /// Takes the job's ledger over, if it keeps one, and returns the run to be continued.
    pub async fn take_over_ledger(&self, restart: bool) -> Result<Option<RecordedRun>> {
        let Some(ledger) = self.ledger() else { return Ok(None) };
        ledger.take_over(if restart { Intent::Abandon } else { Intent::Continue }).await?;
        if restart {
            // A ledger that cannot be read can still be abandoned.
            if let Ok(Some(run)) = ledger.read().await {
                run.warn_of_abandonment();
            }
            return Ok(None);
        }
        let Some(run) = ledger.read().await? else { return Ok(None) };
        run.admit(ledger.as_ref(), self.reader.as_ref(), &self.run_options).await?;
        Ok(Some(run))
    }

    /// Runs preSql and plans, unless an `earlier` run has done both.
    pub async fn prepare(&mut self, earlier: Option<RecordedRun>) -> Result<Start> {
        let is_new = earlier.is_none();
        let start = match earlier {
            Some(run) => self.start_from(run),
            None => self.start_anew().await?,
        };
        self.log_plan(&start.plan);
        if start.progress_by_task.iter().any(|task| !task.is_complete) {
            self.take_snapshot(&start.plan).await?;
        }
        if let Some(ledger) = self.ledger().filter(|_| is_new) {
            ledger.begin(&start.plan).await?;
        }
        Ok(start)
    }

    /// Under `--snapshot`, fixes the instant that the plan's tasks read.
    pub async fn take_snapshot(&mut self, plan: &Plan) -> Result<()> {
        if !self.run_options.snapshot {
            return Ok(());
        }
        let task_configs: Vec<_> = plan.tasks.iter().map(|task| &task.reader).collect();
        self.reader
            .take_snapshot(&task_configs, plan.channels().min(plan.concurrent_channels()))
            .await
    }

    /// Fails as in doubt unless the ledger, if any, has every commit that the run counted.
    pub async fn confirm(&self, progress_by_task: &[TaskProgress]) -> Result<()> {
        let Some(ledger) = self.ledger() else { return Ok(()) };
        match ledger.read().await? {
            Some(recorded) if recorded.progress_by_task == progress_by_task => Ok(()),
            _ => Err(Error::in_doubt("the target has lost commits that it had confirmed")),
        }
    }

    /// After a `doubt`, what the target really holds. Without a ledger nobody can say.
    pub async fn rewind(&self, doubt: Error) -> Result<Start> {
        let Some(ledger) = self.ledger() else { return Err(doubt) };
        warn!(target: "JobContainer", "Rewinding to the ledger: {doubt}");
        ledger.take_over(Intent::Continue).await?;
        let run = ledger.read().await?.ok_or_else(|| {
            Error::fatal(format_args!(
                "{doubt}, and the job's ledger is gone: another run has finished the job, or the \
                 target has lost it; check the target before running the job again"
            ))
        })?;
        Ok(self.start_from(run))
    }

    async fn start_anew(&mut self) -> Result<Start> {
        if let Some(ledger) = self.ledger() {
            ledger.erase().await?;
        }
        self.writer.prepare().await?;
        let mut backoff = Backoff::new(self.run_options.retry_window);
        loop {
            match self.plan().await {
                Ok(plan) => {
                    let progress_by_task = vec![TaskProgress::default(); plan.tasks.len()];
                    return Ok(Start { job_channels: plan.channels(), plan, progress_by_task });
                }
                Err(error) => backoff.retry(error, "Splitting again").await?,
            }
        }
    }

    pub fn start_from(&self, mut run: RecordedRun) -> Start {
        let wanted_channels = self.settings.channels;
        if let Some(Share { group, job_channels }) = run.share {
            let plan = Plan { wanted_channels, tasks: run.tasks, groups: vec![group] };
            return Start { plan, progress_by_task: run.progress_by_task, job_channels };
        }
        // The job's settings may have changed since.
        if run.tasks.iter().map(|task| 1 + task.extra_writers).sum::<usize>() > wanted_channels {
            run.tasks.iter_mut().for_each(|task| task.extra_writers = 0);
        }
        let plan = Plan::new(run.tasks, wanted_channels, self.settings.channels_per_group);
        Start { job_channels: plan.channels(), plan, progress_by_task: run.progress_by_task }
    }

    fn log_plan(&self, plan: &Plan) {
        self.log_channel_source();
        let tasks = plan.tasks.len();
        info!(target: "JobContainer", "DataX Reader.Job [{}] splits to [{tasks}] tasks.", self.reader.name());
        info!(target: "JobContainer", "DataX Writer.Job [{}] splits to [{tasks}] tasks.", self.writer.name());
        info!(target: "JobContainer", "Scheduler starts [{}] taskGroups.", plan.groups.len());
        match plan.assigned_tasks().iter().map(|(task, _)| task.extra_writers).sum() {
            0usize => {}
            extra => {
                info!(target: "JobContainer", "[{extra}] spare channels serve as extra writers.")
            }
        }
    }

    /// The state that the groups of one run share. Cancelling `stop` ends the run.
    pub fn new_run(
        &self,
        start: Start,
        events: Sender<Event>,
        stop: &CancellationToken,
    ) -> Arc<Run> {
        Arc::new(Run::new(
            start,
            &self.settings,
            &self.run_options,
            &self.transformers,
            (self.reader.as_ref(), self.writer.as_ref()),
            events,
            stop,
        ))
    }

    /// Runs one group to its end. A failure is kept in `run`, and cancels the other groups.
    pub async fn run_group(&self, run: &Arc<Run>, group: &TaskGroup) {
        let extra_writers =
            group.tasks.iter().map(|&task| run.plan().tasks[task].extra_writers).max().unwrap_or(0);
        let Some(admission) = run.admit(group, extra_writers).await else { return };
        let extra = || (0..extra_writers).map(|_| self.writer.session()).collect();
        let channel = |number| {
            Channel::new(run, number, self.reader.session(), self.writer.session(), extra())
        };
        run_group(run, group, (0..admission.channels).map(channel).collect()).await;
    }

    pub async fn run_all_groups(&self, run: &Arc<Run>) {
        join_all(run.plan().groups.iter().map(|group| self.run_group(run, group))).await;
    }

    /// Tells the run's reporter about how many rows each task has.
    pub async fn estimate(&self, run: &Run) {
        let task_configs: Vec<_> =
            run.plan().assigned_tasks().iter().map(|(task, _)| &task.reader).collect();
        run.report(Event::Estimated { rows: self.reader.estimate(&task_configs).await });
    }

    pub fn writers_advice(&self) -> Option<&'static str> {
        self.writer.advice()
    }

    /// Applies errorLimit to the job's totals, then runs postSql.
    pub async fn finish(&mut self, totals: &Counters) -> Result<()> {
        // An open snapshot would block a postSql that alters the source.
        self.reader.release_snapshot().await;
        error_limit::check_at_end(self.settings.error_limit, totals)?;
        self.writer.finish().await
    }

    fn log_channel_source(&self) {
        let ChannelSource::Rate(rate) = self.settings.channel_source else {
            info!(target: "JobContainer", "Job set Channel-Number to {} channels.", self.settings.channels);
            return;
        };
        if let Some(bytes) = rate.bytes {
            info!(target: "JobContainer", "Job set Max-Byte-Speed to {bytes} bytes.");
        }
        if let Some(records) = rate.records {
            info!(target: "JobContainer", "Job set Max-Record-Speed to {records} records.");
        }
    }
}
