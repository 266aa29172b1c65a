//! Compares the two sides' rows, each reduced to an id and a hash, as multisets.

const MAX_EXAMPLES: usize = 20;

/// A row's id and its hash.
pub type Fingerprint = (u32, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    Missing(Fingerprint),
    Extra(Fingerprint),
    /// A copy too many of a row that the source has.
    Doubled(Fingerprint),
    Changed {
        source: Fingerprint,
        target: Fingerprint,
    },
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Differences {
    pub missing: u64,
    pub extra: u64,
    pub changed: u64,
    pub examples: Vec<Difference>,
}

impl Differences {
    /// Where `has_key`, two rows with one id are one row that has changed.
    pub fn between(
        mut source: Vec<Fingerprint>,
        mut target: Vec<Fingerprint>,
        has_key: bool,
        counts_extra: bool,
    ) -> Self {
        source.sort_unstable();
        target.sort_unstable();
        let (mut found, mut surplus) = (Self::default(), without(&target, &source));
        let mut is_paired = vec![false; surplus.len()];
        for lacking in without(&source, &target) {
            let first = surplus.partition_point(|print| print.0 < lacking.0);
            let mut same_id = (first..surplus.len()).take_while(|&at| surplus[at].0 == lacking.0);
            match same_id.find(|&at| has_key && !is_paired[at]) {
                Some(at) => {
                    is_paired[at] = true;
                    found.add(Difference::Changed { source: lacking, target: surplus[at] });
                }
                None => found.add(Difference::Missing(lacking)),
            }
        }
        let mut is_paired = is_paired.into_iter();
        surplus.retain(|_| is_paired.next() == Some(false) && counts_extra);
        for print in surplus {
            let is_doubled = source.binary_search(&print).is_ok();
            found.add(if is_doubled {
                Difference::Doubled(print)
            } else {
                Difference::Extra(print)
            });
        }
        found
    }

    fn add(&mut self, difference: Difference) {
        let count = match difference {
            Difference::Missing(_) => &mut self.missing,
            Difference::Extra(_) | Difference::Doubled(_) => &mut self.extra,
            Difference::Changed { .. } => &mut self.changed,
        };
        *count += 1;
        if *count <= MAX_EXAMPLES as u64 && self.examples.last() != Some(&difference) {
            self.examples.push(difference);
        }
    }
}

/// The multiset difference of two sorted lists.
fn without(these: &[Fingerprint], those: &[Fingerprint]) -> Vec<Fingerprint> {
    let mut those = those.iter().peekable();
    let is_unmatched = |print: &&Fingerprint| {
        while those.next_if(|other| other < print).is_some() {}
        those.next_if_eq(print).is_none()
    };
    these.iter().filter(is_unmatched).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_difference_is_told_apart() {
        let source = vec![(1, 10), (2, 20), (3, 30), (3, 30), (5, 50)];
        let target = vec![(5, 50), (5, 50), (4, 40), (3, 30), (2, 21), (1, 10)];
        let changed = Difference::Changed { source: (2, 20), target: (2, 21) };
        let examples = [
            changed,
            Difference::Missing((3, 30)),
            Difference::Extra((4, 40)),
            Difference::Doubled((5, 50)),
        ];
        assert_eq!(
            Differences::between(source.clone(), target.clone(), true, true).examples,
            examples
        );
        assert_eq!(Differences::between(source, target, true, false).examples, examples[..2]);
    }
}
