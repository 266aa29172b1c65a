//! The flags that choose, rename, merge and mask, which `copy` and `verify` share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use datax_database::{Rules, TableMap};
use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Json, MAX_FILE_BYTES, Node};

#[derive(clap::Args)]
#[command(next_help_heading = "Servers, merges and staging copies")]
pub struct RuleArgs {
    /// Between whole servers, only the databases that match, with * and ?; repeat it, or use commas
    #[arg(long, value_name = "GLOB", requires = "target")]
    databases: Vec<String>,
    /// Give a database another name in the target; all that match a pattern are merged
    #[arg(long, value_name = "OLD=NEW", requires = "target")]
    rename_database: Vec<String>,
    /// Keep the keys of merged tables apart by a column that holds db.table, or LABEL
    #[arg(long, value_name = "NAME[=LABEL]", requires = "target")]
    origin_column: Option<String>,
    /// Only these rows, as in 'customer: id < 20', the rows below them, and the parents that all need
    #[arg(long, value_name = "TABLE: SQL", requires = "target")]
    subset: Vec<String>,
    /// A foreign key that the schema lacks, for --subset; repeat it
    #[arg(long, value_name = "CHILD.COLUMN=PARENT.COLUMN", requires = "target")]
    reference: Vec<String>,
    /// Only the rows that meet a condition, as in 'orders: id > 5000'; repeat it
    #[arg(long = "where", value_name = "TABLE: SQL", requires = "target")]
    filters: Vec<String>,
    /// Give a table another name in the target; all that match a pattern are merged
    #[arg(long, value_name = "OLD=NEW", requires = "target")]
    rename: Vec<String>,
    /// Hide a column with null, constant:TEXT, hash, email, digits, name or date:DAYS; the last five need DATAX_MASK_KEY
    #[arg(long, value_name = "TABLE.COLUMN=MASK", requires = "target")]
    mask: Vec<String>,
    /// The same kinds of rule, as JSON
    #[arg(long, value_name = "FILE", requires = "target")]
    rules: Vec<PathBuf>,
}

type Add = fn(&mut Rules, &str, &str) -> Result<(), String>;

/// Each kind's name, and what stands between a rule's two halves.
const KINDS: [(&str, char, Add); 6] = [
    ("subset", ':', Rules::add_seed),
    ("reference", '=', Rules::add_reference),
    ("where", ':', Rules::add_filter),
    ("rename", '=', Rules::add_rename),
    ("rename-database", '=', Rules::add_database_rename),
    ("mask", '=', Rules::add_mask),
];

impl RuleArgs {
    pub fn read(&self) -> Result<Rules> {
        let mut rules = Rules::default();
        for path in &self.rules {
            read_file(path, &mut rules)
                .map_err(|error| error.at(format_args!("--rules {}", path.display())))?;
        }
        for ((kind, separator, add), texts) in KINDS.into_iter().zip([
            &self.subset,
            &self.reference,
            &self.filters,
            &self.rename,
            &self.rename_database,
            &self.mask,
        ]) {
            for text in texts {
                add_text(&mut rules, text, separator, add)
                    .map_err(|cause| Error::fatal(format_args!("--{kind} {text}: {cause}")))?;
            }
        }
        if let Some(text) = &self.origin_column {
            rules
                .set_origin_column(text)
                .map_err(|cause| Error::fatal(format_args!("--origin-column {text}: {cause}")))?;
        }
        rules.load_key()?;
        Ok(rules)
    }

    /// Gives the `map` the `rules` that [`Self::read`] has given, and the patterns for databases.
    pub fn apply(&self, rules: Rules, map: &mut TableMap) -> Result<()> {
        if !map.is_server() && (!self.databases.is_empty() || rules.renames_databases()) {
            return Err(Error::fatal(
                "--databases and --rename-database are for whole servers; take the database out of both URLs",
            ));
        }
        (map.databases, map.rules) = (self.databases.clone(), rules);
        Ok(())
    }
}

fn add_text(rules: &mut Rules, text: &str, separator: char, add: Add) -> Result<(), String> {
    let (subject, rule) = text
        .split_once(separator)
        .ok_or(format!("has no `{separator}` after the name; see --help for its form"))?;
    add(rules, subject, rule)
}

fn read_file(path: &Path, rules: &mut Rules) -> Result<()> {
    let (mut bytes, problems) = (Vec::new(), Diagnostics::default());
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::fatal(format_args!("cannot be read ({error}); check the path")))?;
    if let Some(document) = Json::from_file_without_variables(&bytes, &problems) {
        let root = Node::root(&document, &problems);
        // A misspelt key must not leave a column unmasked.
        match &document {
            Json::Object(members) if !members.is_empty() => {
                for (key, value) in members {
                    match KINDS.iter().find(|(kind, ..)| kind == key) {
                        Some(&(_, separator, add)) => {
                            read_kind(&root.key(key), value, rules, separator, add)
                        }
                        None => root
                            .key(key)
                            .error("is no kind of rule; the keys are subset, reference, where, rename, rename-database and mask"),
                    }
                }
            }
            _ => root
                .error("must be an object with the keys subset, reference, where, rename, rename-database or mask"),
        }
    }
    Error::of_problems(&problems)
}

/// An object of names and rules, or the flag's own texts.
fn read_kind(node: &Node<'_>, value: &Json, rules: &mut Rules, separator: char, add: Add) {
    let Json::Object(members) = value else {
        for item in node.items() {
            item.accept(
                item.text()
                    .ok_or("must be text".to_owned())
                    .and_then(|text| add_text(rules, text, separator, add)),
            );
        }
        return;
    };
    for (subject, rule) in members {
        node.key(subject).accept(match rule {
            Json::Scalar(rule) => add(rules, subject, rule),
            Json::Null if node.path().ends_with("mask") => add(rules, subject, "null"),
            _ => Err("must be text".to_owned()),
        });
    }
}
