//! Problems found in a job, collected so that one pass can report them all.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A problem worth knowing when checking a job, but not at every run.
    Advice,
    /// The job runs, but perhaps not as its author meant.
    Warning,
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// A key's path, or a line and column.
    pub place: String,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.place.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.place, self.message)
        }
    }
}

/// One fault repeated over thousands of tables must not bury the others.
const MAX_PER_SEVERITY: usize = 100;

#[derive(Debug, Default)]
pub struct Diagnostics {
    list: Mutex<Vec<Diagnostic>>,
    /// How many problems of each severity the list holds.
    counts: [AtomicUsize; 3],
    has_outage: AtomicBool,
    cut: OnceLock<String>,
}

impl Diagnostics {
    pub fn error(&self, place: impl Into<String>, message: impl fmt::Display) {
        self.add(Severity::Error, place, message);
    }

    pub fn warn(&self, place: impl Into<String>, message: impl fmt::Display) {
        self.add(Severity::Warning, place, message);
    }

    pub fn advise(&self, place: impl Into<String>, message: impl fmt::Display) {
        self.add(Severity::Advice, place, message);
    }

    pub fn has_errors(&self) -> bool {
        self.counts[Severity::Error as usize].load(Ordering::Relaxed) > 0
    }

    /// Whether further problems of this severity are dropped.
    pub fn is_full(&self, severity: Severity) -> bool {
        self.counts[severity as usize].load(Ordering::Relaxed) >= MAX_PER_SEVERITY
    }

    /// Notes that an error was no fault of the job's: a server could not be reached.
    pub fn note_outage(&self) {
        self.has_outage.store(true, Ordering::Relaxed);
    }

    pub fn has_outage(&self) -> bool {
        self.has_outage.load(Ordering::Relaxed)
    }

    /// Notes that a server was reached and then lost, so the check is worth repeating.
    pub fn note_cut(&self, cause: &str) {
        self.cut.get_or_init(|| cause.to_owned());
    }

    pub fn cut(&self) -> Option<&str> {
        self.cut.get().map(String::as_str)
    }

    pub fn append(&self, other: &Self) {
        other.cut().inspect(|cause| self.note_cut(cause));
        self.has_outage.fetch_or(other.has_outage(), Ordering::Relaxed);
        for problem in other.take() {
            self.add(problem.severity, problem.place, problem.message);
        }
    }

    pub fn take(&self) -> Vec<Diagnostic> {
        let mut list = self.list();
        self.counts.iter().for_each(|count| count.store(0, Ordering::Relaxed));
        std::mem::take(&mut list)
    }

    pub fn add(&self, severity: Severity, place: impl Into<String>, message: impl fmt::Display) {
        if self.is_full(severity) {
            return;
        }
        let diagnostic = Diagnostic { severity, place: place.into(), message: message.to_string() };
        let mut list = self.list();
        if !list.contains(&diagnostic) {
            self.counts[severity as usize].fetch_add(1, Ordering::Relaxed);
            list.push(diagnostic);
        }
    }

    fn list(&self) -> MutexGuard<'_, Vec<Diagnostic>> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
