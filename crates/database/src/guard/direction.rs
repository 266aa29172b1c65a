//! Whether rows would go back to where they came from, or masked values into real data.

use crate::place::Place;
use crate::provenance::Provenance;
use crate::state::{followed, origins, rules, watermarks};

/// A write from a table of the source into a table of the target.
pub struct Write<'a> {
    pub read: &'a str,
    pub written: &'a str,
    /// Whether the written table has rows, and whether those that the source lacks would go.
    pub meets_rows: bool,
    pub removes_rows: bool,
}

/// The cause and the remedy. A plain copy and a target that is cut over may go back.
pub fn objection(source: &Provenance, target: &Provenance, write: &Write) -> Option<String> {
    let is_target = |place: &Place| place.may_be(&target.place);
    let origins = source.origins(write.read);
    let mut followers = source.followers.iter().filter(|follower| follower.has(write.read));
    let follower = followers.find(|follower| follower.upstream().iter().any(is_target));
    let is_followed = follower.is_some();
    let came_from_target = is_followed || origins.iter().any(|origin| is_target(&origin.place));
    let swapped = |what: &str, records: &[&str]| {
        let mut records = records.to_vec();
        records.extend(is_followed.then_some(followed::TABLE.name));
        Some(format!(
            "in the source is {what}; check the order of the URLs. If it is meant, delete the table's records in the source, from {}",
            records.join(" and ")
        ))
    };
    if let Some(follower) = follower.filter(|follower| !follower.is_cut_over) {
        return Some(format!(
            "in the source follows the target, so each change would come back to it; check the order of the URLs. If it is meant, run cutover first, or stop the follower and in the source, {}",
            follower.removal()
        ));
    } else if source.is_masked(write.read) {
        if came_from_target {
            return swapped(
                "a masked copy of the target's rows",
                &[origins::TABLE.name, rules::TABLE.name],
            );
        }
        // The staging copy may have been made from a replica of the target, or from a copy of it.
        let is_staging = target.is_masked(write.written) || target.is_kept(write.written);
        if write.meets_rows && !is_staging {
            return Some("is masked in the source, and has rows in the target that are not; check the order of the URLs. If it is meant, empty the target's table first".to_owned());
        }
    }
    if write.meets_rows
        && source.all_origins().any(|origin| origin.is_masked && is_target(&origin.place))
    {
        Some(format!(
            "is part of a masked copy of the target, which would undo the target's newer changes; check the order of the URLs. If it is meant, drop {} in the source",
            origins::TABLE
        ))
    } else if !(came_from_target && write.meets_rows) {
        None
    } else if source.watermarks.iter().any(|mark| mark.table == write.read) {
        swapped(
            "an --incremental copy of the target's rows, and would undo their newer changes",
            &[origins::TABLE.name, watermarks::TABLE.name],
        )
    } else if origins.len() > 1 && (write.removes_rows || !origins.contains(&Default::default())) {
        swapped("a merge of the target's rows with others", &[origins::TABLE.name])
    } else if write.removes_rows && origins.iter().any(|origin| !origin.conditions.is_empty()) {
        swapped(
            "a --where or --subset copy of the target's rows, and lacks the rest",
            &[origins::TABLE.name],
        )
    } else {
        None
    }
}
