//! Writers that keep deadlocking each other would never finish. So a transaction that has lost
//! to another is tried again while the job's other writers wait.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

#[derive(Default)]
pub struct DeadlockGate {
    beside_others: Option<OwnedRwLockReadGuard<()>>,
    alone: Option<OwnedRwLockWriteGuard<()>>,
    has_lost: bool,
}

impl DeadlockGate {
    /// Waits until a transaction may begin, unless it has.
    pub async fn take(&mut self, deadlock_lock: &Arc<RwLock<()>>) {
        if self.beside_others.is_some() || self.alone.is_some() {
            return;
        }
        if std::mem::take(&mut self.has_lost) {
            self.alone = Some(Arc::clone(deadlock_lock).write_owned().await);
        } else {
            self.beside_others = Some(Arc::clone(deadlock_lock).read_owned().await);
        }
    }

    pub fn note_loss(&mut self) {
        self.has_lost = true;
    }

    pub fn end(&mut self) {
        (self.beside_others, self.alone) = (None, None);
    }
}
