//! A plugin's user name and password, from the job, the environment or a file.

use std::sync::Arc;

use secrecy::SecretString;

use crate::node::Node;

/// A user name and password. Clones share their text, as each host of a job has a clone.
#[derive(Clone, Debug)]
pub struct Login {
    pub username: Arc<str>,
    pub password: Arc<SecretString>,
}

impl Login {
    pub fn new(username: &str, password: &str) -> Self {
        Self { username: username.into(), password: Arc::new(password.into()) }
    }

    /// Reads `username` and `password`. A password that is absent, or is an unset variable, comes
    /// from the environment variable `fallback`, or from the file that `fallback` + `_FILE` names.
    pub fn read(parameter: &Node<'_>, fallback: &str) -> Option<Self> {
        let username = parameter.key("username").required("the database user's name");
        let password = read_password(parameter, fallback);
        Some(Self::new(username?, &password?))
    }

    /// The value of `variable`, or the content of the file that `variable` + `_FILE` names.
    pub fn password_from_environment(variable: &str) -> Result<Option<String>, String> {
        if let Ok(password) = std::env::var(variable) {
            return Ok(Some(password));
        }
        let Some(path) = std::env::var_os(format!("{variable}_FILE")) else { return Ok(None) };
        let text = std::fs::read_to_string(&path).map_err(|error| {
            format!("cannot read {} ({error}); correct {variable}_FILE", path.display())
        })?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()))
    }
}

fn read_password(parameter: &Node<'_>, fallback: &str) -> Option<String> {
    let node = parameter.key("password");
    let written = node.text();
    let is_variable = |text: &str| {
        crate::variables::reference(text).is_some_and(|(_, length)| length == text.len())
    };
    if let Some(text) = written.filter(|text| !is_variable(text)) {
        return Some(text.to_owned());
    }
    if let Some(password) = node.accept(Login::password_from_environment(fallback))? {
        return Some(password);
    }
    match written {
        Some(text) if text.starts_with("${") => node.warn(format_args!(
            "is a variable with no value; set it with -p, {fallback} or {fallback}_FILE"
        )),
        Some(_) => {}
        None if parameter.key("*password").is_set() => node.error(format_args!(
            "is encrypted (*password), which is not supported; set {fallback} or {fallback}_FILE"
        )),
        None => {
            node.missing(&format!("it here (\"\" for none), in {fallback} or in {fallback}_FILE"))
        }
    }
    written.map(str::to_owned)
}
