//! A job's identity: a hash of its content after substitution, without passwords. Layout, the
//! order of keys, and settings such as speed and errorLimit do not count.
//! Ledgers store it, so a change needs a new ledger format.

use std::collections::BTreeMap;

use datax_job::Json;
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

/// `entry` is the place in `job.content`.
pub fn of_entry(content_hash: &str, entry: usize) -> String {
    hex::encode(Sha256::digest(format!("{content_hash} {entry}")))
}

/// Identifies one cluster run of a job.
pub fn of_run(job_id: &str, run_id: &str) -> String {
    hex::encode(Sha256::digest(format!("{job_id} run {run_id}")))
}

pub fn content_hash(document: &Json) -> String {
    let parts = [document.member("job").member("content"), document.member("common")];
    let text = serde_json::to_vec(&parts.map(|json| Canonical { json, is_url: false }));
    hex::encode(Sha256::digest(text.unwrap_or_default()))
}

/// Serialises with sorted keys and no passwords, without copying the tree.
struct Canonical<'a> {
    json: &'a Json,
    is_url: bool,
}

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_url = self.is_url;
        match self.json {
            Json::Scalar(url) if is_url => {
                let is_public =
                    |part: &&str| part.split_once('=').is_none_or(|(name, _)| !is_secret(name));
                let parts: Vec<_> = url.split(['?', '&']).filter(is_public).collect();
                serializer.serialize_str(&parts.join("&"))
            }
            Json::List(items) => {
                serializer.collect_seq(items.iter().map(|json| Canonical { json, is_url }))
            }
            Json::Object(members) => {
                let public = members.iter().filter(|(key, _)| !is_secret(key));
                let sorted: BTreeMap<_, _> = public
                    .map(|(key, json)| (key.as_str(), Canonical { json, is_url: key == "jdbcUrl" }))
                    .collect();
                serializer.collect_map(sorted)
            }
            other => other.serialize(serializer),
        }
    }
}

pub fn is_secret(name: &str) -> bool {
    name.to_lowercase().contains("password")
}

#[cfg(test)]
mod tests {
    use datax_job::{Diagnostics, Variables};

    use super::*;

    fn id(text: &str) -> String {
        let document =
            Json::from_file(text.as_bytes(), &Variables::default(), &Diagnostics::default());
        of_entry(&content_hash(&document.unwrap()), 0)
    }

    #[test]
    fn only_the_content_counts() {
        let job = |content: &str| id(&format!("{{job: {{content: {content}}}}}"));
        let plain = job(r#"{"a": 1, "password": "x", "jdbcUrl": ["u?password=x&b=2"]}"#);
        assert_eq!(plain, job("{jdbcUrl: ['u?b=2'], // note\r\n 'a': \"1\"}, setting: {speed: 1}"));
        assert_ne!(plain, job(r#"{"a": 2, "jdbcUrl": ["u?b=2"]}"#));
        assert_ne!(plain, job(r#"{"a": 1, "jdbcUrl": ["u?b=3"]}"#));
        // Stored ledgers are found by this value.
        assert_eq!(plain, "fb91b80e610ed8c3f767a19db7fdb15c0ebefffa2c956decc52c0a135326cf72");
        assert_eq!(
            of_run("job", "1"),
            "1df1494ff43fb2bffadf465082e4e9f27364c29a78435407f65260ccb75a2b8a"
        );
    }
}
