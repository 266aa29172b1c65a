//! Finds the target's stand-in for a collation. It may tell more texts apart, never fewer.

use std::collections::HashSet;

/// MySQL's and MariaDB's collations that compare alike.
const ALIKE: [(&str, &str); 4] = [
    ("utf8mb4_0900_ai_ci", "utf8mb4_uca1400_nopad_ai_ci"),
    ("utf8mb4_0900_as_ci", "utf8mb4_uca1400_nopad_as_ci"),
    ("utf8mb4_0900_as_cs", "utf8mb4_uca1400_nopad_as_cs"),
    ("utf8mb4_0900_bin", "utf8mb4_nopad_bin"),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Substitute {
    pub name: String,
    /// How it differs, unless only in name.
    pub difference: Option<&'static str>,
}

/// Whether trailing spaces make a text another.
pub fn counts_spaces(collation: &str) -> bool {
    collation.contains("0900") || collation.contains("nopad")
}

pub fn substitute(name: &str, available: &HashSet<String>) -> Option<Substitute> {
    let pick = |name: &str, difference| {
        let spellings =
            [name.to_owned(), name.replace("utf8mb3_", "utf8_"), name.replace("utf8_", "utf8mb3_")];
        let name = spellings.into_iter().find(|name| available.contains(name))?;
        Some(Substitute { name, difference })
    };
    let unpadded = name.replace("uca1400_a", "uca1400_nopad_a");
    let alike = ALIKE.iter().find_map(|&(mysql, mariadb)| match () {
        () if mysql == name => Some(mariadb),
        () => (mariadb == unpadded).then_some(mysql),
    });
    let (charset, _) = name.split_once('_')?;
    let counts_spaces = counts_spaces(name);
    let exact = "which tells case and accents apart";
    pick(name, None)
        .or_else(|| pick(alike?, Some("its nearest match")))
        .or_else(|| pick(&format!("{charset}_nopad_bin"), Some(exact)).filter(|_| counts_spaces))
        .or_else(|| pick(&format!("{charset}_0900_bin"), Some(exact)).filter(|_| counts_spaces))
        .or_else(|| {
            let padded = "which tells case and accents apart, but ignores trailing spaces";
            pick(&format!("{charset}_bin"), Some(if counts_spaces { padded } else { exact }))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_server_gets_its_nearest() {
        let on = |server: &[&str], name| {
            let available = server.iter().map(|&name| name.to_owned()).collect();
            substitute(name, &available).map(|found| found.name)
        };
        let old = ["utf8mb4_bin", "utf8mb4_general_ci", "utf8_general_ci"];
        let new = ["utf8mb4_bin", "utf8mb4_0900_bin", "utf8mb4_0900_ai_ci", "utf8mb3_general_ci"];
        let maria = ["utf8mb4_bin", "utf8mb4_nopad_bin", "utf8mb4_uca1400_nopad_ai_ci"];
        for (server, name, wanted) in [
            (&old[..], "utf8mb4_0900_ai_ci", "utf8mb4_bin"),
            (&old, "utf8mb3_general_ci", "utf8_general_ci"),
            (&new, "utf8_general_ci", "utf8mb3_general_ci"),
            (&new, "utf8mb4_uca1400_ai_ci", "utf8mb4_0900_ai_ci"),
            (&new, "utf8mb4_general_nopad_ci", "utf8mb4_0900_bin"),
            (&maria, "utf8mb4_0900_ai_ci", "utf8mb4_uca1400_nopad_ai_ci"),
            (&maria, "utf8mb4_es_0900_ai_ci", "utf8mb4_nopad_bin"),
        ] {
            assert_eq!(on(server, name).as_deref(), Some(wanted));
        }
        assert_eq!(on(&maria, "gb18030_chinese_ci"), None);
    }
}
