//! What a job has chosen for its sessions, and datax-rs must leave alone.

use crate::endpoint::Endpoint;

/// Whether the job's `session`, or its URL, names a variable with this in its name.
pub fn job_sets(variable: &str, endpoint: &Endpoint, session: &[String]) -> bool {
    let mut settings = session.iter().chain(&endpoint.options().session_variables);
    settings.any(|text| text.to_lowercase().contains(variable))
}
