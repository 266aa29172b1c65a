//! A set of transactions, by the ids that they keep on every server of a topology.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use mysql_common::packets::{GnoInterval, Sid, Tag};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Prints and parses as the servers write it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Gtids(Vec<Run>);

/// Sorted, and no two touch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    origin: Origin,
    first: u64,
    last: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Mysql {
        uuid: Uuid,
        tag: Option<Arc<str>>,
    },
    /// MariaDB names only the last transaction of a domain, which stands for all before it.
    Mariadb {
        domain: u32,
        server: u32,
    },
}

impl Gtids {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any transaction of both began on one server.
    pub fn shares_origin(&self, other: &Self) -> bool {
        self.0.iter().any(|own| other.0.iter().any(|run| run.origin == own.origin))
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut left = self.0.clone();
        for taken in &other.0 {
            let rest = |run: Run| {
                if run.origin != taken.origin {
                    return [Some(run), None];
                }
                let before = Run { last: run.last.min(taken.first - 1), ..run.clone() };
                let after = Run { first: run.first.max(taken.last + 1), ..run };
                [before, after].map(|run| (run.first <= run.last).then_some(run))
            };
            left = left.into_iter().flat_map(rest).flatten().collect();
        }
        Self(left)
    }

    /// MariaDB's transactions that come after the `position` of their domain.
    pub fn later_than(&self, position: &Self) -> Self {
        let is_later = |own: &&Run| {
            !position.0.iter().any(|run| run.domain() == own.domain() && run.last >= own.last)
        };
        Self(self.0.iter().filter(is_later).cloned().collect())
    }

    pub(crate) fn add_mysql(&mut self, uuid: [u8; 16], tag: Option<&str>, number: u64) {
        let origin = Origin::Mysql { uuid: Uuid::from_bytes(uuid), tag: tag.map(Arc::from) };
        self.add(Run { origin, first: number, last: number });
    }

    pub(crate) fn add_mariadb(&mut self, domain: u32, server: u32, last: u64) {
        self.0.retain(|run| run.domain() != Some(domain));
        self.add(Run { origin: Origin::Mariadb { domain, server }, first: 1, last });
    }

    /// The set as MySQL's request for its log takes it.
    pub(crate) fn sids(&self) -> Vec<Sid<'_>> {
        let groups = self.0.chunk_by(|one, other| one.origin == other.origin);
        let sids = groups.filter_map(|runs| {
            let Origin::Mysql { uuid, tag } = &runs.first()?.origin else { return None };
            let intervals = runs.iter().map(|run| GnoInterval::new(run.first, run.last + 1));
            let sid = Sid::new(uuid.into_bytes()).with_intervals(intervals.collect());
            Some(match tag {
                Some(tag) => sid.with_tag(Tag::new(&**tag).ok()?),
                None => sid,
            })
        });
        sids.collect()
    }

    fn add(&mut self, run: Run) {
        if run.first == 0 || run.first > run.last || run.last == u64::MAX {
            return;
        }
        self.0.insert(self.0.partition_point(|known| *known < run), run);
        self.0.dedup_by(|next, known| {
            let touches = next.origin == known.origin && next.first <= known.last + 1;
            if touches {
                known.last = known.last.max(next.last);
            }
            touches
        });
    }

    fn add_text(&mut self, text: &str) -> Option<()> {
        let Some((uuid, parts)) = text.split_once(':') else {
            let mut numbers = text.splitn(3, '-');
            let (domain, server) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
            let origin = Origin::Mariadb { domain, server };
            self.add(Run { origin, first: 1, last: numbers.next()?.parse().ok()? });
            return Some(());
        };
        let (uuid, mut tag) = (uuid.parse().ok()?, None);
        for part in parts.split(':') {
            if !part.starts_with(|c: char| c.is_ascii_digit()) {
                tag = Some(Arc::from(Tag::new(part).ok()?.as_str()));
                continue;
            }
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let origin = Origin::Mysql { uuid, tag: tag.clone() };
            self.add(Run { origin, first: first.parse().ok()?, last: last.parse().ok()? });
        }
        Some(())
    }
}

impl Run {
    fn domain(&self) -> Option<u32> {
        if let Origin::Mariadb { domain, .. } = self.origin { Some(domain) } else { None }
    }
}

impl FromStr for Gtids {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut gtids = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            gtids.add_text(part).ok_or_else(|| format!("{part} is not a GTID"))?;
        }
        Ok(gtids)
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, Run { origin, first, last }) in self.0.iter().enumerate() {
            let comma = if at == 0 { "" } else { "," };
            match origin {
                Origin::Mariadb { domain, server } => {
                    write!(f, "{comma}{domain}-{server}-{last}")?;
                    continue;
                }
                _ if at > 0 && self.0[at - 1].origin == *origin => {}
                Origin::Mysql { uuid, tag: None } => write!(f, "{comma}{uuid}")?,
                Origin::Mysql { uuid, tag: Some(tag) } => write!(f, "{comma}{uuid}:{tag}")?,
            }
            if first == last { write!(f, ":{first}") } else { write!(f, ":{first}-{last}") }?;
        }
        Ok(())
    }
}

impl From<Gtids> for String {
    fn from(gtids: Gtids) -> Self {
        gtids.to_string()
    }
}

impl TryFrom<String> for Gtids {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "01010101-0101-0101-0101-010101010101";

    fn gtids(text: &str) -> Gtids {
        text.replace('U', UUID).parse().unwrap()
    }

    #[test]
    fn mysqls_sets_close_their_gaps_and_keep_their_tags() {
        let mut set = gtids("U:1-3:5:admin:1-2");
        set.add_mysql([1; 16], None, 4);
        set.add_mysql([1; 16], Some("admin"), 7);
        assert_eq!(set.to_string().replace(UUID, "U"), "U:1-5,U:admin:1-2:7");
        assert_eq!(set.without(&gtids("U:2-3:admin:1-9")), gtids("U:1:4-5"));
    }

    #[test]
    fn mariadbs_position_keeps_the_last_of_each_domain() {
        let mut position = gtids("0-1-5,1-1-9");
        position.add_mariadb(0, 2, 6);
        assert_eq!(position.to_string(), "0-2-6,1-1-9");
        assert_eq!(position.without(&gtids("0-1-7,0-2-6,1-1-8")).to_string(), "1-1-9");
        assert_eq!(gtids("0-1-5,1-1-10").later_than(&position).to_string(), "1-1-10");
    }
}
