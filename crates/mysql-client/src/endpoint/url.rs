//! The syntax of a JDBC URL. Messages never quote it, as it may hold a password.

use std::net::Ipv6Addr;

use datax_job::secrets::{assigns_password, ends_in_password_name};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::options::is_public;

const FORM: &str = "write it as jdbc:mysql://host:3306/database";

#[derive(Clone)]
pub struct JdbcUrl {
    /// At least one host; further hosts are alternatives.
    pub hosts: Vec<Host>,
    pub database: Option<String>,
    pub parameters: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub port: Option<u16>,
}

/// What is wrong with a URL, and what to do about it in a job file.
#[derive(Debug)]
pub struct BadUrl {
    pub cause: &'static str,
    remedy: &'static str,
}

impl std::fmt::Display for BadUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

fn bad(cause: &'static str, remedy: &'static str) -> BadUrl {
    BadUrl { cause, remedy }
}

impl JdbcUrl {
    pub fn parse(text: &str) -> Result<Self, BadUrl> {
        let (scheme, rest) = text.trim().split_once("//").ok_or(bad("is not a URL", FORM))?;
        let scheme = scheme.to_ascii_lowercase();
        let mode =
            ["jdbc:mysql:", "jdbc:mariadb:"].iter().find_map(|prefix| scheme.strip_prefix(prefix));
        if !matches!(mode, Some("" | "loadbalance:" | "replication:" | "aurora:" | "sequential:")) {
            return Err(bad("is not a MySQL URL", FORM));
        }
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
        // Part of a password with a slash or a question mark would pass for a host or a database.
        let before_parameters = rest.split_once('=').map_or(rest, |(before, _)| before);
        let has_login = match database.split_once('@') {
            Some((_, after)) => after.contains('/'),
            None => before_parameters.contains('@'),
        };
        if has_login || decode(hosts).contains('@') {
            return Err(bad("holds a login before the host", "move it to username and password"));
        }
        if database.contains('=') || assigns_password(&decode(database)) {
            return Err(bad("has parameters in its database name", "start them with ?"));
        }
        if query.to_lowercase().contains(";password=") {
            return Err(bad("separates its parameters with ;, where & is needed", FORM));
        }
        let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
        let hides_password = |(name, value): (&str, &str)| {
            !ends_in_password_name(name) && assigns_password(&decode(value))
        };
        if parameters.clone().any(hides_password) {
            return Err(bad(
                "has a password inside another parameter, where & is needed before it",
                FORM,
            ));
        }
        Ok(Self {
            hosts: split_hosts(hosts).map(Host::parse).collect::<Result<_, _>>()?,
            database: Some(decode(database)).filter(|name| !name.is_empty()),
            parameters: parameters
                .map(|(name, value)| (name.trim().to_owned(), decode(value)))
                .collect(),
        })
    }

    /// At least as many hosts as [`Self::parse`] would find.
    pub fn count_hosts(text: &str) -> usize {
        text.split('?').next().unwrap_or_default().split(',').count()
    }

    /// The text as it is, but for the parameters that could hold a password.
    pub fn without_unknown_parameters(text: &str) -> String {
        let Some((place, query)) = text.split_once('?') else { return text.to_owned() };
        let is_kept = |pair: &&str| {
            pair.split_once('=')
                .map_or(pair.is_empty(), |(name, value)| is_public(name, &decode(value)))
        };
        format!("{place}?{}", query.split('&').filter(is_kept).collect::<Vec<_>>().join("&"))
    }

    /// The URL as a job file gives it, but for the login and whatever could be a password.
    pub fn to_public_text(&self) -> String {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
        let encode = |text| utf8_percent_encode(text, RESERVED).to_string();
        let host = |Host { name, port }: &Host| {
            let name = if name.contains(':') { format!("[{name}]") } else { name.clone() };
            port.map_or(name.clone(), |port| format!("{name}:{port}"))
        };
        let hosts: Vec<_> = self.hosts.iter().map(host).collect();
        let mut text = format!(
            "jdbc:mysql://{}/{}",
            hosts.join(","),
            encode(self.database.as_deref().unwrap_or_default())
        );
        let is_kept = |(name, value): &&(String, String)| {
            !name.eq_ignore_ascii_case("user") && is_public(name, value)
        };
        for (index, (name, value)) in self.parameters.iter().filter(is_kept).enumerate() {
            text += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, encode(value));
        }
        text
    }
}

