//! Errors that stop an operation. A row's own fault is not one: it makes a dirty record.

use std::fmt::Display;

use datax_job::{Diagnostics, Severity};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The job must stop.
    Fatal,
    /// Nothing was kept, and the same operation may succeed if tried again.
    Transient,
    /// This process must stop, but a later one may succeed.
    GivenUp,
    /// The target may hold other rows than were counted. Only a ledger can tell.
    InDoubt,
    /// Another failure, or a signal, stopped the job.
    Cancelled,
}

/// A reason for failing that some caller treats in its own way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// More records are dirty than the job allows.
    DirtyRecords,
    /// Rows were read at instants that disagree, so continuing the run would fail again.
    SeveralInstants,
    /// Another run holds the target's tables, or its ledger.
    TargetBusy,
    /// The target has another row with the same unique value.
    DuplicateKey,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: Option<Cause>,
    pub message: String,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, cause: None, message: message.to_string() }
    }

    pub fn fatal(message: impl Display) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub fn given_up(message: impl Display) -> Self {
        Self::new(ErrorKind::GivenUp, message)
    }

    pub fn in_doubt(message: impl Display) -> Self {
        Self::new(ErrorKind::InDoubt, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the job was stopped")
    }

    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Whether running the same command again, with a ledger, may succeed.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::GivenUp | ErrorKind::InDoubt)
    }

    /// For an operation that has been tried for long enough.
    pub fn without_retry(self) -> Self {
        if self.kind == ErrorKind::Transient {
            Self { kind: ErrorKind::GivenUp, ..self }
        } else {
            self
        }
    }

    /// Lists an error that a check has met.
    pub fn add_to(&self, problems: &Diagnostics) {
        if self.is_retryable() {
            problems.note_outage();
        }
        if self.kind == ErrorKind::Transient {
            problems.note_cut(&self.message);
        }
        problems.error("", self);
    }

    /// Logs the warnings among the `problems`, and fails with the errors.
    pub fn of_problems(problems: &Diagnostics) -> Result<()> {
        let mut errors = Vec::new();
        for problem in problems.take() {
            match problem.severity {
                Severity::Error => errors.push(problem.to_string()),
                Severity::Warning => tracing::warn!(target: "Engine", "{problem}"),
                Severity::Advice => tracing::debug!(target: "Engine", "{problem}"),
            }
        }
        match errors.join("\n") {
            errors if errors.is_empty() => Ok(()),
            errors if problems.has_outage() => Err(Error::given_up(errors)),
            errors => Err(Error::fatal(errors)),
        }
    }

    /// Puts the place or the step before the cause.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}
