//! streamreader, which generates rows, and streamwriter, which prints them.
//!
//! [`PLUGIN`] presents both to the engine. `StreamReader` reads a `Generator` from each item of
//! `column`, and makes one task for each channel. `StreamWriter` turns each row into a line, for
//! standard output or for an `OutputFile` that is published when the job succeeds. These are the
//! smallest plugins, and a good model for a new one.

mod generator;
mod output_file;
mod reader;
mod writer;

use datax_engine::api::{Descriptor, Feature, Plugin};
use serde_json::json;

use reader::StreamReader;
use writer::StreamWriter;

pub const PLUGIN: Plugin = Plugin {
    readers: &[Descriptor {
        name: "streamreader",
        supports: &[Feature::Resume, Feature::Cluster],
        has_login: false,
        template: || json!({"sliceRecordCount": 10, "column": [{"type": "long", "random": "0,100"}]}),
        build: |context| Box::new(StreamReader::new(context.parameter, context.formats.clone())),
    }],
    writers: &[Descriptor {
        name: "streamwriter",
        supports: &[],
        has_login: false,
        template: || json!({"print": true}),
        build: |context| Box::new(StreamWriter::new(context.parameter, context.formats.clone())),
    }],
    add_services: None,
};
