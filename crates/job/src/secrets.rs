//! Recognises a password that stands where none belongs, so that no message repeats it.

/// Whether `text` ends in a name such as `password`, `keyStorePassword`, `db_pwd` or `password2`.
pub fn ends_in_password_name(text: &str) -> bool {
    let text = text.trim_end().trim_end_matches(|c: char| c.is_ascii_digit());
    let (before, name) = text.split_at(text.trim_end_matches(is_in_name).len());
    let name = name.to_ascii_lowercase();
    let is_sql_variable = before.ends_with('@');
    !is_sql_variable
        && (name == "pass" || ["password", "passwd", "pwd"].iter().any(|end| name.ends_with(end)))
}

/// Whether `text` holds `password=`, `pwd=` or the like.
pub fn assigns_password(text: &str) -> bool {
    text.rsplit('=').skip(1).any(ends_in_password_name)
}

/// Whether `text` is a database's URL, or another URL with a password.
pub fn is_connection_string(text: &str) -> bool {
    let text = text.trim().to_lowercase().replace("%3a", ":");
    let (scheme, rest) = text.split_once("://").unwrap_or(("", &text));
    let has_login = rest.rsplit_once('@').is_some_and(|(login, place)| {
        let has_port = place.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        login.split_once(':').is_some_and(|(user, _)| !user.contains('/'))
            && (!scheme.is_empty() || place.contains('/') || has_port)
    });
    has_login
        || ["mysql", "mariadb", "jdbc:"].iter().any(|name| scheme.contains(name))
        || assigns_password(&text)
}

/// Hides what follows the first character that `is_separator`, as it may be a password.
pub fn mask_after(text: &str, is_separator: impl Fn(char) -> bool) -> String {
    match text.char_indices().find(|&(_, c)| is_separator(c)) {
        Some((at, separator)) => format!("{}{separator}***", &text[..at]),
        None => text.to_owned(),
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_strings_are_told_from_other_arguments() {
        for text in [
            "MySQL://h/d",
            "mysql+pymysql://h/d",
            "jdbc:mysql:loadbalance://h/d",
            "postgres://u:p@h",
            "u:p/w@h/d",
            "u%3Ap@h:3306",
            "u:p@tcp(h)/d",
            "Server=h;Uid=u;Pwd = p",
        ] {
            assert!(is_connection_string(text), "{text}");
        }
        for text in [
            "registry:5000/datax-rs:1@sha256:00ff",
            "https://ci/build/7",
            "scheduled__2024-01-21T00:00:00+00:00",
            "out/me@host/report.html",
            "password_resets",
            "bypass=1,@pwd=2",
        ] {
            assert!(!is_connection_string(text), "{text}");
        }
    }
}