/// Splits a list of hosts at the commas outside parentheses.
fn split_hosts(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |c| {
        is_inside = c == '(' || is_inside && c != ')';
        c == ',' && !is_inside
    })
}

fn decode(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
}

impl Host {
    fn parse(text: &str) -> Result<Self, BadUrl> {
        let text = text.trim();
        match text.strip_prefix("address=").unwrap_or(text).strip_prefix('(') {
            Some(properties) => Self::of_properties(properties),
            None => Self::of_address(text),
        }
    }

    /// Parses `address=(host=h)(port=1)` or `(host=h,port=1)`.
    fn of_properties(text: &str) -> Result<Self, BadUrl> {
        let (mut name, mut port) = ("", "");
        for property in text.split(['(', ')', ',']).filter(|property| !property.trim().is_empty()) {
            match property
                .split_once('=')
                .map(|(key, value)| (key.trim().to_lowercase(), value.trim()))
            {
                Some((key, value)) if key == "host" => name = value.trim_matches(['[', ']']),
                Some((key, value)) if key == "port" => port = value,
                Some((key, _)) if key == "type" || key == "protocol" => {}
                _ => {
                    return Err(bad(
                        "has a property beside host and port inside its host",
                        "move it after the ?",
                    ));
                }
            }
        }
        Self::of_address(&format!("[{name}]:{port}"))
    }

    fn of_address(text: &str) -> Result<Self, BadUrl> {
        let (name, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
            None => text.split_once(':').unwrap_or((text, "")),
        };
        // Only an IPv6 address has a colon, or a % before its zone; elsewhere they mark a login.
        let is_address =
            name.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
        let punctuation = if is_address { "-_.:%" } else { "-_." };
        if !name.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c)) {
            return Err(bad(
                "has no usable host name",
                "give each variable in it a value, and write it as jdbc:mysql://host:3306/database",
            ));
        }
        let bad_port = |_| bad("has a port that is not a number up to 65535", FORM);
        let port = Some(port)
            .filter(|port| !port.is_empty())
            .map(str::parse)
            .transpose()
            .map_err(bad_port)?;
        Ok(Self { name: if name.is_empty() { "localhost" } else { name }.to_owned(), port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_in_use_are_read() {
        let url =
            JdbcUrl::parse(" JDBC:MySQL://[::1]:3307,db2/%E5%BA%93?&&a = GMT%2B8&b&password=p@ss=")
                .unwrap();
        let host = |name: &str, port| Host { name: name.to_owned(), port };
        assert_eq!(url.hosts, [host("::1", Some(3307)), host("db2", None)]);
        assert_eq!(url.database.as_deref(), Some("库"));
        assert_eq!(
            url.parameters,
            [("a".into(), "GMT+8".into()), ("password".into(), "p@ss=".into())]
        );
        assert_eq!(JdbcUrl::parse("jdbc:mysql://h").unwrap().database, None);
        for text in [
            "jdbc:mysql:aurora://address=(protocol=tcp)(host=::1)(port=3307),address=(host=db2)/d",
            "jdbc:mariadb:sequential://(host=::1, port=3307),(HOST=db2)/d",
        ] {
            assert_eq!(JdbcUrl::parse(text).unwrap().hosts, url.hosts, "{text}");
        }
    }

    #[test]
    fn errors_quote_nothing() {
        for text in [
            "jdbc:oracle:thin:u/hunter2@h",
            "jdbc:mysql://u:hunter2@h/db",
            "jdbc:mysql://u:1?hunter2@h/db",
            "jdbc:mysql://h:hunter2/db",
            "jdbc:mysql://h/db?sessionVariables=a;password=hunter2",
            "jdbc:mysql://h/db&password=hunter2",
            "jdbc:mysql://${hunter2}/db",
            "jdbc:mysql://(host=h,password=hunter2)/db",
        ] {
            assert!(!JdbcUrl::parse(text).err().unwrap().to_string().contains("hunter2"), "{text}");
        }
    }
}
