//! Turns a driver's panic during a login into an error. mysql_async panics when the server asks
//! for ed25519 or parsec, or a password is too long for RSA, and no option prevents either.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use futures_util::FutureExt;

use crate::error::{DbError, DbResult};

tokio::task_local! {
    static LOGGING_IN: ();
}

pub async fn caught<T>(login: impl Future<Output = DbResult<T>>) -> DbResult<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if LOGGING_IN.try_with(|()| ()).is_err() {
                print(panic);
            }
        }));
    });
    LOGGING_IN.scope((), AssertUnwindSafe(login).catch_unwind()).await.unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        Err(explain(owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()))
    })
}

fn explain(message: &str) -> DbError {
    match ["ed25519", "parsec"].into_iter().find(|plugin| message.contains(plugin)) {
        Some(plugin) => DbError::unsupported_plugin(plugin),
        None if message == "message too long" => DbError::Other(
            "the password is too long for a login without TLS; add requireSSL=true to the URL"
                .to_owned(),
        ),
        None => DbError::Other(
            "the driver cannot answer the server's login request, as for parsec without a password; \
             give the account caching_sha2_password or mysql_native_password"
                .to_owned(),
        ),
    }
}
