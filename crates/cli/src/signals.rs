//! The signals that stop a run in good order.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub fn cancel_on_signals(stop: &CancellationToken, on_hangup_too: bool) -> std::io::Result<()> {
    let hangup = (on_hangup_too && !is_under_nohup()).then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()]
        .into_iter()
        .chain(hangup)
    {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(())
}

/// Leaves SIGHUP ignored.
#[allow(unsafe_code)]
fn is_under_nohup() -> bool {
    // SAFETY: no handler is installed or replaced.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) == libc::SIG_IGN }
}
