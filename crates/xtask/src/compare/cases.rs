//! The jobs to compare: a user's files, or the project's conformance cases.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use datax_job::{Diagnostics, Json, Variables};
use serde::Deserialize;

use super::options::Options;
use crate::workspace;

const BUILT_IN: [&str; 9] = [
    "planning",
    "splitting",
    "types",
    "cross-type",
    "conversions",
    "writing",
    "dirty",
    "transformers",
    "files",
];

pub struct Case {
    pub name: String,
    pub job: Json,
    /// The setup SQL of the source server, and of the target server.
    pub setups: [String; 2],
    pub has_target_setup: bool,
    /// The file that a file reader gets.
    pub input: Vec<u8>,
    pub known_difference: Option<String>,
}

pub fn from_files(options: &Options) -> Result<Vec<Case>> {
    let setup = options.setup.as_deref().map(read).transpose()?.unwrap_or_default();
    let target_setup = options.target_setup.as_deref().map(read).transpose()?;
    let mut variables = Variables::default();
    for word in shlex::split(&options.params).context("-p has a quote that is not closed")? {
        variables.define(&word);
    }
    let input = options
        .input
        .as_ref()
        .map(|path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display())))
        .transpose()?;
    let case = |path: &std::path::PathBuf| {
        Ok(Case {
            name: path.display().to_string(),
            job: parse(&read(path)?, &variables).with_context(|| path.display().to_string())?,
            setups: [setup.clone(), target_setup.clone().unwrap_or_else(|| setup.clone())],
            has_target_setup: target_setup.is_some(),
            input: input.clone().unwrap_or_default(),
            known_difference: None,
        })
    };
    options.jobs.iter().map(case).collect()
}

pub fn built_in(only: &str) -> Result<Vec<Case>> {
    #[derive(Deserialize)]
    struct Stored {
        name: String,
        java: String,
        job: String,
        #[serde(default)]
        setup: String,
        #[serde(default)]
        input: String,
    }
    let fill = |text: &str| {
        let values = [
            ("{{src_url}}", "jdbc:mysql://127.0.0.1:3306/src"),
            ("{{dst_url}}", "jdbc:mysql://127.0.0.1:3306/dst"),
            ("{{src}}_missing", "src"),
            ("{{src}}", "src"),
            ("{{dst}}", "dst"),
            ("{{host}}", "127.0.0.1"),
            ("{{port}}", "3306"),
        ];
        values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    };
    let mut cases = Vec::new();
    for file in BUILT_IN {
        let stored: HashMap<String, Vec<Stored>> =
            toml::from_str(&workspace::read(&format!("tests/cases/{file}.toml"))?)?;
        for case in stored.into_values().flatten().filter(|case| case.name.contains(only)) {
            // A case may use both databases, though its job names only one.
            let setup =
                format!("CREATE DATABASE src; CREATE DATABASE dst; USE src; {}", fill(&case.setup));
            cases.push(Case {
                job: parse(&fill(&case.job), &Variables::default())?,
                setups: [setup.clone(), setup],
                has_target_setup: false,
                input: case.input.into_bytes(),
                known_difference: Some(case.java).filter(|verdict| verdict != "same"),
                name: case.name,
            });
        }
    }
    ensure!(!cases.is_empty(), "no built-in case has {only} in its name");
    Ok(cases)
}

fn parse(text: &str, variables: &Variables) -> Result<Json> {
    let problems = Diagnostics::default();
    match Json::from_file(text.as_bytes(), variables, &problems) {
        Some(job) => Ok(job),
        None => bail!(
            "{}",
            problems.take().iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
        ),
    }
}

pub fn read(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
