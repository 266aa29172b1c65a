//! Storage and codecs block, so they run on threads of their own. A job that is stopped does not
//! wait for them, and a library that panics on a damaged file only fails its task.

use datax_engine::{Error, Result};
use tokio::sync::{mpsc, oneshot};

const CRASHED: &str = "the file is damaged, or uses a feature that its library cannot handle";

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("files".to_owned()).spawn(work);
    thread.map(drop).map_err(|error| Error::fatal(error).at("cannot start a thread"))
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    spawn(move || _ = sender.send(work()))?;
    receiver.await.map_err(|_| Error::fatal(CRASHED))?
}

/// Items that a thread makes a little ahead of their use.
pub struct Prefetch<T>(mpsc::Receiver<Result<Option<T>>>);

/// Hands an item over, and fails once nobody wants more.
pub type Emit<'a, T> = &'a dyn Fn(T) -> Result<()>;

impl<T: Send + 'static> Prefetch<T> {
    pub fn start(produce: impl FnOnce(Emit<'_, T>) -> Result<()> + Send + 'static) -> Result<Self> {
        let (sender, receiver) = mpsc::channel(2);
        spawn(move || {
            let emit = |item| sender.blocking_send(Ok(Some(item))).map_err(|_| Error::cancelled());
            _ = sender.blocking_send(produce(&emit).map(|()| None));
        })?;
        Ok(Self(receiver))
    }

    /// The next item. `None` comes once, and only if the thread has made every item.
    pub async fn next(&mut self) -> Result<Option<T>> {
        self.0.recv().await.ok_or_else(|| Error::fatal(CRASHED))?
    }
}
