//! What a copy has left out or changed, kept for its end.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql_client::{Connection, DbResult};

/// Deprecated syntax and charsets, duplicate indexes, and "exists already" change nothing.
const HARMLESS: [u16; 10] = [1007, 1050, 1287, 1681, 1831, 3719, 3778, 3720, 6124, 4095];

#[derive(Default)]
pub struct Notes(Mutex<Vec<Note>>);

/// A remark with all its subjects, so that 500 like tables make one line.
struct Note {
    remark: String,
    subjects: Vec<String>,
    is_loss: bool,
}

/// The notes as lines.
#[derive(Clone, Default)]
pub struct Remarks {
    /// What the source has and the target lacks.
    pub lost: Vec<String>,
    /// How many things those lines name.
    pub losses: usize,
    /// What has arrived in another form, or was left out as asked.
    pub adapted: Vec<String>,
}

impl Notes {
    pub fn add(&self, subject: impl Into<String>, remark: impl Into<String>) {
        self.insert(subject.into(), remark.into(), false);
    }

    pub fn add_loss(&self, subject: impl Into<String>, remark: impl Into<String>) {
        self.insert(subject.into(), remark.into(), true);
    }

    pub fn add_as(&self, is_loss: bool, subject: impl Into<String>, remark: String) {
        self.insert(subject.into(), remark, is_loss);
    }

    pub fn lines(&self) -> Vec<String> {
        self.notes().iter().map(Note::line).collect()
    }

    pub fn remarks(&self) -> Remarks {
        let notes = self.notes();
        let (lost, adapted): (Vec<_>, Vec<_>) = notes.iter().partition(|note| note.is_loss);
        Remarks {
            losses: lost.iter().flat_map(|note| &note.subjects).collect::<HashSet<_>>().len(),
            lost: lost.into_iter().map(Note::line).collect(),
            adapted: adapted.into_iter().map(Note::line).collect(),
        }
    }

    fn insert(&self, subject: String, remark: String, is_loss: bool) {
        let mut notes = self.notes();
        match notes.iter_mut().find(|known| known.remark == remark) {
            Some(known) if known.subjects.contains(&subject) => {}
            Some(known) => known.subjects.push(subject),
            None => notes.push(Note { remark, subjects: vec![subject], is_loss }),
        }
    }

    /// Notes what the server said of the last statement.
    pub(crate) async fn add_warnings(&self, conn: &mut Connection, subject: &str) -> DbResult<()> {
        self.add_all(subject, conn.warning_list().await?);
        Ok(())
    }

    pub fn add_all(&self, subject: &str, warnings: Vec<(u16, String)>) {
        for (code, message) in warnings.iter().filter(|(code, _)| !HARMLESS.contains(code)) {
            self.add(subject, format!("the target warns: {message} (MySQL code {code})"));
        }
    }

    fn notes(&self) -> MutexGuard<'_, Vec<Note>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Note {
    fn line(&self) -> String {
        // A name from a server must not steer the terminal.
        format!("{}: {}", self.subjects.join(", "), self.remark).replace(char::is_control, " ")
    }
}
