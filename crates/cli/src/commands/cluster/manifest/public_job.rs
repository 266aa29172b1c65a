//! The job as a manifest shows it. A password can stand under any name, so only the keys and the
//! JDBC parameters that are known to mean something else are kept.

use datax_engine::{Error, Result};
use datax_job::secrets::assigns_password;
use datax_job::{Diagnostics, Json, Node};
use datax_mysql_client::JdbcUrl;

use crate::args::Args;
use crate::job::Job;
use crate::job_id::is_secret;

/// Reads the job without needing its passwords, and returns it with the keys that were read.
pub fn read(document: &Json, args: &Args, problems: &Diagnostics) -> (Job, Json) {
    let document = with_empty_passwords(document);
    let root = Node::recording_root(&document, problems);
    let job = Job::of(&root, "", args);
    let warn = |key: Node<'_>| key.warn("has no effect, and is left out of the manifest");
    (job, root.without_unread_keys(&warn))
}

fn with_empty_passwords(json: &Json) -> Json {
    match json {
        Json::List(items) => Json::List(items.iter().map(with_empty_passwords).collect()),
        Json::Object(members) => {
            let public = members.iter().filter(|(key, _)| !is_secret(key));
            let public = public.map(|(key, value)| (key.clone(), with_empty_passwords(value)));
            let has_login = members.iter().any(|(key, _)| key == "username");
            let password = has_login.then(|| ("password".into(), Json::Scalar("".into())));
            Json::Object(public.chain(password).collect())
        }
        other => other.clone(),
    }
}

/// `key` is the one that `json` stands under.
pub fn without_passwords(json: Json, key: &str) -> Result<Json> {
    Ok(match json {
        Json::Scalar(url) if key == "jdbcUrl" => Json::Scalar(public_url(&url)?.into()),
        Json::Scalar(user) if key == "username" && holds_password(&user) => {
            return Err(refusal("username"));
        }
        Json::List(items) => Json::List(
            items.into_iter().map(|item| without_passwords(item, key)).collect::<Result<_>>()?,
        ),
        Json::Object(members) => {
            let mut public = Vec::new();
            for (key, value) in members.into_iter().filter(|(key, _)| !is_secret(key)) {
                public.push((key.clone(), without_passwords(value, &key)?));
            }
            Json::Object(public.into())
        }
        other => other,
    })
}

fn public_url(url: &str) -> Result<String> {
    let (place, parameters) = url.split_once('?').unwrap_or((url, ""));
    let is_user_with_password = |(name, value): &(String, String)| {
        name.eq_ignore_ascii_case("user") && holds_password(value)
    };
    let parsed = JdbcUrl::parse(url).map_err(Error::fatal)?;
    if place.contains('@')
        || is_secret(parameters)
        || parsed.parameters.iter().any(is_user_with_password)
    {
        return Err(refusal("jdbcUrl"));
    }
    let public = JdbcUrl::without_unknown_parameters(url);
    if public != url {
        tracing::warn!(target: "Engine", "A jdbcUrl has parameters with no effect, which are left out of the manifest.");
    }
    Ok(public)
}

fn holds_password(user: &str) -> bool {
    user.contains(':') || assigns_password(user)
}

fn refusal(key: &str) -> Error {
    Error::fatal(format_args!(
        "a {key} holds a password, which the manifest would show; remove it from there, as the \
         login's password comes from the Secret"
    ))
}
