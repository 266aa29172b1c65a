//! What a copy has left out or changed, kept for its end.

use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql_client::{Connection, DbResult};

/// Deprecated syntax and charsets, duplicate indexes, and "exists already" change nothing.
const HARMLESS: [u16; 10] = [1007, 1050, 1287, 1681, 1831, 3719, 3778, 3720, 6124, 4095];

/// Each remark with its subjects, so that 500 like tables make one line.
#[derive(Default)]
pub struct Notes(Mutex<Vec<(String, Vec<String>)>>);

impl Notes {
    pub fn add(&self, subject: impl Into<String>, remark: impl Into<String>) {
        let (subject, remark, mut notes) = (subject.into(), remark.into(), self.notes());
        match notes.iter_mut().find(|(known, _)| *known == remark) {
            Some((_, subjects)) if subjects.contains(&subject) => {}
            Some((_, subjects)) => subjects.push(subject),
            None => notes.push((remark, vec![subject])),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(remark, subjects): &(String, Vec<String>)| {
            // A name from a server must not steer the terminal.
            format!("{}: {remark}", subjects.join(", ")).replace(char::is_control, " ")
        };
        self.notes().iter().map(line).collect()
    }

    /// Notes what the server said of the last statement.
    pub(crate) async fn add_warnings(&self, conn: &mut Connection, subject: &str) -> DbResult<()> {
        self.add_all(subject, conn.warning_list().await?);
        Ok(())
    }

    pub(crate) fn add_all(&self, subject: &str, warnings: Vec<(u16, String)>) {
        for (code, message) in warnings.iter().filter(|(code, _)| !HARMLESS.contains(code)) {
            self.add(subject, format!("the target warns: {message} (MySQL code {code})"));
        }
    }

    fn notes(&self) -> MutexGuard<'_, Vec<(String, Vec<String>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
