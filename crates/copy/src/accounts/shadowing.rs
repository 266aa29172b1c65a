//! Whether a new account would take the logins of one that the target has. Of the accounts with a
//! client's name, a server takes the one with the most specific host, whatever the password.

use std::net::Ipv4Addr;

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::Notes;
use wildmatch::WildMatchPattern;

use super::Accounts;

const LOGINS: &str =
    "SELECT User, Host, HEX(CONCAT_WS(' ', plugin, authentication_string)) FROM mysql.user";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const WILDCARDS: [char; 2] = ['%', '_'];

impl Accounts {
    /// Leaves out the accounts that could lock one of the target's out, and lists them as lost.
    pub async fn avoid_shadowing(
        &mut self,
        [source, target]: [&mut Connection; 2],
        notes: &Notes,
    ) -> DbResult<()> {
        if self.accounts.is_empty() {
            return Ok(());
        }
        let copied: Vec<(String, String, String)> = source.rows(LOGINS).await?;
        let held: Option<Vec<(String, String, String)>> =
            unless_refused(target.rows(LOGINS).await)?;
        let resolves_names = !target.row::<bool>("SELECT @@skip_name_resolve").await?;
        self.accounts.retain_mut(|account| {
            let Some(host) = account.name.host.as_deref().map(str::to_lowercase) else {
                return true;
            };
            let lose = |cause: String| notes.add_loss(account.name.label(), cause);
            let Some(held) = &held else {
                if host != "%" {
                    lose("left out, as it could take the logins of an account that the target's login cannot see; grant it SELECT on mysql.user".to_owned());
                }
                return host == "%";
            };
            let namesakes = || held.iter().filter(|(user, ..)| *user == account.name.user);
            if namesakes().any(|(_, other, _)| other.to_lowercase() == host) {
                return true;
            }
            // With the source's password, an account stands to the new one as it does in the source.
            for (user, other, _) in namesakes().filter(|login| !copied.contains(login)) {
                let theirs = other.to_lowercase();
                if is_broader(&host, &theirs) {
                    account.losses.push("does not get the logins from hosts for which the target has an account of that name; give that one the grants, or drop it");
                } else if may_overlap(&host, &theirs, resolves_names) {
                    lose(format!("left out, as it would take logins from the target's account {user}@{other}; give that one the grants, or create this one yourself"));
                    return false;
                }
            }
            true
        });
        Ok(())
    }
}

/// Whether the server is sure to prefer the `other` host, and both match some client.
fn is_broader(host: &str, other: &str) -> bool {
    let start = host.strip_suffix('%').filter(|start| !start.contains(WILDCARDS));
    start.is_some_and(|start| {
        let theirs = other.split(WILDCARDS).next().unwrap_or_default();
        !other.is_empty() && theirs.starts_with(start) && theirs.len() > start.len()
    })
}

/// False only if no client matches both.
fn may_overlap(one: &str, other: &str, resolves_names: bool) -> bool {
    let [one, other] = [one, other].map(as_pattern);
    let is_address = |host: &str| {
        LOOPBACK.contains(&host)
            || host.contains(':')
            || host.chars().all(|c| c.is_ascii_digit() || ".%_".contains(c))
    };
    if resolves_names && is_address(&one) != is_address(&other) {
        return true;
    }
    let matches = |pattern: &str, host: &str| {
        let spellings = if LOOPBACK.contains(&host) { &LOOPBACK[..] } else { &[host] };
        spellings.iter().any(|host| WildMatchPattern::<'%', '_'>::new(pattern).matches(host))
    };
    match (one.split_once(WILDCARDS), other.split_once(WILDCARDS)) {
        (Some((a, _)), Some((b, _))) => a.starts_with(b) || b.starts_with(a),
        (_, None) => matches(&one, &other),
        (None, _) => matches(&other, &one),
    }
}

/// A network becomes the pattern of its whole octets, which may match more.
fn as_pattern(host: &str) -> String {
    let Some((address, mask)) = host.split_once('/') else {
        return if host.is_empty() { "%" } else { host }.to_owned();
    };
    let bits = mask.parse().or(mask.parse().map(|mask: Ipv4Addr| mask.to_bits().leading_ones()));
    match bits.unwrap_or(0) as usize / 8 {
        4.. => address.to_owned(),
        octets => address.split_inclusive('.').take(octets).chain(["%"]).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn hosts_overlap_unless_no_client_has_both() {
        for (one, other, overlaps) in [
            ("127.0.0.1", "%", true),
            ("localhost", "127.0.0.%", true),
            ("10.1.0.0/255.255.0.0", "10.%", true),
            ("10.1.2.3", "10.1.0.0/16", true),
            ("web1", "10.%", true),
            ("10.1.%", "10.2.%", false),
            ("10.1.2.3", "localhost", false),
            ("web1", "web2", false),
        ] {
            assert_eq!(super::may_overlap(one, other, true), overlaps, "{one} {other}");
        }
    }
}
